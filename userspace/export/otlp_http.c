#include "export/otlp_http.h"

#include <curl/curl.h>
#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/log.h"
#include "base/version.h"
#include "otlp/proto.h"

#define RESPONSE_MAX (4 * MIB)
#define REMARK_MAX 200
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

/* Field numbers, named for message and field. */
enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED_SPANS = 1,
    PARTIAL_SUCCESS_ERROR_MESSAGE = 2,
    RPC_STATUS_MESSAGE = 2,
};

struct otlp_http {
    const struct otlp_config *config;
    otlp_abandon_fn *abandon;
    void *context;
    CURL *curl;
    struct curl_slist *headers;
    struct buf compressed;
    struct buf response;
};

static size_t keep_response(char *bytes, UNUSED size_t one, size_t len, void *context)
{
    struct buf *response = context;

    if (len > RESPONSE_MAX - response->len)
        return 0;
    buf_add(response, bytes, len);
    return response->failed ? 0 : len;
}

static int check_progress(void *context, UNUSED curl_off_t to_receive, UNUSED curl_off_t received,
                          UNUSED curl_off_t to_send, UNUSED curl_off_t sent)
{
    struct otlp_http *http = context;

    return http->abandon(http->context);
}

static bool add_header(struct otlp_http *http, const char *line)
{
    struct curl_slist *longer = curl_slist_append(http->headers, line);

    if (longer)
        http->headers = longer;
    return longer;
}

static bool set_headers(struct otlp_http *http)
{
    TABLE_EACH(header, &http->config->headers) {
        AUTO(buf_free) struct buf line = { 0 };
        const char *value = header->value;

        /* To libcurl "name:" removes a header, and "name;" is an empty one. */
        buf_printf(&line, "%.*s%s%s", (int)header->key_len, header->key, *value ? ": " : ";",
                   value);
        if (line.failed || !add_header(http, line.ptr))
            return false;
    }
    return add_header(http, "Content-Type: application/x-protobuf") &&
           add_header(http, "Expect:") &&
           (!http->config->gzip || add_header(http, "Content-Encoding: gzip")) &&
           curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, http->headers) == CURLE_OK;
}

static bool set_pem(CURL *curl, CURLoption option, struct text pem)
{
    struct curl_blob blob = { (void *)pem.ptr, pem.len, CURL_BLOB_NOCOPY };

    return pem.len == 0 || curl_easy_setopt(curl, option, &blob) == CURLE_OK;
}

static bool set_tls(CURL *curl, const struct otlp_config *config)
{
    /* A named authority replaces the system's. */
    if (config->certificate.len)
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    return set_pem(curl, CURLOPT_CAINFO_BLOB, config->certificate) &&
           set_pem(curl, CURLOPT_SSLCERT_BLOB, config->client_certificate) &&
           set_pem(curl, CURLOPT_SSLKEY_BLOB, config->client_key);
}

static bool set_transfer(struct otlp_http *http)
{
    CURL *curl = http->curl;

    return !(curl_easy_setopt(curl, CURLOPT_URL, http->config->url) ||
             curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") ||
             curl_easy_setopt(curl, CURLOPT_USERAGENT, "callgate/" CALLGATE_VERSION) ||
             curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
             /* Otherwise a timeout waits for a name lookup that hangs. */
             curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L) ||
             curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_response) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, &http->response) ||
             curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_progress) ||
             curl_easy_setopt(curl, CURLOPT_XFERINFODATA, http) ||
             curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L));
}

DEFINE_AUTO(struct otlp_http *, otlp_http_free)

int otlp_http_new(const struct otlp_config *config, otlp_abandon_fn *abandon, void *context,
                  struct otlp_http **ret)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return log_error(-EIO, "cannot initialise libcurl");
    AUTO(otlp_http_freep) struct otlp_http *http = malloc(sizeof(*http));
    if (!http)
        return log_errno(-ENOMEM, "cannot set up span export");
    *http = (struct otlp_http){
        .config = config, .abandon = abandon, .context = context, .curl = curl_easy_init()
    };
    if (!http->curl || !set_transfer(http) || !set_headers(http))
        return log_error(-EIO, "cannot set up libcurl for span export");
    if (!set_tls(http->curl, config))
        return log_error(-ENOTSUP, "this libcurl cannot take certificates from memory; "
                                   "use its OpenSSL build");
    *ret = MOVE(http);
    return 0;
}

void otlp_http_free(struct otlp_http *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->headers);
    buf_free(&http->compressed);
    buf_free(&http->response);
    free(http);
}

static bool gzip(struct text input, struct buf *out)
{
    z_stream stream = { .next_in = (const Bytef *)input.ptr, .avail_in = input.len };

    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    buf_clear(out);
    stream.avail_out = deflateBound(&stream, input.len);
    stream.next_out = (Bytef *)buf_extend(out, stream.avail_out);
    bool whole = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    buf_truncate(out, stream.total_out);
    deflateEnd(&stream);
    return whole;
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

static struct otlp_reply read_failure(CURLcode code, long status)
{
    struct otlp_reply reply = {
        .outcome = status == 0 && is_passing_failure(code) ? OTLP_RETRY : OTLP_FAILED,
    };
    const char *cause = curl_easy_strerror(code);

    if (code == CURLE_WRITE_ERROR)
        cause = "the collector's response is too large";
    else if (code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_OPERATION_TIMEDOUT)
        cause = "the collector did not answer in time";
    snprintf(reply.message, sizeof(reply.message), "%s", cause);
    return reply;
}

static struct otlp_reply read_success(struct text response)
{
    struct text partial = proto_find_bytes(response, RESPONSE_PARTIAL_SUCCESS);
    struct text remark = proto_find_bytes(partial, PARTIAL_SUCCESS_ERROR_MESSAGE);
    int64_t rejected = (int64_t)proto_find_varint(partial, PARTIAL_SUCCESS_REJECTED_SPANS);
    struct otlp_reply reply = { .outcome = OTLP_DELIVERED, .rejected_spans = MAX(rejected, 0) };

    if (remark.len || reply.rejected_spans)
        snprintf(reply.message, sizeof(reply.message), "the collector %s%s%.*s",
                 reply.rejected_spans ? "rejected them" : "warns", remark.len ? ": " : "",
                 TEXT_ARGS(text_clip(remark, REMARK_MAX)));
    return reply;
}

static struct otlp_reply read_refusal(CURL *curl, long status, struct text response)
{
    struct text remark = proto_find_bytes(response, RPC_STATUS_MESSAGE);
    struct otlp_reply reply = { .outcome = OTLP_FAILED };
    curl_off_t retry_after_s = 0;

    if (status == 429 || status == 502 || status == 503 || status == 504) {
        curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_s);
        reply.outcome = OTLP_RETRY;
        reply.retry_after_s = MAX(retry_after_s, 0);
    }
    snprintf(reply.message, sizeof(reply.message), "the collector answered HTTP %ld%s%.*s", status,
             remark.len ? ": " : "", TEXT_ARGS(text_clip(remark, REMARK_MAX)));
    return reply;
}

/* Whatever stands in front of a collector may answer in HTML, which must not pass for protobuf. */
static struct text protobuf_response(const struct otlp_http *http)
{
    const char *type = NULL;

    curl_easy_getinfo(http->curl, CURLINFO_CONTENT_TYPE, &type);
    return type && strcasestr(type, "protobuf") ? buf_text(&http->response) : TEXT("");
}

struct otlp_reply otlp_http_post(struct otlp_http *http, struct text request, uint64_t timeout_ms)
{
    long status = 0;

    if (http->config->gzip) {
        if (!gzip(request, &http->compressed))
            return read_failure(CURLE_OUT_OF_MEMORY, 0);
        request = buf_text(&http->compressed);
    }
    buf_clear(&http->response);
    curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, request.ptr);
    curl_easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request.len);
    curl_easy_setopt(http->curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
    CURLcode code = curl_easy_perform(http->curl);
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);

    /* A status decides even if the connection broke after it, as it does when a collector refuses
     * a request without reading it all. */
    if (status < 200 || code == CURLE_WRITE_ERROR)
        return read_failure(code, status);
    if (status < 300)
        return read_success(protobuf_response(http));
    return read_refusal(http->curl, status, protobuf_response(http));
}
