#include "wire/http2_reader.h"

#include <nghttp2/nghttp2.h>

#define PRIORITY_BYTES 5
#define WORD_BYTES 4
#define BAD_BLOCK "a header block does not decode"

static enum http2_event fail(struct http2_reader *reader, const char *fault)
{
    reader->fault = fault;
    return fault ? HTTP2_FAULT : HTTP2_NOTHING;
}

static struct text take(struct http2_reader *reader, struct text *input, size_t limit)
{
    struct text taken = { input->ptr, MIN(input->len, limit) };

    *input = text_skip(*input, taken.len);
    reader->offset += taken.len;
    return taken;
}

/* Returns whether `gathered` now holds `len` bytes. */
static bool gather(struct http2_reader *reader, struct text *input, size_t len)
{
    struct text taken = take(reader, input, len - reader->gathered_len);

    for (size_t i = 0; i < taken.len; i++)
        reader->gathered[reader->gathered_len++] = taken.ptr[i];
    if (reader->gathered_len < len)
        return false;
    reader->gathered_len = 0;
    return true;
}

static uint32_t read_stream_id(const uint8_t *bytes)
{
    return (uint32_t)(bytes[0] & 0x7f) << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

static bool opens_block(uint8_t type)
{
    return type == NGHTTP2_HEADERS || type == NGHTTP2_PUSH_PROMISE;
}

static bool has_content(uint8_t type)
{
    return type == NGHTTP2_DATA || type == NGHTTP2_CONTINUATION || opens_block(type);
}

static bool is_padded(const struct http2_reader *reader)
{
    return (reader->type == NGHTTP2_DATA || opens_block(reader->type)) &&
           (reader->flags & NGHTTP2_FLAG_PADDED);
}

static size_t fixed_part_len(const struct http2_reader *reader)
{
    switch (reader->type) {
    case NGHTTP2_HEADERS:
        return is_padded(reader) + (reader->flags & NGHTTP2_FLAG_PRIORITY ? PRIORITY_BYTES : 0);
    case NGHTTP2_PUSH_PROMISE:
    case NGHTTP2_RST_STREAM:
    case NGHTTP2_GOAWAY:
        return is_padded(reader) + WORD_BYTES;
    default:
        return is_padded(reader);
    }
}

static enum http2_event read_preface(struct http2_reader *reader, struct text *input)
{
    struct text rest = text_skip(TEXT(HTTP2_PREFACE), reader->offset - reader->start);
    struct text taken = take(reader, input, rest.len);

    if (!text_starts_with(rest, taken))
        return fail(reader, "the http/2 preface is wrong");
    if (taken.len == rest.len)
        reader->phase = HTTP2_FRAME_HEADER;
    return HTTP2_NOTHING;
}

static const char *check_frame(const struct http2_reader *reader, uint32_t previous_stream)
{
    bool continues = reader->type == NGHTTP2_CONTINUATION;

    if (continues != (reader->block_frames > 0) || (continues && reader->stream != previous_stream))
        return "a header block is not contiguous";
    if (reader->block_frames > HTTP2_MAX_CONTINUATIONS)
        return "a header block has too many frames";
    if (reader->stream == 0 && (has_content(reader->type) || reader->type == NGHTTP2_RST_STREAM))
        return "a frame lacks its stream";
    if (reader->reads_client && reader->type == NGHTTP2_PUSH_PROMISE)
        return "a client has promised a push";
    if (reader->left < fixed_part_len(reader) ||
        (reader->type == NGHTTP2_RST_STREAM && reader->left != WORD_BYTES))
        return "a frame has the wrong length";
    return NULL;
}

static enum http2_event read_frame_header(struct http2_reader *reader, struct text *input)
{
    const uint8_t *bytes = reader->gathered;
    uint32_t previous_stream = reader->stream;

    if (!gather(reader, input, HTTP2_FRAME_HEADER_BYTES))
        return HTTP2_NOTHING;
    if (reader->block_frames == 0)
        reader->start = reader->offset - HTTP2_FRAME_HEADER_BYTES;
    reader->left = bytes[0] << 16 | bytes[1] << 8 | bytes[2];
    reader->type = bytes[3];
    reader->flags = bytes[4];
    reader->stream = read_stream_id(bytes + 5);
    reader->phase = HTTP2_FIXED_PART;
    return fail(reader, check_frame(reader, previous_stream));
}

static enum http2_event read_fixed_part(struct http2_reader *reader, struct text *input)
{
    size_t len = fixed_part_len(reader);

    if (!gather(reader, input, len))
        return HTTP2_NOTHING;
    reader->left -= len;
    reader->padding = is_padded(reader) ? reader->gathered[0] : 0;
    if (reader->padding > reader->left)
        return fail(reader, "padding is longer than its frame");
    reader->phase = has_content(reader->type) ? HTTP2_CONTENT : HTTP2_IGNORED;

    if (opens_block(reader->type)) {
        reader->is_promise = reader->type == NGHTTP2_PUSH_PROMISE;
        reader->ends_stream = reader->flags & NGHTTP2_FLAG_END_STREAM;
    }
    if (opens_block(reader->type) || reader->type == NGHTTP2_CONTINUATION) {
        reader->block_frames++;
        if (reader->block.len + reader->left - reader->padding > HTTP_MAX_HEAD_BYTES)
            return fail(reader, HTTP_HEAD_TOO_LARGE);
    }
    if (reader->type == NGHTTP2_GOAWAY) {
        reader->stream = read_stream_id(reader->gathered);
        return HTTP2_GOAWAY;
    }
    return reader->type == NGHTTP2_RST_STREAM ? HTTP2_RESET : HTTP2_NOTHING;
}

static bool have_inflater(struct http2_reader *reader)
{
    return reader->inflater ||
           (nghttp2_hd_inflate_new(&reader->inflater) == 0 &&
            nghttp2_hd_inflate_change_table_size(reader->inflater, HTTP2_MAX_TABLE_BYTES) == 0);
}

/* Each round takes input or adds to the draft, and both are bounded. */
static const char *inflate_block(struct http2_reader *reader)
{
    struct text rest = { buf_string(&reader->block), reader->block.len };

    if (!have_inflater(reader))
        return HTTP_NO_MEMORY;
    for (;;) {
        nghttp2_nv field;
        int flags = 0;
        ssize_t len = nghttp2_hd_inflate_hd2(reader->inflater, &field, &flags,
                                             (const uint8_t *)rest.ptr, rest.len, true);
        if (len < 0)
            return BAD_BLOCK;
        rest = text_skip(rest, len);
        if (flags & NGHTTP2_HD_INFLATE_FINAL) {
            nghttp2_hd_inflate_end_headers(reader->inflater);
            return NULL;
        }
        if (!(flags & NGHTTP2_HD_INFLATE_EMIT))
            return BAD_BLOCK;
        const char *fault =
            http_draft_add(&reader->draft, (struct text){ (const char *)field.name, field.namelen },
                           (struct text){ (const char *)field.value, field.valuelen });
        if (fault)
            return fault;
    }
}

static enum http2_event end_block(struct http2_reader *reader)
{
    const char *fault = inflate_block(reader);

    buf_free(&reader->block);
    reader->block_frames = 0;
    if (fault)
        return fail(reader, fault);
    if (!reader->is_promise)
        return HTTP2_HEAD;
    http_draft_clear(&reader->draft);
    return HTTP2_NOTHING;
}

/* Content takes effect before its padding has come, since a server need not wait for that. */
static enum http2_event read_content(struct http2_reader *reader, struct text *input)
{
    bool is_data = reader->type == NGHTTP2_DATA;

    if (reader->left == reader->padding) {
        reader->phase = HTTP2_IGNORED;
        if (is_data)
            return reader->flags & NGHTTP2_FLAG_END_STREAM ? HTTP2_END : HTTP2_NOTHING;
        return reader->flags & NGHTTP2_FLAG_END_HEADERS ? end_block(reader) : HTTP2_NOTHING;
    }

    struct text taken = take(reader, input, reader->left - reader->padding);
    reader->left -= taken.len;
    if (is_data)
        return HTTP2_DATA;
    buf_add_text(&reader->block, taken);
    return fail(reader, reader->block.failed ? HTTP_NO_MEMORY : NULL);
}

static enum http2_event read_ignored(struct http2_reader *reader, struct text *input)
{
    reader->left -= take(reader, input, reader->left).len;
    if (reader->left == 0)
        reader->phase = HTTP2_FRAME_HEADER;
    return HTTP2_NOTHING;
}

enum http2_event http2_reader_step(struct http2_reader *reader, struct text *input)
{
    switch (reader->phase) {
    case HTTP2_CLIENT_PREFACE:
        return read_preface(reader, input);
    case HTTP2_FRAME_HEADER:
        return read_frame_header(reader, input);
    case HTTP2_FIXED_PART:
        return read_fixed_part(reader, input);
    case HTTP2_CONTENT:
        return read_content(reader, input);
    default:
        return read_ignored(reader, input);
    }
}

bool http2_reader_can_step(const struct http2_reader *reader, struct text input)
{
    return input.len || (reader->phase == HTTP2_FIXED_PART && fixed_part_len(reader) == 0) ||
           (reader->phase == HTTP2_CONTENT && reader->left == reader->padding);
}

uint64_t http2_reader_ahead(const struct http2_reader *reader)
{
    bool in_data = reader->phase == HTTP2_CONTENT && reader->type == NGHTTP2_DATA;
    return in_data ? reader->left - reader->padding : 0;
}

void http2_reader_skip(struct http2_reader *reader, uint64_t len)
{
    reader->offset += len;
    reader->left -= len;
}

void http2_reader_release(struct http2_reader *reader)
{
    if (reader->inflater)
        nghttp2_hd_inflate_del(reader->inflater);
    buf_free(&reader->block);
    buf_free(&reader->draft.fields);
    *reader = (struct http2_reader){ 0 };
}

size_t http2_reader_memory(const struct http2_reader *reader)
{
    return http_held(&reader->block) +
           (reader->inflater ? nghttp2_hd_inflate_get_dynamic_table_size(reader->inflater) : 0);
}
