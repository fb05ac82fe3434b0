#include "wire/http2.h"

#include "wire/http_syntax.h"

void http2_init(struct http2 *http, struct http_exchanges *exchanges, uint64_t read_offset)
{
    *http = (struct http2){
        .exchanges = exchanges,
        .client = { .phase = HTTP2_CLIENT_PREFACE,
                    .reads_client = true,
                    .offset = read_offset,
                    .start = read_offset },
        .last_stream = exchanges->count ? 1 : 0,
    };
}

void http2_release(struct http2 *http)
{
    http2_reader_release(&http->client);
    http2_reader_release(&http->server);
}

static const char *check_framing(const struct http_head *head)
{
    const struct http_field *length = http_find(head, "content-length", NULL);
    uint64_t len;

    if (length &&
        (http_find(head, "content-length", length) || !http_parse_number(length->value, &len)))
        return "content-length is repeated or malformed";
    return http_find(head, "transfer-encoding", NULL) ? "transfer-encoding in http/2" : NULL;
}

static const char *open_stream(struct http2 *http)
{
    const struct http2_reader *reader = &http->client;
    struct http_finished request;
    const char *fault =
        http_draft_request(&reader->draft, HTTP_2, &request) ?: check_framing(&request.head);

    if (fault)
        return fault;
    http->last_stream = reader->stream;
    fault = http_exchange_open(http->exchanges, reader->stream, &request.head, reader->start);
    if (http->is_lost)
        http_exchange_lose_response(http->exchanges, reader->stream);
    return fault;
}

static const char *on_client_head(struct http2 *http)
{
    struct http2_reader *reader = &http->client;
    const char *fault = NULL;

    if (reader->stream % 2 == 0)
        fault = "a client has opened an even stream";
    else if (reader->stream > http->last_stream)
        fault = open_stream(http);
    else if (reader->draft.pseudo_seen || !reader->ends_stream)
        fault = "a second head on a stream is not trailers";
    http_draft_clear(&reader->draft);
    if (!fault && reader->ends_stream)
        http_exchange_end_request(http->exchanges, reader->stream);
    return fault;
}

static const char *step_client(struct http2 *http, struct text *bytes)
{
    struct http2_reader *reader = &http->client;
    struct text before = *bytes;
    uint64_t offset = reader->offset;

    switch (http2_reader_step(reader, bytes)) {
    case HTTP2_HEAD:
        return on_client_head(http);
    case HTTP2_DATA:
        http_exchange_request_data(http->exchanges, reader->stream,
                                   (struct text){ before.ptr, before.len - bytes->len }, offset);
        return NULL;
    case HTTP2_END:
        http_exchange_end_request(http->exchanges, reader->stream);
        return NULL;
    case HTTP2_RESET:
        http_exchange_close(http->exchanges, reader->stream);
        return NULL;
    case HTTP2_FAULT:
        return reader->fault;
    default: /* a client's GOAWAY is only about pushed streams */
        return NULL;
    }
}

void http2_read(struct http2 *http, struct text bytes)
{
    const char *fault = NULL;

    while (!fault && http2_reader_can_step(&http->client, bytes))
        fault = step_client(http, &bytes);
    if (fault)
        http_exchanges_break(http->exchanges, fault, http->client.start);
}

void http2_skip_read(struct http2 *http, uint64_t len)
{
    if (len > http2_reader_ahead(&http->client)) {
        http_exchanges_break(http->exchanges, HTTP_UNSEEN_FRAMING, http->client.offset);
        return;
    }
    http2_reader_skip(&http->client, len);
    http2_read(http, TEXT(""));
}

static bool on_server_head(struct http2 *http)
{
    struct http2_reader *reader = &http->server;
    const struct http_exchange *exchange = http_exchange_find(http->exchanges, reader->stream);
    struct http_finished response;

    if (exchange && !exchange->responded) {
        if (http_draft_response(&reader->draft, HTTP_2, &response))
            return false;
        if (response.head.status >= 200)
            http_exchange_respond(http->exchanges, reader->stream, &response.head);
    }
    http_draft_clear(&reader->draft);
    if (reader->ends_stream)
        http_exchange_end_response(http->exchanges, reader->stream);
    return true;
}

static bool step_server(struct http2 *http, struct text *bytes)
{
    struct http2_reader *reader = &http->server;
    struct text before = *bytes;
    uint64_t offset = reader->offset;

    switch (http2_reader_step(reader, bytes)) {
    case HTTP2_HEAD:
        return on_server_head(http);
    case HTTP2_DATA:
        http_exchange_response_data(http->exchanges, reader->stream,
                                    (struct text){ before.ptr, before.len - bytes->len }, offset);
        return true;
    case HTTP2_END:
        http_exchange_end_response(http->exchanges, reader->stream);
        return true;
    case HTTP2_RESET:
        http_exchange_close(http->exchanges, reader->stream);
        return true;
    case HTTP2_GOAWAY:
        http_exchanges_close_above(http->exchanges, reader->stream);
        return true;
    case HTTP2_FAULT:
        return false;
    default:
        return true;
    }
}

void http2_lose_responses(struct http2 *http)
{
    http->is_lost = true;
    http2_reader_release(&http->server);
    http_exchanges_lose_responses(http->exchanges);
}

bool http2_write(struct http2 *http, struct text bytes, uint64_t offset)
{
    struct http2_reader *reader = &http->server;

    if (http->is_lost)
        return bytes.len == 0;
    if (!http->has_written)
        reader->offset = offset;
    http->has_written = true;

    bool is_whole =
        offset >= reader->offset && offset - reader->offset <= http2_reader_ahead(reader);
    if (is_whole)
        http2_reader_skip(reader, offset - reader->offset);
    while (is_whole && http2_reader_can_step(reader, bytes))
        is_whole = step_server(http, &bytes);
    if (!is_whole)
        http2_lose_responses(http);
    return is_whole;
}
