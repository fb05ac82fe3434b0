#include "wire/http1_reader.h"

#include "wire/http1_line.h"
#include "wire/http_syntax.h"

#define MAX_CHUNK_LINE_BYTES (4 * KIB)
#define MAX_CHUNK_BYTES ((uint64_t)INT64_MAX)

static enum http1_event fail(struct http1_reader *reader, const char *fault)
{
    reader->fault = fault;
    return fault ? HTTP1_FAULT : HTTP1_NOTHING;
}

static void enter(struct http1_reader *reader, enum http1_phase phase)
{
    reader->phase = phase;
    reader->room = phase == HTTP1_CHUNK_SIZE ? MAX_CHUNK_LINE_BYTES : HTTP_MAX_HEAD_BYTES;
}

static void consume(struct http1_reader *reader, struct text *input, size_t len)
{
    *input = text_skip(*input, len);
    reader->offset += len;
}

static const char *on_start_line(struct http1_reader *reader, struct text line)
{
    struct http1_line parts;

    if (reader->reads_requests ? !http1_parse_request_line(line, &parts)
                               : !http1_parse_status_line(line, &parts))
        return "the first line is malformed";
    reader->phase = HTTP1_FIELDS;
    reader->version = parts.version;
    if (!reader->reads_requests)
        return http_draft_add(&reader->draft, TEXT(":status"), parts.status);
    return http_draft_add(&reader->draft, TEXT(":method"), parts.method)
               ?: http_draft_add(&reader->draft, TEXT(":path"), parts.target);
}

static const char *on_field(struct http1_reader *reader, struct text line)
{
    struct text name = http_leading_token(line);
    struct text rest = text_skip(line, name.len);

    if (http_is_space(line.ptr[0]))
        return "a field is folded";
    if (name.len == 0 || !text_starts_with(rest, TEXT(":")))
        return "a field name is malformed";
    if (reader->phase == HTTP1_TRAILERS &&
        (http_is_word(name, "content-length") || http_is_word(name, "transfer-encoding")))
        return "a trailer is about framing";
    return http_draft_add(&reader->draft, name, text_skip(rest, 1));
}

/* A quote that is left open would make some parsers read on past the line's end. */
static bool is_chunk_extension(struct text text)
{
    bool quoted = false, escaped = false;

    for (size_t i = 0; i < text.len; i++) {
        char byte = text.ptr[i];
        if (http_is_control(byte) && byte != '\t')
            return false;
        quoted ^= byte == '"' && !escaped;
        escaped = quoted && !escaped && byte == '\\';
    }
    return text.ptr[0] == ';' && !quoted;
}

static const char *on_chunk_size(struct http1_reader *reader, struct text line)
{
    uint64_t size = 0;
    size_t len = 0;

    for (; len < line.len && isxdigit((uint8_t)line.ptr[len]); len++) {
        int digit = tolower((uint8_t)line.ptr[len]);
        if (size > MAX_CHUNK_BYTES / 16)
            return "a chunk is too large";
        size = size * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    }
    if (len == 0 || (len < line.len && !is_chunk_extension(text_skip(line, len))))
        return "a chunk size is malformed";
    reader->ahead = size;
    enter(reader, size ? HTTP1_CHUNK_DATA : HTTP1_TRAILERS);
    return NULL;
}

/* `line` has no LF. */
static enum http1_event on_line(struct http1_reader *reader, struct text line)
{
    if (line.len && line.ptr[line.len - 1] == '\r')
        line.len--;
    else if (reader->phase == HTTP1_CHUNK_SIZE || reader->phase == HTTP1_TRAILERS)
        return fail(reader, "chunk framing has a bare line feed");

    if (reader->phase == HTTP1_START_LINE)
        return fail(reader, on_start_line(reader, line));
    if (reader->phase == HTTP1_CHUNK_SIZE)
        return fail(reader, on_chunk_size(reader, line));
    if (line.len)
        return fail(reader, on_field(reader, line));
    if (reader->phase == HTTP1_FIELDS)
        return HTTP1_HEAD;
    http_draft_clear(&reader->draft);
    reader->phase = HTTP1_ENDING;
    return HTTP1_NOTHING;
}

/* A bare CR is caught at once: a server that takes it for a line end needs no LF to act. */
static enum http1_event read_line(struct http1_reader *reader, struct text *input)
{
    bool after_cr = reader->line.len && reader->line.ptr[reader->line.len - 1] == '\r';
    struct text line = { input->ptr, 0 };

    for (; line.len < input->len; line.len++) {
        char byte = input->ptr[line.len];
        if (line.len == reader->room)
            return fail(reader, reader->phase == HTTP1_CHUNK_SIZE ? "a chunk's line is too long"
                                                                  : HTTP_HEAD_TOO_LARGE);
        if (byte == '\n')
            break;
        if (after_cr || byte == '\0')
            return fail(reader, "a line has a bare carriage return or a nul");
        after_cr = byte == '\r';
    }

    bool is_whole = line.len < input->len;
    reader->room -= line.len + is_whole;
    consume(reader, input, line.len + is_whole);
    if (is_whole && reader->line.len == 0)
        return on_line(reader, line);
    buf_add_text(&reader->line, line);
    if (reader->line.failed)
        return fail(reader, HTTP_NO_MEMORY);
    if (!is_whole)
        return HTTP1_NOTHING;
    enum http1_event event = on_line(reader, buf_text(&reader->line));
    buf_free(&reader->line);
    return event;
}

static enum http1_event skip_space(struct http1_reader *reader, struct text *input)
{
    while (input->len && http_is_space(input->ptr[0]))
        consume(reader, input, 1);
    if (input->len) {
        reader->start = reader->offset;
        enter(reader, HTTP1_START_LINE);
    }
    return HTTP1_NOTHING;
}

static enum http1_event read_data(struct http1_reader *reader, struct text *input)
{
    size_t len = MIN(input->len, reader->ahead);

    *input = text_skip(*input, len);
    http1_reader_skip(reader, len);
    return HTTP1_DATA;
}

static enum http1_event read_chunk_end(struct http1_reader *reader, struct text *input, char byte,
                                       enum http1_phase next)
{
    if (input->ptr[0] != byte)
        return fail(reader, "a chunk does not end with crlf");
    consume(reader, input, 1);
    enter(reader, next);
    return HTTP1_NOTHING;
}

enum http1_event http1_reader_step(struct http1_reader *reader, struct text *input)
{
    switch (reader->phase) {
    case HTTP1_BETWEEN:
        return skip_space(reader, input);
    case HTTP1_SIZED_BODY:
    case HTTP1_ENDLESS_BODY:
    case HTTP1_CHUNK_DATA:
        return read_data(reader, input);
    case HTTP1_CHUNK_CR:
        return read_chunk_end(reader, input, '\r', HTTP1_CHUNK_LF);
    case HTTP1_CHUNK_LF:
        return read_chunk_end(reader, input, '\n', HTTP1_CHUNK_SIZE);
    case HTTP1_ENDING:
        reader->phase = HTTP1_BETWEEN;
        return HTTP1_END;
    default:
        return read_line(reader, input);
    }
}

void http1_reader_expect(struct http1_reader *reader, enum http1_phase phase, uint64_t len)
{
    enter(reader, phase == HTTP1_SIZED_BODY && len == 0 ? HTTP1_ENDING : phase);
    reader->ahead = phase == HTTP1_ENDLESS_BODY ? UINT64_MAX : len;
}

void http1_reader_skip(struct http1_reader *reader, uint64_t len)
{
    reader->offset += len;
    if (len == 0 || reader->phase == HTTP1_ENDLESS_BODY)
        return;
    reader->ahead -= len;
    if (reader->ahead == 0)
        reader->phase = reader->phase == HTTP1_SIZED_BODY ? HTTP1_ENDING : HTTP1_CHUNK_CR;
}

void http1_reader_reset(struct http1_reader *reader)
{
    buf_free(&reader->line);
    buf_free(&reader->draft.fields);
    *reader = (struct http1_reader){
        .reads_requests = reader->reads_requests,
        .offset = reader->offset,
    };
}

size_t http1_reader_memory(const struct http1_reader *reader)
{
    return http_held(&reader->line) + http_held(&reader->draft.fields);
}
