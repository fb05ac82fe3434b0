#include "wire/http1.h"

#include "wire/http1_line.h"
#include "wire/http_syntax.h"

struct framing {
    enum http1_phase phase;
    uint64_t len;
};

void http1_init(struct http1 *http, struct http_exchanges *exchanges, uint64_t read_offset)
{
    *http = (struct http1){
        .exchanges = exchanges,
        .requests = { .reads_requests = true, .offset = read_offset },
    };
}

void http1_release(struct http1 *http)
{
    http1_reader_reset(&http->requests);
    http1_reader_reset(&http->responses);
}

static const char *frame_request(const struct http_head *head, struct framing *ret)
{
    const struct http_field *length = http_find(head, "content-length", NULL);
    const struct http_field *coding = http_find(head, "transfer-encoding", NULL);

    *ret = (struct framing){ coding ? HTTP1_CHUNK_SIZE : HTTP1_SIZED_BODY, 0 };
    if (length && coding)
        return "both content-length and transfer-encoding";
    if (length &&
        (http_find(head, "content-length", length) || !http_parse_number(length->value, &ret->len)))
        return "content-length is repeated or malformed";
    if (coding && head->version == HTTP_1_0)
        return "transfer-encoding in http/1.0";
    if (coding &&
        (http_find(head, "transfer-encoding", coding) || !http_is_word(coding->value, "chunked")))
        return "transfer-encoding is not just chunked";
    return NULL;
}

/* httptools does not expect a body after Upgrade, nor llhttp after CONNECT, and http.server leaves
 * a body to handlers, which read none for GET. Each goes on to parse the body as requests. */
static bool may_skip_body(const struct http_head *head)
{
    return http_find(head, "upgrade", NULL) ||
           !(text_is(head->method, "POST") || text_is(head->method, "PUT") ||
             text_is(head->method, "PATCH"));
}

/* A request inside a body can carry a call only if it has a framing field of its own. Returns how
 * many of `bytes` come before the colon of such a field. */
static size_t watch_body(struct http1 *http, struct text bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        struct text name = { http->watched, http->watched_len };
        char byte = bytes.ptr[i];
        if (byte == ':' &&
            (http_is_word(name, "content-length") || http_is_word(name, "transfer-encoding")))
            return i;
        if (byte == '\n' || byte == '\r')
            http->watched_len = 0;
        else if (name.len < sizeof(http->watched))
            http->watched[http->watched_len++] = byte;
    }
    return bytes.len;
}

static const char *on_request_head(struct http1 *http)
{
    struct http1_reader *reader = &http->requests;
    struct http_finished request;
    struct framing framing;
    const char *fault = http_draft_request(&reader->draft, reader->version, &request)
                            ?: frame_request(&request.head, &framing);

    if (fault)
        return fault;
    http1_reader_expect(reader, framing.phase, framing.len);
    http->watches_body = may_skip_body(&request.head);
    http->watched_len = 0;
    fault = http_exchange_open(http->exchanges, ++http->request_id, &request.head, reader->start);
    http_draft_clear(&reader->draft);
    return fault;
}

static const char *on_request_data(struct http1 *http, struct text bytes, uint64_t offset)
{
    struct text harmless = { bytes.ptr, http->watches_body ? watch_body(http, bytes) : bytes.len };

    if (harmless.len)
        http_exchange_request_data(http->exchanges, http->request_id, harmless, offset);
    return harmless.len < bytes.len ? "a body that the server may skip holds a request" : NULL;
}

static const char *step_request(struct http1 *http, struct text *bytes)
{
    struct text before = *bytes;
    uint64_t offset = http->requests.offset;

    switch (http1_reader_step(&http->requests, bytes)) {
    case HTTP1_HEAD:
        return on_request_head(http);
    case HTTP1_DATA:
        return on_request_data(http, (struct text){ before.ptr, before.len - bytes->len }, offset);
    case HTTP1_END:
        http_exchange_end_request(http->exchanges, http->request_id);
        return NULL;
    case HTTP1_FAULT:
        return http->requests.fault;
    default:
        http->watched_len = 0; /* each chunk begins a line */
        return NULL;
    }
}

void http1_read(struct http1 *http, struct text bytes)
{
    const char *fault = NULL;

    while (!fault && http1_reader_can_step(&http->requests, bytes))
        fault = step_request(http, &bytes);
    if (fault)
        http_exchanges_break(http->exchanges, fault, http->requests.start);
}

uint64_t http1_body_ahead(const struct http1 *http)
{
    return http->watches_body ? 0 : http->requests.ahead;
}

void http1_skip_read(struct http1 *http, uint64_t len)
{
    if (len > http1_body_ahead(http)) {
        http_exchanges_break(http->exchanges, HTTP_UNSEEN_FRAMING, http->requests.offset);
        return;
    }
    http1_reader_skip(&http->requests, len);
    http1_read(http, TEXT(""));
}

/* Only the last request can be unfinished, so an answered one is never ahead of the others. */
static struct http_exchange *first_unanswered(const struct http1 *http)
{
    const struct http_exchanges *all = http->exchanges;
    return all->count && !all->open[0].response_ended ? all->open : NULL;
}

static bool is_chunked_last(const struct http_head *head)
{
    const size_t len = strlen("chunked");
    struct text last = { 0 };

    HTTP_EACH_FIELD(field, head, "transfer-encoding")
        last = field->value;
    return last.len >= len && http_is_word(text_skip(last, last.len - len), "chunked");
}

static bool frame_response(const struct http_head *head, bool to_head, struct framing *ret)
{
    *ret = (struct framing){ HTTP1_SIZED_BODY, 0 };
    if (to_head || head->status == 204 || head->status == 304)
        return true;
    if (http_find(head, "transfer-encoding", NULL)) {
        ret->phase = is_chunked_last(head) ? HTTP1_CHUNK_SIZE : HTTP1_ENDLESS_BODY;
        return true;
    }

    const struct http_field *length = http_find(head, "content-length", NULL);
    if (!length) {
        ret->phase = HTTP1_ENDLESS_BODY;
        return true;
    }
    HTTP_EACH_FIELD(field, head, "content-length")
        if (!text_equal(field->value, length->value))
            return false;
    return http_parse_number(length->value, &ret->len);
}

/* A handler that ignores the method answers CONNECT like any request, and the server then reads on.
 * Such an answer says where it ends, which that of a tunnel must not. */
static bool opens_tunnel(const struct http_exchange *exchange, const struct http_head *head)
{
    return exchange && exchange->is_connect && head->status / 100 == 2 && head->status != 204 &&
           !http_find(head, "content-length", NULL) && !http_find(head, "transfer-encoding", NULL);
}

static void switch_protocol(struct http1 *http, struct http_exchange *exchange,
                            const struct http_head *head)
{
    struct http_exchanges *all = http->exchanges;
    const struct http1_reader *requests = &http->requests;

    /* After a loss, this could be another request's response, or text from a body. */
    if (http->was_lost || !exchange || (head->status == 101 && !exchange->asks_upgrade)) {
        http_exchanges_break(all, "a change of protocol matches no request", requests->start);
    } else if (head->status != 101) {
        http_exchange_respond(all, exchange->id, head);
        http_exchange_end_response(all, exchange->id);
        http_exchanges_stop(all, HTTP_TUNNEL);
    } else if (!http_mentions(head, "upgrade", "h2c")) {
        http_exchanges_stop(all, HTTP_TUNNEL);
    } else if (all->count > 1 || requests->phase != HTTP1_BETWEEN) {
        http_exchanges_break(all, "it is unclear where http/2 begins", requests->start);
    } else {
        exchange->id = 1;
        http->is_upgraded = true;
    }
}

static bool on_response_head(struct http1 *http)
{
    struct http1_reader *reader = &http->responses;
    struct http_exchange *exchange = first_unanswered(http);
    struct http_finished response;
    const struct http_head *head = &response.head;
    struct framing framing;

    if (http_draft_response(&reader->draft, reader->version, &response))
        return false;
    if (head->status == 101 || opens_tunnel(exchange, head)) {
        switch_protocol(http, exchange, head);
    } else if (head->status < 200) {
        http1_reader_expect(reader, HTTP1_BETWEEN, 0);
    } else if (frame_response(head, exchange && exchange->is_head, &framing)) {
        http1_reader_expect(reader, framing.phase, framing.len);
        http->response_id = exchange ? exchange->id : 0;
        http_exchange_respond(http->exchanges, http->response_id, head);
    } else {
        return false;
    }
    http_draft_clear(&reader->draft);
    return true;
}

static void end_response(struct http1 *http)
{
    http_exchange_end_response(http->exchanges, http->response_id);
    http->response_id = 0;
}

static bool step_response(struct http1 *http, struct text *bytes)
{
    struct text before = *bytes;
    uint64_t offset = http->responses.offset;

    switch (http1_reader_step(&http->responses, bytes)) {
    case HTTP1_HEAD:
        return on_response_head(http);
    case HTTP1_DATA:
        http_exchange_response_data(http->exchanges, http->response_id,
                                    (struct text){ before.ptr, before.len - bytes->len }, offset);
        return true;
    case HTTP1_END:
        end_response(http);
        return true;
    case HTTP1_FAULT:
        return false;
    default:
        return true;
    }
}

static void lose_place(struct http1 *http)
{
    http1_reader_reset(&http->responses);
    http->is_lost = http->was_lost = true;
    http_exchange_lose_response(http->exchanges, http->response_id);
    http->response_id = 0;
}

static bool starts_response(struct text bytes)
{
    struct http1_line line;
    return http1_parse_status_line(bytes, &line);
}

/* Brings the reader to a write at `offset`. Returns false if that lost responses. */
static bool find_place(struct http1 *http, struct text bytes, uint64_t offset)
{
    struct http1_reader *reader = &http->responses;
    bool loses_place = http->has_written && !http->is_lost &&
                       (offset < reader->offset || offset - reader->offset > reader->ahead);

    if (loses_place)
        lose_place(http);
    else if (http->has_written && !http->is_lost)
        http1_reader_skip(reader, offset - reader->offset);
    reader->offset = offset;
    http->has_written = true;
    if (!http->is_lost)
        return true;

    bool starts = starts_response(bytes);
    if (starts && http->exchanges->count == 1 && first_unanswered(http)) {
        http->is_lost = false;
        return !loses_place;
    }
    if (!loses_place && !(starts && first_unanswered(http)))
        return true;
    http_exchanges_lose_responses(http->exchanges);
    return false;
}

bool http1_write(struct http1 *http, struct text *bytes, uint64_t offset)
{
    bool is_whole = find_place(http, *bytes, offset);

    while (!http->is_lost && !http->is_upgraded && http->exchanges->state == HTTP_FOLLOWING &&
           http1_reader_can_step(&http->responses, *bytes)) {
        if (!step_response(http, bytes)) {
            lose_place(http);
            http_exchanges_lose_responses(http->exchanges);
            is_whole = false;
        }
    }
    return is_whole;
}

void http1_close(struct http1 *http)
{
    if (http->responses.phase == HTTP1_ENDLESS_BODY)
        end_response(http);
}
