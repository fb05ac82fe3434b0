#include "wire/http_exchanges.h"

#include "wire/http_draft.h"

#define KEPT_EXCHANGES 4

static size_t count_up_to(const struct http_exchanges *all, uint64_t id)
{
    size_t low = 0, high = all->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (all->open[middle].id <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct http_exchange *http_exchange_find(const struct http_exchanges *all, uint64_t id)
{
    size_t count = count_up_to(all, id);
    return count && all->open[count - 1].id == id ? &all->open[count - 1] : NULL;
}

const char *http_exchange_open(struct http_exchanges *all, uint64_t id,
                               const struct http_head *head, uint64_t offset)
{
    if (all->count == HTTP_MAX_EXCHANGES)
        return "too many requests are open";
    if (all->count == all->capacity) {
        size_t capacity = MAX(all->capacity * 2, KEPT_EXCHANGES);
        struct http_exchange *grown = reallocarray(all->open, capacity, sizeof(*grown));
        if (!grown)
            return HTTP_NO_MEMORY;
        all->open = grown;
        all->capacity = capacity;
    }

    struct http_exchange *exchange = &all->open[all->count++];
    *exchange = (struct http_exchange){
        .id = id,
        .is_head = text_is(head->method, "HEAD"),
        .is_connect = text_is(head->method, "CONNECT"),
        .asks_upgrade = http_find(head, "upgrade", NULL) != NULL,
    };
    exchange->handle = all->handler->request(all->context, head, offset);
    return NULL;
}

static void free_table(struct http_exchanges *all)
{
    free(MOVE(all->open));
    all->capacity = 0;
}

static void close_exchange(struct http_exchanges *all, struct http_exchange *exchange)
{
    void *handle = exchange->handle;

    all->count--;
    memmove(exchange, exchange + 1, (all->open + all->count - exchange) * sizeof(*exchange));
    if (all->count == 0 && all->capacity > KEPT_EXCHANGES)
        free_table(all);
    if (handle)
        all->handler->done(all->context, handle);
}

void http_exchange_close(struct http_exchanges *all, uint64_t id)
{
    struct http_exchange *exchange = http_exchange_find(all, id);

    if (exchange)
        close_exchange(all, exchange);
}

void http_exchange_request_data(struct http_exchanges *all, uint64_t id, struct text bytes,
                                uint64_t offset)
{
    const struct http_exchange *exchange = http_exchange_find(all, id);

    if (!exchange || exchange->request_ended)
        all->handler->stray_data(all->context, bytes, offset);
    else if (exchange->handle)
        all->handler->request_data(all->context, exchange->handle, bytes, offset);
}

void http_exchange_end_request(struct http_exchanges *all, uint64_t id)
{
    struct http_exchange *exchange = http_exchange_find(all, id);

    if (!exchange || exchange->request_ended)
        return;
    exchange->request_ended = true;
    if (exchange->handle)
        all->handler->request_end(all->context, exchange->handle);
    if (exchange->response_ended)
        close_exchange(all, exchange);
}

void http_exchange_respond(struct http_exchanges *all, uint64_t id, const struct http_head *head)
{
    struct http_exchange *exchange = http_exchange_find(all, id);

    if (!exchange || exchange->responded || exchange->response_ended)
        return;
    exchange->responded = true;
    if (exchange->handle)
        all->handler->response(all->context, exchange->handle, head);
}

static bool hears_response(const struct http_exchange *exchange)
{
    return exchange && exchange->handle && exchange->responded && !exchange->response_ended;
}

void http_exchange_response_data(struct http_exchanges *all, uint64_t id, struct text bytes,
                                 uint64_t offset)
{
    const struct http_exchange *exchange = http_exchange_find(all, id);

    if (hears_response(exchange))
        all->handler->response_data(all->context, exchange->handle, bytes, offset);
    else if (!exchange && all->handler->stray_response)
        all->handler->stray_response(all->context, bytes, offset);
}

void http_exchange_end_response(struct http_exchanges *all, uint64_t id)
{
    const struct http_exchange *exchange = http_exchange_find(all, id);

    if (hears_response(exchange))
        all->handler->response_end(all->context, exchange->handle);
    http_exchange_lose_response(all, id);
}

void http_exchange_lose_response(struct http_exchanges *all, uint64_t id)
{
    struct http_exchange *exchange = http_exchange_find(all, id);

    if (!exchange)
        return;
    exchange->response_ended = true;
    if (exchange->request_ended)
        close_exchange(all, exchange);
}

void http_exchanges_lose_responses(struct http_exchanges *all)
{
    for (size_t kept = 0; kept < all->count;) {
        size_t before = all->count;
        http_exchange_lose_response(all, all->open[kept].id);
        kept += all->count == before;
    }
}

void http_exchanges_close_above(struct http_exchanges *all, uint64_t id)
{
    for (size_t kept = count_up_to(all, id); kept < all->count;)
        close_exchange(all, &all->open[kept]);
}

void http_exchanges_stop(struct http_exchanges *all, enum http_state state)
{
    all->state = state;
    http_exchanges_close_above(all, 0);
    free_table(all);
}

void http_exchanges_break(struct http_exchanges *all, const char *reason, uint64_t offset)
{
    all->breakage = (struct http_breakage){ reason, offset };
    http_exchanges_stop(all, HTTP_BROKEN);
}
