/* The server's side of MCP, in its versions with a handshake and without. Each function puts one
 * response, without a line end, in an empty buffer. An empty `id` is written as null. */
#pragma once

#include "mcp/envelope.h"
#include "sandbox/trouble.h"

enum {
    JSONRPC_METHOD_NOT_FOUND = -32601,
    JSONRPC_VERSION_UNSUPPORTED = -32022,
};

void rpc_add_error(struct buf *out, struct text id, int code, const char *message);

/* Adds nothing, and returns true, unless the request states a version and cannot be served in it.
 */
bool rpc_check_version(struct buf *out, const struct envelope *request);

/* For every request but tools/call. */
void rpc_add_answer(struct buf *out, const struct envelope *request, struct text definitions);

void rpc_add_tool_result(struct buf *out, struct text id, bool is_stateless, struct text result);
void rpc_add_tool_trouble(struct buf *out, struct text id, bool is_stateless,
                          const struct trouble *trouble);
