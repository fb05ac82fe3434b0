#include "audit/fetch_rpc.h"

#include <errno.h>
#include <inttypes.h>

#define MAX_SERVER_REQUESTS 1000
#define MAX_ID_BYTES 256
#define MAX_NOISE_BYTES 120
#define MAX_CODE_BYTES 20

void rpc_free(struct rpc *rpc)
{
    buf_free(&rpc->message);
    json_doc_free(&rpc->doc);
    buf_free(&rpc->noise);
}

static int send_message(struct rpc *rpc, const struct buf *message, const char *method)
{
    if (message->failed)
        return transport_fail(rpc->transport, -ENOMEM, "out of memory");
    return rpc->transport->send(rpc->transport, buf_text(message), method);
}

static int answer_request(struct rpc *rpc, const struct json_node *method,
                          const struct json_node *id)
{
    AUTO(buf_free) struct buf answer = { 0 };

    if (id->len > MAX_ID_BYTES || (id->kind != JSON_KIND_STRING && id->kind != JSON_KIND_NUMBER))
        return 0;
    if (++rpc->requests_answered > MAX_SERVER_REQUESTS)
        return transport_fail(rpc->transport, -EPROTO, "the server sent more than %d requests",
                              MAX_SERVER_REQUESTS);
    buf_printf(&answer, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,%s}", TEXT_ARGS(json_source(id)),
               json_decodes_to(method, TEXT("ping"))
                   ? "\"result\":{}"
                   : "\"error\":{\"code\":-32601,\"message\":\"Method not found\"}");
    return send_message(rpc, &answer, NULL);
}

static int take_message(struct rpc *rpc, const struct json_node *message)
{
    const struct json_node *method = json_member(message, "method");
    const struct json_node *id = json_member(message, "id");
    const struct json_node *error = json_member(message, "error");
    uint64_t number = 0;

    if (method)
        return id ? answer_request(rpc, method, id) : 0;

    bool is_ours = json_read_count(id, &number) && number == rpc->last_id;
    /* A server that rejects a request unread has no id to put in its error. */
    bool is_anyones = json_member(message, "jsonrpc") && (!id || id->kind == JSON_KIND_NULL);
    if (error && error->kind != JSON_KIND_NULL && (is_ours || is_anyones)) {
        rpc->error = error;
    } else if (is_ours) {
        rpc->result = json_member(message, "result");
        if (!json_is(rpc->result, JSON_KIND_OBJECT))
            return transport_fail(rpc->transport, -EPROTO, "the answer has no result object");
    }
    return 0;
}

/* Many servers log to stdout, and clients put up with it. A broken message is another matter. */
static int take_unreadable(struct rpc *rpc, const struct json_failure *failure)
{
    struct text text = buf_text(&rpc->message);

    if (text_starts_with(text, TEXT("{")) &&
        memmem(text.ptr, text.len, "\"jsonrpc\"", strlen("\"jsonrpc\"")))
        return transport_fail(rpc->transport, -EPROTO,
                              "the server's message is not valid JSON: %s at byte %zu",
                              failure->reason, failure->offset);
    if (!rpc->noise.len)
        buf_add_text(&rpc->noise, text_clip(text, MAX_NOISE_BYTES));
    return 0;
}

static int take_next(struct rpc *rpc)
{
    struct json_failure failure;

    int r = transport_time_left(rpc->transport);
    if (r >= 0)
        r = rpc->transport->receive(rpc->transport, &rpc->message);
    if (r < 0)
        return r;
    if (rpc->message.failed)
        return transport_fail(rpc->transport, -ENOMEM, "out of memory");

    const struct json_node *root =
        json_scan(&rpc->doc, text_skip_bom(buf_text(&rpc->message)), JSON_MAX_DEPTH, &failure);
    if (!root)
        return take_unreadable(rpc, &failure);
    if (root->kind != JSON_KIND_ARRAY)
        return take_message(rpc, root);
    JSON_EACH_ELEMENT(message, root)
        if ((r = take_message(rpc, message)) < 0)
            return r;
    return 0;
}

int rpc_call(struct rpc *rpc, const char *method, const struct buf *params)
{
    AUTO(buf_free) struct buf request = { .failed = params->failed };

    rpc->result = rpc->error = NULL;
    buf_printf(&request,
               "{\"jsonrpc\":\"2.0\",\"id\":%" PRIu64 ",\"method\":\"%s\",\"params\":{%s}}",
               ++rpc->last_id, method, buf_string(params));
    int r = send_message(rpc, &request, method);
    while (r >= 0 && !rpc->result && !rpc->error)
        r = take_next(rpc);
    if (r >= 0)
        return 0;
    transport_fail(rpc->transport, r, " (at %s)", method);
    if (rpc->noise.len) {
        transport_fail(rpc->transport, r, "; it sent text that is not JSON-RPC: ");
        transport_quote(rpc->transport, buf_text(&rpc->noise));
    }
    return r;
}

int rpc_notify(struct rpc *rpc, const char *method)
{
    AUTO(buf_free) struct buf notification = { 0 };

    buf_printf(&notification, "{\"jsonrpc\":\"2.0\",\"method\":\"%s\"}", method);
    int r = send_message(rpc, &notification, NULL);
    return r < 0 ? transport_fail(rpc->transport, r, " (at %s)", method) : 0;
}

int rpc_explain_error(struct rpc *rpc, const char *method)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *code = json_member(rpc->error, "code");
    const struct json_node *message = json_member(rpc->error, "message");

    transport_fail(rpc->transport, -EPROTO, "the server refused %s: ", method);
    transport_quote(rpc->transport, json_is(message, JSON_KIND_STRING)
                                        ? json_decode(message, &scratch)
                                        : json_source(rpc->error));
    if (json_is(code, JSON_KIND_NUMBER) && code->len <= MAX_CODE_BYTES)
        transport_fail(rpc->transport, -EPROTO, " (error %.*s)", TEXT_ARGS(json_source(code)));
    return -EPROTO;
}
