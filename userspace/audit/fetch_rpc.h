/* JSON-RPC for a client that has one request out at a time, and offers the server nothing. */
#pragma once

#include "audit/fetch_transport.h"
#include "json/json.h"

/* Start with `{ .transport = transport }`. */
struct rpc {
    struct transport *transport;
    /* One of the two is set by a call that succeeds, until the next. */
    const struct json_node *result, *error;

    uint64_t last_id;
    size_t requests_answered;
    struct buf message;
    struct json_doc doc;
    struct buf noise; /* the start of the first output that was no message */
};

void rpc_free(struct rpc *rpc);

/* `params` is an object's members, without the braces. An error that the server answers with is
 * not a failure of the call. */
int rpc_call(struct rpc *rpc, const char *method, const struct buf *params);
int rpc_notify(struct rpc *rpc, const char *method);

/* Explains the error that the last call was answered with. Returns -EPROTO. */
int rpc_explain_error(struct rpc *rpc, const char *method);
