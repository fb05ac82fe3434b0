#include "wire/coding_fit.h"

#define ZLIB_CONST
#include <endian.h>
#include <limits.h>
#include <zlib.h>

#include "base/buf.h"

#define GZIP_HEADER TEXT("\x1f\x8b\x08\0\0\0\0\0\0\xff")
#define GZIP_FLAGS_OFFSET 3
#define GZIP_HAS_COMMENT 0x10
#define ZLIB_HEADER TEXT("\x78\x9c")

/* Deflate blocks that hold nothing. A stored one ends on a byte boundary; a fixed one does not. */
#define EMPTY_STORED TEXT("\0\0\0\xff\xff")
#define EMPTY_FIXED_AND_STORED TEXT("\x02\0\0\0\xff\xff")
#define EMPTY_FIXED 2
#define EMPTY_FIXED_BITS 10

#define MAX_EMPTY_FIXED 3 /* four are as long as a stored one */
#define MAX_SPACES_KEPT 4
#define MAX_THOROUGH_LEN (64 * KIB) /* beyond it, compressing is too slow to try much */
#define MEMORY_LEVEL 8

/* `bytes` as bare deflate blocks, after `empty_count` empty ones. False if `room` is too little. */
static bool compress_blocks(struct buf *blocks, struct text bytes, int empty_count, size_t room)
{
    int level = bytes.len <= MAX_THOROUGH_LEN ? Z_BEST_COMPRESSION : Z_DEFAULT_COMPRESSION;
    z_stream zlib = { .next_in = (const Bytef *)bytes.ptr, .avail_in = bytes.len };

    /* zlib reports the end only if it has room to spare. */
    zlib.avail_out = MIN(room + 1, compressBound(bytes.len) + EMPTY_STORED.len);
    zlib.next_out = (Bytef *)buf_extend(blocks, zlib.avail_out);
    if (!zlib.next_out || deflateInit2(&zlib, level, Z_DEFLATED, -MAX_WBITS, MEMORY_LEVEL,
                                       Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    for (int i = 0; i < empty_count; i++)
        deflatePrime(&zlib, EMPTY_FIXED_BITS, EMPTY_FIXED);
    bool finished = deflate(&zlib, Z_FINISH) == Z_STREAM_END;
    buf_truncate(blocks, zlib.total_out);
    deflateEnd(&zlib);
    return finished && blocks->len <= room;
}

static char *put(char *out, struct text bytes)
{
    return mempcpy(out, bytes.ptr, bytes.len);
}

static char *put_empty_blocks(char *out, size_t len)
{
    for (; len % EMPTY_STORED.len; len -= EMPTY_FIXED_AND_STORED.len)
        out = put(out, EMPTY_FIXED_AND_STORED);
    for (; len; len -= EMPTY_STORED.len)
        out = put(out, EMPTY_STORED);
    return out;
}

static bool empty_blocks_can_fill(size_t len)
{
    return len % EMPTY_STORED.len * EMPTY_FIXED_AND_STORED.len <= len;
}

/* The comment takes only what blocks cannot, since Go refuses a long one. */
static void put_gzip(char *out, struct text plain, struct text blocks, size_t gap)
{
    size_t comment_size = gap % EMPTY_STORED.len;
    uint32_t trailer[] = { htole32(crc32_z(0, (const Bytef *)plain.ptr, plain.len)),
                           htole32(plain.len) };
    char *next = put(out, GZIP_HEADER);

    if (comment_size) {
        out[GZIP_FLAGS_OFFSET] = GZIP_HAS_COMMENT;
        memset(next, ' ', comment_size - 1);
        next[comment_size - 1] = '\0';
    }
    next = put_empty_blocks(next + comment_size, gap - comment_size);
    memcpy(put(next, blocks), trailer, sizeof(trailer));
}

static void put_zlib(char *out, struct text plain, struct text blocks, size_t gap)
{
    uint32_t trailer = htobe32(adler32_z(1, (const Bytef *)plain.ptr, plain.len));

    out = put_empty_blocks(put(out, ZLIB_HEADER), gap);
    memcpy(put(out, blocks), &trailer, sizeof(trailer));
}

static bool fit_as_is(enum coding coding, struct text plain, char *out, size_t len)
{
    size_t wrapper_len = coding == CODING_GZIP ? GZIP_HEADER.len + 2 * sizeof(uint32_t)
                                               : ZLIB_HEADER.len + sizeof(uint32_t);

    for (int empty_count = 0; empty_count <= MAX_EMPTY_FIXED; empty_count++) {
        AUTO(buf_free) struct buf blocks = { 0 };
        if (len < wrapper_len || !compress_blocks(&blocks, plain, empty_count, len - wrapper_len))
            return false;
        size_t gap = len - wrapper_len - blocks.len;
        if (coding == CODING_GZIP) {
            put_gzip(out, plain, buf_text(&blocks), gap);
            return true;
        }
        if (empty_blocks_can_fill(gap)) {
            put_zlib(out, plain, buf_text(&blocks), gap);
            return true;
        }
    }
    return false;
}

bool coding_fit(enum coding coding, struct text plain, char *out, size_t len)
{
    if (plain.len == 0 || plain.len > INT_MAX)
        return false;

    size_t front_len = plain.len - 1;
    while (front_len && plain.ptr[front_len - 1] == ' ')
        front_len--;
    size_t max_spaces =
        front_len <= MAX_THOROUGH_LEN ? MIN(plain.len - 1 - front_len, MAX_SPACES_KEPT) : 0;

    for (size_t spaces = 0; spaces <= max_spaces; spaces++) {
        AUTO(buf_free) struct buf shortened = { 0 };
        buf_add(&shortened, plain.ptr, front_len + spaces);
        buf_add_char(&shortened, plain.ptr[plain.len - 1]);
        if (!shortened.failed && fit_as_is(coding, buf_text(&shortened), out, len))
            return true;
    }
    return false;
}
