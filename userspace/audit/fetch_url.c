/* The two HTTP transports: Streamable HTTP, and the older HTTP+SSE where that is refused. */
#include <errno.h>
#include <poll.h>

#include "audit/fetch_transfer.h"
#include "base/clock.h"
#include "mcp/envelope.h"
#include "json/json.h"

#define MAX_SESSION_BYTES (4 * KIB)
#define MAX_RESUMPTIONS 100
#define MIN_RETRY_MS 50
#define FAREWELL_NS (2 * NS_PER_S)

struct remote {
    struct transport transport; /* first, so that its functions find the remote */
    struct site site;
    CURLU *url;               /* to post to */
    struct transfer incoming; /* the reply to the last request, or the stream of HTTP+SSE */
    struct buf session;
    unsigned resumptions;
    bool was_accepted;      /* some request got a 2xx */
    bool may_be_old_server; /* going by its reply to the first */
};

static void remote_free(struct remote *remote)
{
    transfer_free(&remote->incoming);
    curl_url_cleanup(remote->url);
    site_close(&remote->site);
    buf_free(&remote->session);
}

/* `method` is that of the JSON-RPC request in `body`, or NULL. */
static int ask(struct remote *remote, struct transfer *transfer, const char *verb, struct text body,
               const char *method)
{
    AUTO(buf_free) struct buf fields = { 0 };
    const char *version = remote->transport.version;
    bool is_get = !strcmp(verb, "GET");

    buf_printf(&fields, "Accept: %stext/event-stream\n", is_get ? "" : "application/json, ");
    if (body.len)
        buf_add_string(&fields, "Content-Type: application/json\n");
    if (*version)
        buf_printf(&fields, "MCP-Protocol-Version: %s\n", version);
    if (method && mcp_version_is_stateless(text_of(version)))
        buf_printf(&fields, "Mcp-Method: %s\n", method);
    if (remote->session.len)
        buf_printf(&fields, "Mcp-Session-Id: %s\n", remote->session.ptr);
    if (is_get && transfer->last_event_id.len)
        buf_printf(&fields, "Last-Event-ID: %s\n", transfer->last_event_id.ptr);
    return transfer_start(transfer, &remote->site, remote->url,
                          &(struct http_ask){ verb, body, &fields });
}

static int explain_status(struct remote *remote, struct transfer *transfer)
{
    struct transport *transport = &remote->transport;
    bool wants_credentials = transfer->status == 401 || transfer->status == 403;
    size_t before = transport->why->len;

    /* The status is the cause, whatever becomes of the body. */
    transfer_finish(transfer);
    buf_truncate(transport->why, before);
    transport_fail(transport, 0, "the server answered HTTP %ld", transfer->status);
    if (wants_credentials)
        transport_fail(transport, 0,
                       remote->site.options->header_count
                           ? ", refusing the credentials"
                           : ", and may want an Authorization header");
    if (transfer->body.len) {
        transport_fail(transport, 0, ": ");
        transport_quote(transport, buf_text(&transfer->body));
    }
    return wants_credentials ? -EACCES : -EPROTO;
}

/* For a message whose answer, if it has one, comes by another way. */
static int post_aside(struct transport *transport, struct text message, UNUSED const char *method)
{
    AUTO(transfer_free) struct transfer transfer = { 0 };
    struct remote *remote = (struct remote *)transport;

    int r = ask(remote, &transfer, "POST", message, NULL);
    return r < 0 || transfer.status < 300 ? r : explain_status(remote, &transfer);
}

static int keep_session(struct remote *remote)
{
    const char *id = transfer_field(&remote->incoming, "Mcp-Session-Id");

    if (!id || !*id || remote->session.len)
        return 0;
    if (!is_header_token(text_of(id), MAX_SESSION_BYTES))
        return transport_fail(&remote->transport, -EPROTO,
                              "the server's session id is too long, or not visible ASCII");
    buf_add_string(&remote->session, id);
    return 0;
}

static bool is_rpc_error(struct text body)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *root = json_scan(&doc, body, JSON_DEFAULT_DEPTH, &failure);
    const struct json_node *id = json_member(root, "id");

    return json_member(root, "jsonrpc") && json_member(json_member(root, "error"), "code") &&
           !json_is(id, JSON_KIND_STRING);
}

static int post_request(struct remote *remote, struct text message, const char *method)
{
    struct transfer *reply = &remote->incoming;

    int r = ask(remote, reply, "POST", message, method);
    if (r < 0)
        return r;
    bool is_mismatch = reply->status == 400 || reply->status == 404 || reply->status == 405;
    remote->may_be_old_server = is_mismatch && !remote->was_accepted;
    remote->was_accepted |= reply->status < 300;
    if (reply->status >= 300 && !is_mismatch)
        return explain_status(remote, reply);
    r = is_mismatch ? 0 : keep_session(remote);
    if (r < 0 || reply->has_events)
        return r;

    r = transfer_finish(reply);
    if (r < 0)
        return r;
    if (is_mismatch && !is_rpc_error(buf_text(&reply->body)))
        return explain_status(remote, reply);
    site_deliver(&remote->site, buf_text(&reply->body));
    return remote->site.error;
}

static int post(struct transport *transport, struct text message, const char *method)
{
    return method ? post_request((struct remote *)transport, message, method)
                  : post_aside(transport, message, NULL);
}

static int open_stream(struct remote *remote)
{
    int r = ask(remote, &remote->incoming, "GET", TEXT(""), NULL);

    if (r < 0 || remote->incoming.has_events)
        return r;
    return explain_status(remote, &remote->incoming);
}

/* From 2025-11-25 a server may close a stream and have the client come back for the rest. */
static int resume(struct remote *remote)
{
    AUTO(buf_free) struct buf id = { 0 };
    struct transfer *stream = &remote->incoming;
    uint64_t retry_ms = MAX(stream->retry_ms, MIN_RETRY_MS);

    int left_ms = transport_time_left(&remote->transport);
    if (left_ms < 0)
        return left_ms;
    poll(NULL, 0, (int)MIN(retry_ms, (uint64_t)left_ms));
    buf_add_text(&id, buf_text(&stream->last_event_id));
    int r = open_stream(remote);
    if (!stream->last_event_id.len)
        buf_add_text(&stream->last_event_id, buf_text(&id));
    stream->retry_ms = stream->retry_ms ?: retry_ms;
    return r;
}

static int explain_end(struct remote *remote)
{
    struct transfer *reply = &remote->incoming;

    return transfer_finish(reply)
               ?: transport_fail(&remote->transport, -EPROTO,
                                 "the server's reply (HTTP %ld) ended without an answer",
                                 reply->status);
}

static int receive_reply(struct transport *transport, struct buf *message)
{
    struct remote *remote = (struct remote *)transport;
    struct transfer *reply = &remote->incoming;
    int r = 0;

    while (r >= 0 && !site_take(&remote->site, message)) {
        /* Some old servers open their stream whatever the request's method. */
        if (reply->endpoint.len && !*transport->version) {
            remote->may_be_old_server = true;
            return transport_fail(transport, -EPROTO, "the server answered with an endpoint event");
        }
        if (!reply->is_done)
            r = site_advance(&remote->site);
        else if (reply->last_event_id.len && remote->resumptions++ < MAX_RESUMPTIONS)
            r = resume(remote);
        else
            r = explain_end(remote);
    }
    return r;
}

static int receive_event(struct transport *transport, struct buf *message)
{
    struct remote *remote = (struct remote *)transport;
    int r = 0;

    while (r >= 0 && !site_take(&remote->site, message))
        r = remote->incoming.is_done ? explain_end(remote) : site_advance(&remote->site);
    return r;
}

/* A courtesy, so it has its own short deadline and its failure is not reported. */
static void end_session(struct remote *remote)
{
    AUTO(transfer_free) struct transfer transfer = { 0 };
    size_t before = remote->transport.why->len;

    transfer_free(&remote->incoming);
    remote->transport.deadline_ns = monotonic_ns() + FAREWELL_NS;
    remote->transport.received = 0;
    remote->site.error = 0;
    ask(remote, &transfer, "DELETE", TEXT(""), NULL);
    buf_truncate(remote->transport.why, before);
}

static int start_at_home(struct remote *remote)
{
    transfer_free(&remote->incoming);
    curl_url_cleanup(remote->url);
    remote->url = curl_url_dup(remote->site.home);
    remote->transport.version[0] = '\0';
    return remote->url ? 0 : transport_fail(&remote->transport, -ENOMEM, "out of memory");
}

static int fetch_streamable(struct remote *remote, struct fetched *ret)
{
    remote->transport.send = post;
    remote->transport.receive = receive_reply;

    int r = start_at_home(remote) ?: fetch_over(&remote->transport, ret);
    if (remote->session.len)
        end_session(remote);
    return r;
}

static bool find_endpoint(struct remote *remote)
{
    int r = start_at_home(remote) ?: open_stream(remote);

    while (r >= 0 && !remote->incoming.endpoint.len && !remote->incoming.is_done)
        r = site_advance(&remote->site);
    return r >= 0 && remote->incoming.endpoint.len;
}

static int fetch_with_sse(struct remote *remote, struct fetched *ret)
{
    remote->transport.send = post_aside;
    remote->transport.receive = receive_event;

    return site_follow(&remote->site, remote->url, buf_text(&remote->incoming.endpoint), "endpoint")
               ?: fetch_over(&remote->transport, ret);
}

int fetch_from_url(const char *url, const struct fetch_options *options, struct fetched *ret,
                   struct buf *why)
{
    AUTO(remote_free) struct remote remote = { .transport = transport_begin(options, why) };
    size_t before = why->len;

    remote.site = (struct site){ .transport = &remote.transport, .options = options };
    int r = site_open(&remote.site, url) ?: fetch_streamable(&remote, ret);
    if (r != -EPROTO || !remote.may_be_old_server || remote.session.len)
        return r;

    /* If it is no such server either, the first failure is the one to report. */
    size_t explained = why->len;
    bool is_old_server = find_endpoint(&remote);
    buf_truncate(why, is_old_server ? before : explained);
    return is_old_server ? fetch_with_sse(&remote, ret) : r;
}
