/* The JSON-RPC and MCP wrapping of one message, checked so that every parser reads it as we do. */
#pragma once

#include "mcp/fault.h"

#define MCP_MAX_NAME 512 /* decoded bytes of a method or a tool's name */
#define MCP_MAX_BATCH 128

enum mcp_method {
    MCP_METHOD_NONE,    /* a response, or a message whose method cannot be read */
    MCP_METHOD_FOREIGN, /* not in the specification, so its answer may have any shape */
    MCP_METHOD_OTHER,   /* in the specification, and nothing that we follow */
    MCP_METHOD_INITIALIZE,
    MCP_METHOD_TOOLS_LIST,
    MCP_METHOD_TOOLS_CALL,
    MCP_METHOD_RESOURCES_READ,
    MCP_METHOD_PROMPTS_GET,
    MCP_METHOD_CANCELLED,
    MCP_METHOD_LIST_CHANGED,
};

/* Nodes are NULL where absent or of the wrong type. A faulty message has all that could be read. */
struct envelope {
    const struct json_node *message;
    const struct wire_fault *fault; /* the first found, or NULL */
    enum mcp_method method;
    bool is_response;
    bool is_mcp_request; /* some parser would take it for a request that only MCP clients send */

    const struct json_node *id; /* a string or number of at most WIRE_MAX_ID bytes */
    const struct json_node *method_name;
    const struct json_node *params;
    const struct json_node *meta;
    const struct json_node *target; /* the tool's or prompt's name, or the resource's URI */
    const struct json_node *arguments;
    const struct json_node *result; /* of any type, as is `error` */
    const struct json_node *error;
};

void envelope_read(const struct json_node *message, struct buf *scratch, struct envelope *ret);

/* Whether `version` is 2026-07-28 or later, where each request stands alone. */
bool mcp_version_is_stateless(struct text version);

/* The protocol version that the request itself states, as each does from 2026-07-28, or NULL. */
const struct json_node *envelope_protocol_version(const struct envelope *envelope);
