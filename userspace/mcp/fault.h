/* The ways in which a message can be unreadable or ambiguous: the `wire.*` rules. */
#pragma once

#include "json/json.h"

struct wire_fault {
    const char *rule;
    int code; /* of the JSON-RPC error that answers it */
    const char *reason;
    const char *mend;
};

enum wire_fault_id {
    WIRE_JSON,
    WIRE_UTF8,
    WIRE_REPEATED_KEY,
    WIRE_TOO_DEEP,
    WIRE_TOO_LARGE,
    WIRE_TRAILING,
    WIRE_BATCH_EMPTY,
    WIRE_BATCH_NESTED,
    WIRE_BATCH_LONG,
    WIRE_NOT_OBJECT,
    WIRE_NO_PURPOSE,
    WIRE_KEY_CASE,
    WIRE_ID_TYPE,
    WIRE_ID_LONG,
    WIRE_METHOD,
    WIRE_METHOD_CASE,
    WIRE_PARAMS,
    WIRE_TOOL_NAME,
    WIRE_URI,
    WIRE_ARGUMENTS,
    WIRE_SPOILED,
    WIRE_NO_MEMORY,
    WIRE_HTTP,
    WIRE_SMUGGLING,
    WIRE_ENCODING,
    WIRE_ENCODING_SPLIT,
    WIRE_CHARSET,
    WIRE_BODY_TRAILING,
    WIRE_OVERLOAD,
    WIRE_TIMEOUT,
    WIRE_UNMASKED,
};

enum {
    JSONRPC_PARSE_ERROR = -32700,
    JSONRPC_INVALID_REQUEST = -32600,
    JSONRPC_INVALID_PARAMS = -32602,
    JSONRPC_INTERNAL_ERROR = -32603,
};

const struct wire_fault *wire_fault(enum wire_fault_id id);
const struct wire_fault *wire_fault_of_json(enum json_fault fault);
