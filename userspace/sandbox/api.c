#include "sandbox/api.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/transfer.h"

#define PATIENCE_S 60
#define MAX_BODY_BYTES (16 * MIB)
#define MAX_HEAD_BYTES (8 * KIB)
#define CONTENT_TYPE "Content-Type: application/json"

DEFINE_AUTO(CURL *, curl_easy_cleanup)
DEFINE_AUTO(struct curl_slist *, curl_slist_free_all)

void api_reply_free(struct api_reply *reply)
{
    buf_free(&reply->body);
    json_doc_free(&reply->doc);
    *reply = (struct api_reply){ 0 };
}

static int unreachable(const struct api_request *request, const char *why, struct trouble *trouble)
{
    return trouble_set(trouble, TROUBLE_UNREACHABLE,
                       "the container engine did not answer when asked to %s: %s", request->purpose,
                       why);
}

static bool set_request(CURL *curl, const struct api_request *request, struct curl_slist *headers)
{
    if (strcmp(request->method, "POST") == 0 &&
        (curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)request->body.len) ||
         curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.len ? request->body.ptr : "")))
        return false;
    return !(curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, request->socket) ||
             curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
             curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method) ||
             curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers) ||
             curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)PATIENCE_S));
}

static int report_status(const struct api_request *request, const struct api_reply *reply,
                         struct trouble *trouble)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *message = json_member(reply->json, "message");
    struct text why = json_is(message, JSON_KIND_STRING) ? json_decode(message, &scratch)
                                                         : buf_text(&reply->body);

    return trouble_set(trouble, TROUBLE_ENGINE, "the container engine could not %s (%ld): %.*s",
                       request->purpose, reply->status, TEXT_ARGS(text_clip(why, 600)));
}

int api_send(const struct api_request *request, struct api_reply *reply, struct trouble *trouble,
             const char *path_format, ...)
{
    AUTO(curl_slist_free_allp) struct curl_slist *headers = NULL;
    AUTO(curl_easy_cleanupp) CURL *curl = curl_easy_init();
    struct transfer_body body = { .limit = MAX_BODY_BYTES };
    struct json_failure failure;
    char url[KIB] = "http://engine";
    size_t used = strlen(url);
    va_list arguments;

    api_reply_free(reply);
    va_start(arguments, path_format);
    size_t len = vsnprintf(url + used, sizeof(url) - used, path_format, arguments);
    va_end(arguments);
    if (len >= sizeof(url) - used || !curl || !transfer_add_header(&headers, CONTENT_TYPE) ||
        !transfer_add_header(&headers, "Expect:") || !transfer_prepare(curl, url) ||
        !transfer_collect(curl, &body) || !set_request(curl, request, headers))
        return trouble_set(trouble, TROUBLE_INTERNAL, "cannot ask to %s", request->purpose);

    CURLcode code = curl_easy_perform(curl);
    reply->body = body.bytes;
    if (code != CURLE_OK)
        return unreachable(request, curl_easy_strerror(code), trouble);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->json = json_scan(&reply->doc, buf_text(&reply->body), JSON_DEFAULT_DEPTH, &failure);
    return reply->status / 100 == 2 ? 0 : report_status(request, reply, trouble);
}

static int connect_to(const char *path)
{
    static const struct timeval patience = { .tv_sec = PATIENCE_S };
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    return MOVE_FD(fd);
}

/* A byte at a time, since what follows the head is not ours to take. */
static bool read_head(int fd, char head[MAX_HEAD_BYTES])
{
    for (size_t len = 0; len + 1 < MAX_HEAD_BYTES;) {
        if (TEMP_FAILURE_RETRY(read(fd, head + len++, 1)) != 1)
            return false;
        head[len] = '\0';
        if (len >= 4 && strcmp(head + len - 4, "\r\n\r\n") == 0)
            return true;
    }
    return false;
}

int api_attach(const struct api_request *request, const char *path, struct trouble *trouble)
{
    AUTO(buf_free) struct buf out = { 0 };
    char head[MAX_HEAD_BYTES];

    buf_printf(
        &out,
        "POST %s HTTP/1.1\r\nHost: engine\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n" CONTENT_TYPE
        "\r\nContent-Length: %zu\r\n\r\n%.*s",
        path, request->body.len, TEXT_ARGS(request->body));
    AUTO(closep) int fd = out.failed ? -ENOMEM : connect_to(request->socket);
    if (fd < 0)
        return unreachable(request, strerror(-fd), trouble);
    if (send(fd, out.ptr, out.len, MSG_NOSIGNAL) != (ssize_t)out.len || !read_head(fd, head))
        return unreachable(request, "no response", trouble);
    if (!text_starts_with(text_of(head), TEXT("HTTP/1.1 101")) &&
        !text_starts_with(text_of(head), TEXT("HTTP/1.1 200")))
        return trouble_set(trouble, TROUBLE_ENGINE, "the container engine could not %s: %.*s",
                           request->purpose, (int)strcspn(head, "\r"), head);
    return MOVE_FD(fd);
}
