#include "workload/kube_client.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/transfer.h"
#include "workload/pod_object.h"

#define MAX_CREDENTIAL_BYTES MIB
#define MAX_COMPLAINT_BYTES (16 * KIB)
#define CONNECT_TIMEOUT_S 10L
/* A quiet watch and a dead server look the same, so the kernel is made to ask. */
#define KEEPALIVE_IDLE_S 15L
#define KEEPALIVE_INTERVAL_S 3L
#define POLL_MS 60000

enum {
    STATUS_OK = 200,
    STATUS_GONE = 410
};

struct kube_client {
    const char *base_url;
    int lifeline_fd;
    struct buf token;
    struct buf certificates;
    CURLM *multi; /* keeps the connection */
};

struct transfer {
    const struct kube_request *request;
    CURL *curl;
    long status;
    int result; /* of `take` */
    struct buf complaint;
    char error[CURL_ERROR_SIZE];
};

struct kube_client *kube_client_new(const char *base_url, int lifeline_fd)
{
    struct kube_client *client = calloc(1, sizeof(*client));
    CURLM *multi =
        client && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;

    if (!multi) {
        free(client);
        return NULL;
    }
    *client =
        (struct kube_client){ .base_url = base_url, .lifeline_fd = lifeline_fd, .multi = multi };
    return client;
}

void kube_client_free(struct kube_client *client)
{
    if (!client)
        return;
    curl_multi_cleanup(client->multi);
    buf_free(&client->token);
    buf_free(&client->certificates);
    free(client);
}

static void replace_with_file(struct buf *content, int fd)
{
    buf_clear(content);
    if (file_read_fd(fd, MAX_CREDENTIAL_BYTES, content) < 0)
        buf_clear(content);
}

static int take_credentials(struct kube_client *client)
{
    for (;;) {
        int fds[PACKET_FDS];
        char byte;

        ssize_t len = packet_receive(client->lifeline_fd, &byte, 1, fds, MSG_DONTWAIT);
        if (len <= 0)
            return len == -EAGAIN ? 0 : -ESHUTDOWN;
        replace_with_file(&client->token, fds[0]);
        /* It goes into a header. */
        buf_truncate(&client->token, strcspn(buf_string(&client->token), " \r\n"));
        replace_with_file(&client->certificates, fds[1]);
        closep(&fds[0]);
        closep(&fds[1]);
    }
}

int kube_client_pause(struct kube_client *client, int ms)
{
    poll(&(struct pollfd){ .fd = client->lifeline_fd, .events = POLLIN }, 1, ms);
    return take_credentials(client);
}

static size_t on_header(char *line, UNUSED size_t one, size_t len, void *context)
{
    struct transfer *transfer = context;

    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    if (transfer->status == STATUS_OK && len && (*line == '\r' || *line == '\n'))
        transfer->result = transfer->request->take(transfer->request->context, (struct text){ 0 });
    return transfer->result < 0 ? 0 : len;
}

static size_t on_body(char *bytes, UNUSED size_t one, size_t len, void *context)
{
    struct transfer *transfer = context;

    if (transfer->status == STATUS_OK)
        transfer->result =
            transfer->request->take(transfer->request->context, (struct text){ bytes, len });
    else
        buf_add(&transfer->complaint, bytes, len);
    return transfer->result < 0 || transfer->complaint.len > MAX_COMPLAINT_BYTES ? 0 : len;
}

static bool configure(struct kube_client *client, struct transfer *transfer, const char *url)
{
    struct curl_blob authority = { client->certificates.ptr, client->certificates.len,
                                   CURL_BLOB_COPY };
    CURL *curl = transfer->curl;

    return transfer_prepare(curl, url) &&
           !(curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https") ||
             curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
             curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) ||
             curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) ||
             curl_easy_setopt(curl, CURLOPT_CAPATH, NULL) ||
             curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &authority) ||
             curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) ||
             curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, buf_string(&client->token)) ||
             curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S) ||
             curl_easy_setopt(curl, CURLOPT_TIMEOUT, transfer->request->timeout_s) ||
             curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L) ||
             curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_IDLE_S) ||
             curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error) ||
             curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header) ||
             curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer) ||
             curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer));
}

/* Returns a CURLcode, or -ESHUTDOWN. */
static int perform(struct kube_client *client)
{
    for (int count; curl_multi_perform(client->multi, &count) == CURLM_OK;) {
        struct curl_waitfd lifeline = { .fd = client->lifeline_fd, .events = CURL_WAIT_POLLIN };
        const CURLMsg *done = curl_multi_info_read(client->multi, &count);

        if (done)
            return (int)done->data.result;
        if (curl_multi_poll(client->multi, &lifeline, 1, POLL_MS, NULL) != CURLM_OK)
            break;
        if (take_credentials(client) < 0)
            return -ESHUTDOWN;
    }
    return CURLE_OUT_OF_MEMORY;
}

static void describe_refusal(const struct transfer *transfer, char error[KUBE_ERROR_SIZE])
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    char message[KUBE_ERROR_SIZE - 64];

    pod_object_copy(json_scan(&doc, buf_text(&transfer->complaint), JSON_DEFAULT_DEPTH, &failure),
                    "message", message, sizeof(message));
    snprintf(error, KUBE_ERROR_SIZE, "status %ld%s%s", transfer->status, *message ? ": " : "",
             message);
}

static int conclude(const struct transfer *transfer, int code, char error[KUBE_ERROR_SIZE])
{
    if (code < 0 || transfer->result < 0)
        return code < 0 ? code : transfer->result;
    if (transfer->status && transfer->status != STATUS_OK)
        describe_refusal(transfer, error);
    else if (code != CURLE_OK)
        snprintf(error, KUBE_ERROR_SIZE, "%s",
                 *transfer->error ? transfer->error : curl_easy_strerror(code));
    else
        return 0;
    return transfer->status == STATUS_GONE ? -ESTALE : -EIO;
}

int kube_client_get(struct kube_client *client, const struct kube_request *request,
                    char error[KUBE_ERROR_SIZE])
{
    AUTO(buf_free) struct buf url = { 0 };
    int code = CURLE_OUT_OF_MEMORY;

    if (take_credentials(client) < 0)
        return -ESHUTDOWN;
    if (!client->token.len || !client->certificates.len) {
        snprintf(error, KUBE_ERROR_SIZE, "the service account's %s is empty or unreadable",
                 client->token.len ? "ca.crt" : "token");
        return -EIO;
    }
    struct transfer transfer = { .request = request, .curl = curl_easy_init() };
    buf_printf(&url, "%s%s", client->base_url, request->target);
    if (transfer.curl && !url.failed && configure(client, &transfer, url.ptr) &&
        curl_multi_add_handle(client->multi, transfer.curl) == CURLM_OK) {
        code = perform(client);
        curl_multi_remove_handle(client->multi, transfer.curl);
    }
    int r = conclude(&transfer, code, error);
    curl_easy_cleanup(transfer.curl);
    buf_free(&transfer.complaint);
    return r;
}

void kube_add_escaped(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (isalnum((uint8_t)*text) || strchr("-_.", *text))
            buf_add_char(out, *text);
        else
            buf_printf(out, "%%%02X", (uint8_t)*text);
    }
}
