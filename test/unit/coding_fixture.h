/* Heads, compressed data and seeded splits, for the tests of HTTP bodies. */
#pragma once

#define ZLIB_CONST
#include <brotli/encode.h>
#include <zlib.h>
#include <zstd.h>

#include "base/buf.h"
#include "test/unit/unit.h"
#include "wire/coding.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

/* Each line of `types` and `codings` is a field; NULL is none. Valid until the next call. */
static inline const struct http_head *head_with(const char *types, const char *codings)
{
    static struct http_field fields[8];
    static struct http_head head;
    const char *names[] = { "content-type", "content-encoding" };
    const char *values[] = { types, codings };

    head = (struct http_head){ .fields = fields };
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        for (const char *line = values[i]; line;) {
            size_t len = strcspn(line, "\n");
            assert_true(head.field_count < ARRAY_SIZE(fields));
            fields[head.field_count++] = (struct http_field){ text_of(names[i]), { line, len } };
            line = line[len] ? line + len + 1 : NULL;
        }
    }
    return &head;
}

static inline size_t deflate_into(char *out, size_t room, int window_bits, struct text plain)
{
    z_stream zlib = { .next_in = (const Bytef *)plain.ptr,
                      .avail_in = plain.len,
                      .next_out = (Bytef *)out,
                      .avail_out = room };

    assert_int_equal(deflateInit2(&zlib, 1, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    deflateEnd(&zlib);
    return zlib.total_out;
}

static inline void add_compressed(struct buf *out, enum coding coding, struct text plain)
{
    size_t start = out->len, len = plain.len + KIB;
    char *room = buf_extend(out, len);

    if (coding == CODING_BROTLI)
        assert_true(BrotliEncoderCompress(4, 16, BROTLI_MODE_TEXT, plain.len,
                                          (const uint8_t *)plain.ptr, &len, (uint8_t *)room));
    else if (coding == CODING_ZSTD)
        len = ZSTD_compress(room, len, plain.ptr, plain.len, 1);
    else if (coding == CODING_GZIP)
        len = deflate_into(room, len, GZIP_WINDOW_BITS, plain);
    else
        len = deflate_into(room, len, coding == CODING_ZLIB ? MAX_WBITS : -MAX_WBITS, plain);
    buf_truncate(out, start + len);
}

static inline void add_repeated(struct buf *out, char byte, size_t count)
{
    memset(buf_extend(out, count), byte, count);
}

static inline uint32_t next_random(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return *seed >> 8;
}

static inline void mutate(struct buf *bytes, uint32_t *seed)
{
    static const char likely[] = "{}[]\"\\:, \r\n\xff";

    for (uint32_t count = 1 + next_random(seed) % 3; count; count--) {
        uint32_t pick = next_random(seed);
        bytes->ptr[next_random(seed) % bytes->len] =
            (char)(pick & 1 ? (uint8_t)likely[(pick >> 1) % sizeof(likely)] : pick >> 1);
    }
}

/* Split 0 is the whole input; then come every cut in two, byte by byte, and a few at random. */
struct split {
    struct text rest;
    size_t total_len;
    size_t number;
    uint32_t seed;
    char *piece;
};

static inline size_t split_count(struct text input)
{
    return input.len + 5;
}

static inline struct split split_of(struct text input, size_t number)
{
    return (struct split){ input, input.len, number, number, NULL };
}

/* Each piece is an allocation that the next call frees, so that ASan sees any use beyond it. */
static inline bool next_piece(struct split *split, struct text *piece)
{
    size_t len = split->rest.len;

    free(MOVE(split->piece));
    if (len == 0)
        return false;
    if (split->number > split->total_len)
        len = 1 + next_random(&split->seed) % MIN(len, 9);
    else if (split->number == split->total_len)
        len = 1;
    else if (split->number && len == split->total_len)
        len = split->number;
    split->piece = malloc(len);
    assert_non_null(split->piece);
    *piece = (struct text){ memcpy(split->piece, split->rest.ptr, len), len };
    split->rest = text_skip(split->rest, len);
    return true;
}
