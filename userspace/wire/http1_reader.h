/* Splits one direction of HTTP/1 into heads and bodies. All zeroes reads responses from offset 0.
 */
#pragma once

#include "wire/http_draft.h"

enum http1_phase {
    HTTP1_BETWEEN,
    HTTP1_START_LINE,
    HTTP1_FIELDS,
    HTTP1_SIZED_BODY,
    HTTP1_ENDLESS_BODY,
    HTTP1_CHUNK_SIZE,
    HTTP1_CHUNK_DATA,
    HTTP1_CHUNK_CR,
    HTTP1_CHUNK_LF,
    HTTP1_TRAILERS,
    HTTP1_ENDING,
};

enum http1_event {
    HTTP1_NOTHING,
    HTTP1_HEAD, /* in `draft`; call http1_reader_expect() before reading on */
    HTTP1_DATA, /* all the input that was taken is body */
    HTTP1_END,
    HTTP1_FAULT, /* see `fault` */
};

struct http1_reader {
    enum http1_phase phase;
    enum http_version version;
    bool reads_requests;
    uint64_t offset; /* of the next byte */
    uint64_t start;  /* of the message */
    uint64_t ahead;  /* bytes that are sure to be body; UINT64_MAX if it has no end */
    size_t room;     /* left for the head, the chunk's first line or the trailers */
    struct buf line; /* only while a line is split */
    struct http_draft draft;
    const char *fault;
};

/* Takes one step, and what it needs from `input`. */
enum http1_event http1_reader_step(struct http1_reader *reader, struct text *input);

static inline bool http1_reader_can_step(const struct http1_reader *reader, struct text input)
{
    return input.len || reader->phase == HTTP1_ENDING;
}

/* Says what follows a head: HTTP1_SIZED_BODY of `len` bytes, HTTP1_ENDLESS_BODY, HTTP1_CHUNK_SIZE,
 * or HTTP1_BETWEEN after an interim response. */
void http1_reader_expect(struct http1_reader *reader, enum http1_phase phase, uint64_t len);

/* Passes over `len` bytes, which are at most `ahead`. */
void http1_reader_skip(struct http1_reader *reader, uint64_t len);

/* Frees its memory and puts it between messages. */
void http1_reader_reset(struct http1_reader *reader);

size_t http1_reader_memory(const struct http1_reader *reader);
