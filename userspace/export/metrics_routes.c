#include "export/metrics_routes.h"

#include <strings.h>

#define PLAIN_TEXT "Content-Type: text/plain; charset=utf-8\r\n"

struct request {
    struct text method, path, version;
    struct text headers;
};

/* Splits off what comes before the next of `separators`, and drops that one. */
static struct text next_word(struct text *rest, const char *separators)
{
    struct text word = { rest->ptr, 0 };

    while (word.len < rest->len && !strchr(separators, rest->ptr[word.len]))
        word.len++;
    *rest = text_skip(*rest, MIN(word.len + 1, rest->len));
    return word;
}

static struct text next_filled_word(struct text *rest)
{
    struct text word = { 0 };

    while (rest->len && word.len == 0)
        word = next_word(rest, " \t\r");
    return word;
}

static bool is_in_any_case(struct text text, const char *word)
{
    return text.len == strlen(word) && strncasecmp(text.ptr, word, text.len) == 0;
}

static struct request read_request(struct text head)
{
    struct text line = next_word(&head, "\n");
    struct request request = { .method = next_word(&line, " "), .headers = head };
    struct text target = next_word(&line, " ");

    request.path = next_word(&target, "?");
    request.version = next_word(&line, "\r");
    return request;
}

/* Of the first such header, so that one request is one guess. */
static struct text bearer_token(struct text headers)
{
    for (struct text line; (line = next_word(&headers, "\n")).len > 1;) {
        if (!is_in_any_case(next_word(&line, ":"), "authorization"))
            continue;
        struct text scheme = next_filled_word(&line), token = next_filled_word(&line);
        if (is_in_any_case(scheme, "bearer") && next_filled_word(&line).len == 0)
            return token;
        break;
    }
    return (struct text){ 0 };
}

static void add_head(struct buf *out, const char *status, const char *headers)
{
    buf_printf(out, "HTTP/1.1 %s\r\n%sAllow: GET, HEAD\r\nConnection: close\r\n", status, headers);
}

/* `request` may be NULL. */
static void add_response(struct buf *out, const struct request *request, const char *status,
                         const char *headers, const struct buf *body)
{
    add_head(out, status, headers);
    buf_printf(out, "Content-Length: %zu\r\n\r\n", body->len);
    if (!request || !text_is(request->method, "HEAD"))
        buf_add_text(out, buf_text(body));
    out->failed |= body->failed;
}

static enum response say(struct buf *out, const struct request *request, const char *status,
                         const char *headers, const char *advice)
{
    AUTO(buf_free) struct buf body = { 0 };

    buf_printf(&body, "%s%s%s\n", status, advice ? ": " : "", advice ?: "");
    add_response(out, request, status, headers, &body);
    return RESPONSE_WHOLE;
}

void site_add_too_large(struct buf *out)
{
    say(out, NULL, "431 Request Header Fields Too Large", PLAIN_TEXT, NULL);
}

void site_add_busy(struct buf *out)
{
    say(out, NULL, "503 Service Unavailable", PLAIN_TEXT "Retry-After: 1\r\n",
        "too many are reading the inventory");
}

static enum response offer_inventory(const struct site *site, const struct request *request,
                                     bool over_tls, struct buf *out)
{
    bool chunked = text_is(request->version, "HTTP/1.1");

    if (site->door_fd < 0)
        return say(out, request, "404 Not Found", PLAIN_TEXT,
                   "the agent was started without --inventory-token");
    if (site->access.wants_tls && !over_tls)
        return say(out, request, "403 Forbidden", PLAIN_TEXT, "use https");
    if (!access_admits(&site->access.tokens, bearer_token(request->headers)))
        return say(out, request, "401 Unauthorized",
                   PLAIN_TEXT "WWW-Authenticate: Bearer realm=\"callgate\"\r\n", NULL);
    add_head(out, "200 OK",
             "Content-Type: application/json\r\nX-Content-Type-Options: nosniff\r\n"
             "Cache-Control: no-store\r\n");
    buf_add_string(out, chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
    if (text_is(request->method, "HEAD"))
        return RESPONSE_WHOLE;
    return chunked ? RESPONSE_INVENTORY_CHUNKED : RESPONSE_INVENTORY;
}

static const char *status_of_probe(const struct metrics *metrics, struct text path)
{
    if (text_is(path, "/readyz"))
        return metrics_is_ready(metrics) ? "200 OK" : "503 Service Unavailable";
    if (text_is(path, "/healthz"))
        return metrics_is_alive(metrics) ? "200 OK" : "503 Service Unavailable";
    return "404 Not Found";
}

enum response site_respond(const struct site *site, struct text head, bool over_tls,
                           struct buf *out)
{
    AUTO(buf_free) struct buf body = { 0 };
    const struct request request = read_request(head);

    if (!text_is(request.version, "HTTP/1.1") && !text_is(request.version, "HTTP/1.0"))
        return say(out, &request, "400 Bad Request", PLAIN_TEXT, NULL);
    if (!text_is(request.method, "GET") && !text_is(request.method, "HEAD"))
        return say(out, &request, "405 Method Not Allowed", PLAIN_TEXT, NULL);
    if (text_is(request.path, "/inventory"))
        return offer_inventory(site, &request, over_tls, out);
    if (!text_is(request.path, "/metrics"))
        return say(out, &request, status_of_probe(site->metrics, request.path), PLAIN_TEXT, NULL);
    metrics_add_text(site->metrics, &body);
    add_response(out, &request, "200 OK",
                 "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n", &body);
    return RESPONSE_WHOLE;
}
