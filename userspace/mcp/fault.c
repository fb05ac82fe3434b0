#include "mcp/fault.h"

static const struct wire_fault faults[] = {
    [WIRE_JSON] = { "wire.json", JSONRPC_PARSE_ERROR, "the message is not JSON",
                    "Send one JSON value on one line, and nothing else." },
    [WIRE_UTF8] = { "wire.utf8", JSONRPC_PARSE_ERROR, "the message is not UTF-8",
                    "Encode the message as UTF-8." },
    [WIRE_REPEATED_KEY] = { "wire.repeated_key", JSONRPC_INVALID_REQUEST,
                            "an object has the same key twice", "Send each key once." },
    [WIRE_TOO_DEEP] = { "wire.too_deep", JSONRPC_INVALID_REQUEST,
                        "the message is nested too deeply",
                        "Flatten it, or ask the operator to raise limits.nesting." },
    [WIRE_TOO_LARGE] = { "wire.too_large", JSONRPC_INVALID_REQUEST, "the message is too large",
                         "Split the work, or ask the operator to raise limits.message_size." },
    [WIRE_TRAILING] = { "wire.trailing", JSONRPC_INVALID_REQUEST,
                        "the message follows another on the same line",
                        "Put each message on a line of its own." },
    [WIRE_BATCH_EMPTY] = { "wire.batch", JSONRPC_INVALID_REQUEST, "the batch is empty",
                           "Send at least one message." },
    [WIRE_BATCH_NESTED] = { "wire.batch", JSONRPC_INVALID_REQUEST, "a batch is inside a batch",
                            "Send one flat array of messages." },
    [WIRE_BATCH_LONG] = { "wire.batch", JSONRPC_INVALID_REQUEST, "the batch has too many members",
                          "Send them one by one, or in smaller batches." },
    [WIRE_NOT_OBJECT] = { "wire.envelope", JSONRPC_INVALID_REQUEST, "the message is not an object",
                          "Send a JSON-RPC request, notification or response." },
    [WIRE_NO_PURPOSE] = { "wire.envelope", JSONRPC_INVALID_REQUEST,
                          "the message has no method, result or error",
                          "Send a JSON-RPC request, notification or response." },
    [WIRE_KEY_CASE] = { "wire.key_case", JSONRPC_INVALID_REQUEST,
                        "some parsers would take a key for an envelope key that it only resembles",
                        "Spell jsonrpc, id, method, params, result, error, name, arguments and "
                        "_meta exactly so, once each." },
    [WIRE_ID_TYPE] = { "wire.id", JSONRPC_INVALID_REQUEST, "the id is not a string or an integer",
                       "Use a string or an integer, or leave the id out of a notification." },
    [WIRE_ID_LONG] = { "wire.id", JSONRPC_INVALID_REQUEST, "the id is too long",
                       "Use a shorter id." },
    [WIRE_METHOD] = { "wire.method", JSONRPC_INVALID_REQUEST,
                      "the method is not a short string without control characters",
                      "Name a method, such as tools/call." },
    [WIRE_METHOD_CASE] = { "wire.method", JSONRPC_INVALID_REQUEST,
                           "the method differs from one of MCP's only by case",
                           "Spell it in lower case." },
    [WIRE_PARAMS] = { "wire.params", JSONRPC_INVALID_PARAMS, "params is not an object",
                      "Send params as an object; for tools/call, with name and arguments." },
    [WIRE_TOOL_NAME] = { "wire.tool_name", JSONRPC_INVALID_PARAMS,
                         "params.name is not a short string without control characters",
                         "Name one of the tools that tools/list returns." },
    [WIRE_URI] = { "wire.uri", JSONRPC_INVALID_PARAMS,
                   "params.uri is missing, empty or not a string",
                   "Name one of the server's resources." },
    [WIRE_ARGUMENTS] = { "wire.arguments", JSONRPC_INVALID_PARAMS,
                         "params.arguments is not an object",
                         "Send the arguments as a JSON object, not as an array or as JSON inside "
                         "a string." },
    [WIRE_SPOILED] = { "wire.spoiled", JSONRPC_INVALID_REQUEST,
                       "another member of the batch was refused too late to be taken out alone",
                       "Send this message again by itself." },
    [WIRE_NO_MEMORY] = { "wire.no_memory", JSONRPC_INTERNAL_ERROR,
                         "there was not enough memory to judge the message",
                         "Try again, or send a smaller message." },
    [WIRE_HTTP] = { "wire.http", JSONRPC_INVALID_REQUEST,
                    "the HTTP framing is malformed or ambiguous",
                    "Send it again on a new connection." },
    [WIRE_SMUGGLING] = { "wire.http", JSONRPC_INVALID_REQUEST, "the body is itself an HTTP request",
                         "Send that request by itself." },
    [WIRE_ENCODING] = { "wire.encoding", JSONRPC_PARSE_ERROR,
                        "the body is in an encoding that cannot be decoded",
                        "Send it as it is, or in gzip." },
    [WIRE_ENCODING_SPLIT] = { "wire.encoding", JSONRPC_PARSE_ERROR,
                              "the body is compressed, and too large or slow to be seen whole",
                              "Send it uncompressed." },
    [WIRE_CHARSET] = { "wire.charset", JSONRPC_PARSE_ERROR, "the body is not in UTF-8",
                       "Send it in UTF-8, with no other charset named." },
    [WIRE_BODY_TRAILING] = { "wire.trailing", JSONRPC_PARSE_ERROR,
                             "the body has more in it than one JSON value",
                             "Send one message in each request." },
    [WIRE_OVERLOAD] = { "wire.overload", JSONRPC_INTERNAL_ERROR,
                        "it came with more than could be judged while the server was held",
                        "Send it again, with fewer at once." },
    [WIRE_TIMEOUT] = { "wire.timeout", JSONRPC_INTERNAL_ERROR,
                       "it could not be judged in time, and on_failure is closed",
                       "Send it again." },
    [WIRE_UNMASKED] = { "result.unmasked", JSONRPC_INTERNAL_ERROR,
                        "this server's results cannot be masked, and on_failure is closed",
                        "Tell the operator; sending it again will not help." },
};

const struct wire_fault *wire_fault(enum wire_fault_id id)
{
    return &faults[id];
}

const struct wire_fault *wire_fault_of_json(enum json_fault fault)
{
    switch (fault) {
    case JSON_FAULT_UTF8:
        return &faults[WIRE_UTF8];
    case JSON_FAULT_REPEATED_KEY:
        return &faults[WIRE_REPEATED_KEY];
    case JSON_FAULT_DEPTH:
        return &faults[WIRE_TOO_DEEP];
    case JSON_FAULT_SIZE:
        return &faults[WIRE_TOO_LARGE];
    default:
        return &faults[WIRE_JSON];
    }
}
