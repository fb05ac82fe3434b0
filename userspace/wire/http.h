/* Follows one connection of an HTTP server, HTTP/1.x or HTTP/2, from what the server reads and
 * writes. It does no I/O, its memory is bounded, and any split of the input yields the same calls,
 * except that a body may come in more pieces. Offsets count the bytes of one direction. */
#pragma once

#include "wire/http_head.h"

#define HTTP_MAX_EXCHANGES 1024 /* open at once on a connection */

/* An `exchange` is whatever `request` returned, which may be NULL to hear no more of it. Texts are
 * valid during the call. A handler may query the decoder, but not feed or free it. */
struct http_handler {
    /* `offset` is where the request's first byte, or its HEADERS frame, lies. */
    void *(*request)(void *context, const struct http_head *head, uint64_t offset);
    /* The body, without framing: `bytes` are those at `offset`, as they were fed. */
    void (*request_data)(void *context, void *exchange, struct text bytes, uint64_t offset);
    void (*request_end)(void *context, void *exchange);
    /* Body bytes of an HTTP/2 stream that is closed, or that we do not know. */
    void (*stray_data)(void *context, struct text bytes, uint64_t offset);

    /* Not called for 1xx. */
    void (*response)(void *context, void *exchange, const struct http_head *head);
    void (*response_data)(void *context, void *exchange, struct text bytes, uint64_t offset);
    void (*response_end)(void *context, void *exchange);
    /* As stray_data. May be NULL. */
    void (*stray_response)(void *context, struct text bytes, uint64_t offset);

    /* The last call for an exchange, and always made: both sides have ended, it was reset, or it
     * can be followed no further. A response may end before its request does. */
    void (*done)(void *context, void *exchange);
};

enum http_state {
    HTTP_FOLLOWING,
    HTTP_FOREIGN, /* from its first line on, this was nothing that an HTTP server would run */
    HTTP_TUNNEL,  /* the server has agreed to an upgrade, other than to HTTP/2, or to CONNECT */
    HTTP_BROKEN,  /* requests are ambiguous or unreadable from http_breakage() on */
};

struct http_breakage {
    const char *reason; /* static, lower case, with no text from the wire */
    uint64_t offset;    /* where the request or frame at fault begins */
};

struct http;

/* Each direction starts between two messages: reads at `read_offset`, writes wherever the first
 * one lies. NULL if memory has run out. */
struct http *http_new(const struct http_handler *handler, void *context, uint64_t read_offset);
/* Calls `done` for what is open, after `response_end` for a body that ends with the connection. */
void http_free(struct http *http);
DEFINE_AUTO(struct http *, http_free)

/* What the server reads. Once the state is not HTTP_FOLLOWING it stays so, and input is ignored. */
enum http_state http_read(struct http *http, struct text bytes);
enum http_state http_state(const struct http *http);
struct http_breakage http_breakage(const struct http *http);

/* What the server writes, which begins at `offset`. After a gap that is not wholly within one body,
 * or anything unreadable, responses are lost: their exchanges end without one. HTTP/1 finds its way
 * back at a write that begins with a status line, when just one request is open; HTTP/2 does not.
 * Requests are followed regardless. Returns false if this call lost responses. It may change
 * http_state(). With no bytes, it only tells of a gap. */
bool http_write(struct http *http, struct text bytes, uint64_t offset);

/* How many of the next bytes to be read are sure to be body, and of which exchange; 0 if none.
 * Always 0 in HTTP/1 with Upgrade, or a method other than POST, PUT and PATCH: some servers parse
 * such a body as requests, so it has to be seen. */
uint64_t http_body_ahead(const struct http *http, void **exchange);
/* As http_read() for at most that many unseen bytes, without `request_data`. More is BROKEN. */
void http_skip_read(struct http *http, uint64_t len);
/* As http_body_ahead(), for what is written next. UINT64_MAX if the body ends with the connection.
 */
uint64_t http_response_ahead(const struct http *http, void **exchange);

/* Whether the last byte read ended a request, or none has begun. Always false for HTTP/2. */
bool http_is_between_requests(const struct http *http);

/* Whether `bytes` begin with a whole HTTP/1 request line, with a registered method. */
bool http_starts_request(struct text bytes);

/* Bytes that it holds for unfinished heads and HPACK tables, so that callers can cap the sum. */
size_t http_memory(const struct http *http);
