#include "wire/http.h"

#include "wire/http1.h"
#include "wire/http1_line.h"
#include "wire/http2.h"
#include "wire/http_opening.h"

#define MAX_GREETING_BYTES (4 * KIB)

enum stage {
    STAGE_OPENING,
    STAGE_HTTP1,
    STAGE_HTTP2,
    STAGE_OVER,
};

/* What a server writes before we know the protocol. In HTTP/2 it may well speak first. */
struct greeting {
    struct buf bytes;
    uint64_t offset;
    bool is_lost;
};

struct http {
    struct http_exchanges exchanges;
    enum stage stage;
    union {
        struct {
            struct http_opening opening;
            struct greeting greeting;
        };
        struct http1 one;
        struct http2 two;
    };
};

struct http *http_new(const struct http_handler *handler, void *context, uint64_t read_offset)
{
    struct http *http = calloc(1, sizeof(*http));

    if (!http)
        return NULL;
    http->exchanges = (struct http_exchanges){ .handler = handler, .context = context };
    http->opening.offset = read_offset;
    return http;
}

static void end_stage(struct http *http)
{
    if (http->stage == STAGE_OPENING) {
        buf_free(&http->opening.line);
        buf_free(&http->greeting.bytes);
    } else if (http->stage == STAGE_HTTP1) {
        http1_release(&http->one);
    } else if (http->stage == STAGE_HTTP2) {
        http2_release(&http->two);
    }
    http->stage = STAGE_OVER;
}

static void end_stage_if_stopped(struct http *http)
{
    if (http_state(http) != HTTP_FOLLOWING)
        end_stage(http);
}

void http_free(struct http *http)
{
    if (!http)
        return;
    if (http->stage == STAGE_HTTP1)
        http1_close(&http->one);
    end_stage(http);
    http_exchanges_stop(&http->exchanges, http_state(http));
    free(http);
}

static void read_messages(struct http *http, struct text bytes)
{
    if (http->stage == STAGE_HTTP1)
        http1_read(&http->one, bytes);
    else if (http->stage == STAGE_HTTP2)
        http2_read(&http->two, bytes);
    end_stage_if_stopped(http);
}

static void begin_http2(struct http *http, uint64_t read_offset, const struct greeting *greeting)
{
    http->stage = STAGE_HTTP2;
    http2_init(&http->two, &http->exchanges, read_offset);
    if (greeting->is_lost)
        http2_lose_responses(&http->two);
    else if (greeting->bytes.len)
        http2_write(&http->two, buf_text(&greeting->bytes), greeting->offset);
}

static void read_opening(struct http *http, struct text *bytes)
{
    enum http_opening_kind kind = http_opening_feed(&http->opening, bytes);

    if (kind == HTTP_OPENING_UNKNOWN)
        return;

    /* Copies, since the next stage takes their place. */
    struct http_opening opening = http->opening;
    struct greeting greeting = http->greeting;
    uint64_t start = opening.offset - opening.line.len;
    http->stage = STAGE_OVER;
    if (kind == HTTP_OPENING_1) {
        http->stage = STAGE_HTTP1;
        http1_init(&http->one, &http->exchanges, start);
    } else if (kind == HTTP_OPENING_2) {
        begin_http2(http, start, &greeting);
    } else if (kind == HTTP_OPENING_FOREIGN) {
        http_exchanges_stop(&http->exchanges, HTTP_FOREIGN);
    } else {
        http_exchanges_break(&http->exchanges, opening.fault, start);
    }
    read_messages(http, buf_text(&opening.line));
    buf_free(&opening.line);
    buf_free(&greeting.bytes);
}

enum http_state http_read(struct http *http, struct text bytes)
{
    if (http->stage == STAGE_OPENING)
        read_opening(http, &bytes);
    read_messages(http, bytes);
    return http_state(http);
}

enum http_state http_state(const struct http *http)
{
    return http->exchanges.state;
}

struct http_breakage http_breakage(const struct http *http)
{
    return http->exchanges.breakage;
}

static void keep_greeting(struct greeting *greeting, struct text bytes, uint64_t offset)
{
    if (greeting->bytes.len == 0)
        greeting->offset = offset;
    greeting->is_lost |= offset != greeting->offset + greeting->bytes.len ||
                         bytes.len > MAX_GREETING_BYTES - greeting->bytes.len;
    if (!greeting->is_lost)
        buf_add_text(&greeting->bytes, bytes);
    greeting->is_lost |= greeting->bytes.failed;
}

static bool write_http1(struct http *http, struct text bytes, uint64_t offset)
{
    bool is_whole = http1_write(&http->one, &bytes, offset);

    end_stage_if_stopped(http);
    if (http->stage != STAGE_HTTP1 || !http->one.is_upgraded)
        return is_whole;

    uint64_t read_offset = http->one.requests.offset;
    uint64_t write_offset = http->one.responses.offset;
    end_stage(http);
    begin_http2(http, read_offset, &(struct greeting){ 0 });
    return http2_write(&http->two, bytes, write_offset);
}

bool http_write(struct http *http, struct text bytes, uint64_t offset)
{
    if (http->stage == STAGE_HTTP1)
        return write_http1(http, bytes, offset);
    if (http->stage == STAGE_HTTP2)
        return http2_write(&http->two, bytes, offset);
    if (http->stage == STAGE_OPENING)
        keep_greeting(&http->greeting, bytes, offset);
    return true;
}

uint64_t http_body_ahead(const struct http *http, void **exchange)
{
    const struct http_exchange *open = NULL;
    uint64_t len = 0;

    if (http->stage == STAGE_HTTP1) {
        open = http_exchange_find(&http->exchanges, http->one.request_id);
        len = http1_body_ahead(&http->one);
    } else if (http->stage == STAGE_HTTP2) {
        open = http_exchange_find(&http->exchanges, http->two.client.stream);
        len = http2_reader_ahead(&http->two.client);
    }
    if (!open || open->request_ended)
        len = 0;
    *exchange = len ? open->handle : NULL;
    return len;
}

void http_skip_read(struct http *http, uint64_t len)
{
    if (http->stage == STAGE_HTTP1)
        http1_skip_read(&http->one, len);
    else if (http->stage == STAGE_HTTP2)
        http2_skip_read(&http->two, len);
    else if (http->stage == STAGE_OPENING && len)
        http_exchanges_break(&http->exchanges, HTTP_UNSEEN_FRAMING, http->opening.offset);
    end_stage_if_stopped(http);
}

uint64_t http_response_ahead(const struct http *http, void **exchange)
{
    const struct http_exchange *open = NULL;
    uint64_t len = 0;

    if (http->stage == STAGE_HTTP1) {
        open = http_exchange_find(&http->exchanges, http->one.response_id);
        len = http->one.responses.ahead;
    } else if (http->stage == STAGE_HTTP2) {
        open = http_exchange_find(&http->exchanges, http->two.server.stream);
        len = http2_reader_ahead(&http->two.server);
    }
    *exchange = len && open ? open->handle : NULL;
    return len;
}

bool http_is_between_requests(const struct http *http)
{
    if (http->stage == STAGE_OPENING)
        return http->opening.line.len == 0 && http->opening.proxy_left == 0;
    return http->stage == STAGE_HTTP1 && http->one.requests.phase == HTTP1_BETWEEN;
}

bool http_starts_request(struct text bytes)
{
    const char *end =
        bytes.len ? memchr(bytes.ptr, '\n', MIN(bytes.len, HTTP_MAX_HEAD_BYTES)) : NULL;
    struct http1_line line;

    if (!end)
        return false;
    if (end > bytes.ptr && end[-1] == '\r')
        end--;
    return http1_parse_request_line((struct text){ bytes.ptr, end - bytes.ptr }, &line) &&
           http1_is_registered_method(line.method);
}

size_t http_memory(const struct http *http)
{
    if (http->stage == STAGE_OPENING)
        return http_held(&http->opening.line) + http_held(&http->greeting.bytes);
    if (http->stage == STAGE_HTTP1)
        return http1_reader_memory(&http->one.requests) + http1_reader_memory(&http->one.responses);
    if (http->stage == STAGE_HTTP2)
        return http2_reader_memory(&http->two.client) + http2_reader_memory(&http->two.server);
    return 0;
}
