/* What the versions of HTTP have in common: the open exchanges of a connection, the order of the
 * handler's calls, and the connection's state. */
#pragma once

#include "wire/http.h"

#define HTTP_UNSEEN_FRAMING "bytes outside a body were not seen"

struct http_exchange {
    uint64_t id; /* an HTTP/2 stream, or the number of an HTTP/1 request */
    void *handle;
    bool request_ended;
    bool responded;
    bool response_ended;
    /* What an HTTP/1 response means depends on these. */
    bool is_head;
    bool is_connect;
    bool asks_upgrade;
};

struct http_exchanges {
    const struct http_handler *handler;
    void *context;
    struct http_exchange *open; /* by rising id; any function that ends something may move them */
    size_t count;
    size_t capacity;
    enum http_state state;
    struct http_breakage breakage;
};

/* NULL if it is not open. */
struct http_exchange *http_exchange_find(const struct http_exchanges *all, uint64_t id);

/* `id` is above all that are open. Returns NULL, or the reason for a failure. */
const char *http_exchange_open(struct http_exchanges *all, uint64_t id,
                               const struct http_head *head, uint64_t offset);

/* These do nothing if the exchange is not open, or not at that stage. */
void http_exchange_end_request(struct http_exchanges *all, uint64_t id);
void http_exchange_respond(struct http_exchanges *all, uint64_t id, const struct http_head *head);
void http_exchange_response_data(struct http_exchanges *all, uint64_t id, struct text bytes,
                                 uint64_t offset);
void http_exchange_end_response(struct http_exchanges *all, uint64_t id);
void http_exchange_lose_response(struct http_exchanges *all, uint64_t id);
void http_exchange_close(struct http_exchanges *all, uint64_t id);

/* Bytes that belong to no unfinished request are reported as stray. */
void http_exchange_request_data(struct http_exchanges *all, uint64_t id, struct text bytes,
                                uint64_t offset);

void http_exchanges_lose_responses(struct http_exchanges *all);
void http_exchanges_close_above(struct http_exchanges *all, uint64_t id);

/* These close every exchange, and free the table. */
void http_exchanges_stop(struct http_exchanges *all, enum http_state state);
void http_exchanges_break(struct http_exchanges *all, const char *reason, uint64_t offset);
