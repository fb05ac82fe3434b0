#include "otlp/client.h"

#include <errno.h>

#include "base/log.h"
#include "base/transfer.h"
#include "otlp/grpc.h"
#include "otlp/gzip.h"
#include "otlp/to_json.h"

#define RESPONSE_MAX (4 * MIB)
#define POLL_MS 100
#define PORTS_HINT "is that the right port? gRPC usually has 4317, and HTTP 4318"

struct otlp_client {
    const struct otlp_target *target;
    otlp_abandon_fn *abandon;
    void *context;
    CURLM *multi;
    CURL *curl;
    struct curl_slist *headers;
    struct buf json;
    struct buf wrapped; /* compressed, framed or both */
    struct transfer_body response;
    struct grpc_status grpc;
};

static size_t take_header(char *line, UNUSED size_t one, size_t len, void *context)
{
    grpc_note_header(context, (struct text){ line, len });
    return len;
}

static bool set_headers(struct otlp_client *client)
{
    static const char *const types[] = {
        [OTLP_HTTP_PROTOBUF] = "Content-Type: application/x-protobuf",
        [OTLP_HTTP_JSON] = "Content-Type: application/json",
        [OTLP_GRPC] = "Content-Type: application/grpc",
    };
    const struct otlp_target *target = client->target;
    struct curl_slist **headers = &client->headers;
    bool is_grpc = target->protocol == OTLP_GRPC;

    TABLE_EACH(header, &target->headers) {
        AUTO(buf_free) struct buf line = { 0 };
        const char *value = header->value;

        /* To libcurl "name:" removes a header, and "name;" is an empty one. */
        buf_printf(&line, "%.*s%s%s", (int)header->key_len, header->key, *value ? ": " : ";",
                   value);
        if (line.failed || !transfer_add_header(headers, line.ptr))
            return false;
    }
    return transfer_add_header(headers, types[target->protocol]) &&
           transfer_add_header(headers, "Expect:") &&
           (!is_grpc || transfer_add_header(headers, "TE: trailers")) &&
           (!target->gzip || transfer_add_header(headers, is_grpc ? "grpc-encoding: gzip"
                                                                  : "Content-Encoding: gzip")) &&
           curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, *headers) == CURLE_OK;
}

static bool set_tls(CURL *curl, const struct otlp_target *target)
{
    /* A named authority replaces the system's. */
    if (target->certificate.len)
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    return transfer_set_pem(curl, CURLOPT_CAINFO_BLOB, target->certificate) &&
           transfer_set_pem(curl, CURLOPT_SSLCERT_BLOB, target->client_certificate) &&
           transfer_set_pem(curl, CURLOPT_SSLKEY_BLOB, target->client_key);
}

static bool set_grpc(struct otlp_client *client)
{
    CURL *curl = client->curl;
    bool is_plain = text_starts_with(text_of(client->target->url), TEXT("http:"));
    long version = is_plain ? CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE : CURL_HTTP_VERSION_2TLS;
    /* libcurl 7.88 cannot reuse a connection that it made with prior knowledge. */
    long is_single_use = is_plain && curl_version_info(CURLVERSION_NOW)->version_num < 0x080100;

    return !(curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, version) ||
             curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, is_single_use) ||
             curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L) ||
             curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header) ||
             curl_easy_setopt(curl, CURLOPT_HEADERDATA, &client->grpc));
}

DEFINE_AUTO(struct otlp_client *, otlp_client_free)

int otlp_client_new(const struct otlp_target *target, otlp_abandon_fn *abandon, void *context,
                    struct otlp_client **ret)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return log_error(-EIO, "cannot initialise libcurl");
    AUTO(otlp_client_freep) struct otlp_client *client = malloc(sizeof(*client));
    if (!client)
        return log_errno(-ENOMEM, "cannot set up export");
    *client = (struct otlp_client){
        .target = target,
        .abandon = abandon,
        .context = context,
        .multi = curl_multi_init(),
        .curl = curl_easy_init(),
        .response = { .limit = RESPONSE_MAX },
    };
    if (!client->multi || !client->curl || !transfer_prepare(client->curl, target->url) ||
        !transfer_collect(client->curl, &client->response) || !set_headers(client))
        return log_error(-EIO, "cannot set up libcurl for export");
    if (target->protocol == OTLP_GRPC && !set_grpc(client))
        return log_error(-ENOTSUP, "this libcurl lacks HTTP/2, which gRPC needs");
    if (!set_tls(client->curl, target))
        return log_error(-ENOTSUP, "this libcurl cannot take certificates from memory; "
                                   "use its OpenSSL build");
    *ret = MOVE(client);
    return 0;
}

void otlp_client_free(struct otlp_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->headers);
    buf_free(&client->json);
    buf_free(&client->wrapped);
    buf_free(&client->response.bytes);
    free(client);
}

/* No connection, or no response on it. A certificate that fails will fail again. */
static bool is_passing_failure(CURLcode code)
{
    switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_ABORTED_BY_CALLBACK:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    default:
        return false;
    }
}

static struct otlp_reply read_failure(CURLcode code)
{
    if (code == CURLE_WRITE_ERROR)
        return otlp_reply_saying(OTLP_FAILED, "the collector's response is too large", TEXT(""));
    if (code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_OPERATION_TIMEDOUT)
        return otlp_reply_saying(OTLP_RETRY, "the collector did not answer in time", TEXT(""));
    /* What each port does with the other's protocol. */
    bool may_be_wrong_port = code == CURLE_GOT_NOTHING || code == CURLE_UNSUPPORTED_PROTOCOL ||
                             code == CURLE_HTTP2 || code == CURLE_RECV_ERROR ||
                             code == CURLE_SEND_ERROR;
    return otlp_reply_saying(is_passing_failure(code) ? OTLP_RETRY : OTLP_UNSENT,
                             curl_easy_strerror(code),
                             may_be_wrong_port ? TEXT(PORTS_HINT) : TEXT(""));
}

/* Whatever stands in front of a collector may answer in HTML, which must not pass for protobuf. */
static struct otlp_response typed_response(const struct otlp_client *client)
{
    struct text body = buf_text(&client->response.bytes);
    const char *type = NULL;

    curl_easy_getinfo(client->curl, CURLINFO_CONTENT_TYPE, &type);
    if (type && strcasestr(type, "protobuf"))
        return (struct otlp_response){ .protobuf = body };
    return (struct otlp_response){ .json = type && strcasestr(type, "json") ? body : TEXT("") };
}

static struct otlp_reply read_http_error(const struct otlp_client *client, long status)
{
    struct otlp_reply reply = otlp_reply_of_http_error(status, typed_response(client));
    curl_off_t retry_after_s = 0;

    curl_easy_getinfo(client->curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    reply.retry_after_ms = MIN(MAX(retry_after_s, 0), INT32_MAX) * 1000;
    return reply;
}

/* A status decides even if the connection broke after it, as it does when a collector refuses a
 * request without reading it all. */
static struct otlp_reply read_response(const struct otlp_client *client, CURLcode code)
{
    long status = 0;

    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200 || code == CURLE_WRITE_ERROR)
        return read_failure(code);
    if (client->grpc.known)
        return grpc_reply(&client->grpc, buf_text(&client->response.bytes));
    if (status >= 300)
        return read_http_error(client, status);
    if (client->target->protocol != OTLP_GRPC)
        return otlp_reply_of_success(typed_response(client));
    if (code != CURLE_OK)
        return read_failure(code);
    return otlp_reply_saying(OTLP_RETRY, "the collector's response has no gRPC status", TEXT(""));
}

static bool encode(struct otlp_client *client, struct text *body)
{
    const struct otlp_target *target = client->target;

    buf_clear(&client->json);
    buf_clear(&client->wrapped);
    if (target->protocol == OTLP_HTTP_JSON) {
        otlp_add_json(&client->json, target->signal, *body);
        if (client->json.failed)
            return false;
        *body = buf_text(&client->json);
    }
    if (target->protocol != OTLP_GRPC && !target->gzip)
        return true;
    bool whole = target->protocol == OTLP_GRPC
                     ? grpc_add_frame(&client->wrapped, *body, target->gzip)
                     : gzip_add(&client->wrapped, *body);
    *body = buf_text(&client->wrapped);
    return whole;
}

static CURLcode perform(struct otlp_client *client)
{
    CURLcode code = CURLE_ABORTED_BY_CALLBACK;
    int count;

    if (curl_multi_add_handle(client->multi, client->curl) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    while (curl_multi_perform(client->multi, &count) == CURLM_OK && count > 0 &&
           !client->abandon(client->context))
        curl_multi_poll(client->multi, NULL, 0, POLL_MS, NULL);
    const CURLMsg *done = curl_multi_info_read(client->multi, &count);
    if (done)
        code = done->data.result;
    curl_multi_remove_handle(client->multi, client->curl);
    return code;
}

struct otlp_reply otlp_client_post(struct otlp_client *client, struct text request,
                                   uint64_t timeout_ms)
{
    if (!encode(client, &request))
        return read_failure(CURLE_OUT_OF_MEMORY);
    buf_clear(&client->response.bytes);
    client->grpc = (struct grpc_status){ 0 };
    curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, request.ptr);
    curl_easy_setopt(client->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request.len);
    curl_easy_setopt(client->curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
    return read_response(client, perform(client));
}
