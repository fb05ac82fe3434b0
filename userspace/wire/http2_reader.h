/* Walks the frames of one direction of HTTP/2, and keeps its HPACK table. All zeroes reads a
 * server's frames from offset 0.
 *
 * SETTINGS are not needed. A table changes size only by an update inside a header block, and we
 * admit any up to HTTP2_MAX_TABLE_BYTES. Tables of different sizes agree on every entry that both
 * hold, so a mismatch is an error for one side and never a different field. */
#pragma once

#include "wire/http_draft.h"

#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define HTTP2_MAX_TABLE_BYTES (64 * KIB)
#define HTTP2_MAX_CONTINUATIONS 128
#define HTTP2_FRAME_HEADER_BYTES 9

enum http2_phase {
    HTTP2_FRAME_HEADER,
    HTTP2_CLIENT_PREFACE,
    HTTP2_FIXED_PART, /* what comes before the content: pad length, priority and the like */
    HTTP2_CONTENT,
    HTTP2_IGNORED, /* padding, or a frame of no interest */
};

enum http2_event {
    HTTP2_NOTHING,
    HTTP2_HEAD, /* or trailers, in `draft`, which the caller clears; see `ends_stream` */
    HTTP2_DATA, /* all the input that was taken is body */
    HTTP2_END,
    HTTP2_RESET,
    HTTP2_GOAWAY, /* `stream` is the last that will be served */
    HTTP2_FAULT,  /* see `fault` */
};

struct http2_reader {
    enum http2_phase phase;
    bool reads_client;
    uint64_t offset; /* of the next byte */
    uint64_t start;  /* of the frame, or of the first frame of a header block */

    uint8_t type;
    uint8_t flags;
    uint32_t stream;
    uint32_t left;    /* of the frame */
    uint32_t padding; /* the last of those bytes */
    uint8_t gathered[HTTP2_FRAME_HEADER_BYTES];
    uint8_t gathered_len;

    struct buf block;
    unsigned block_frames; /* 0 unless a header block is open */
    bool is_promise;
    bool ends_stream;
    struct nghttp2_hd_inflater *inflater;
    struct http_draft draft;
    const char *fault;
};

/* Takes one step, and what it needs from `input`. */
enum http2_event http2_reader_step(struct http2_reader *reader, struct text *input);
bool http2_reader_can_step(const struct http2_reader *reader, struct text input);

/* How many of the next bytes are the content of a DATA frame. */
uint64_t http2_reader_ahead(const struct http2_reader *reader);
/* Passes over at most that many. */
void http2_reader_skip(struct http2_reader *reader, uint64_t len);

/* Frees its memory and leaves it all zeroes. */
void http2_reader_release(struct http2_reader *reader);

size_t http2_reader_memory(const struct http2_reader *reader);
