#include "otlp/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

bool gzip_add(struct buf *out, struct text input)
{
    z_stream stream = { .next_in = (const Bytef *)input.ptr, .avail_in = input.len };
    size_t start = out->len;

    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    stream.avail_out = deflateBound(&stream, input.len);
    stream.next_out = (Bytef *)buf_extend(out, stream.avail_out);
    bool whole = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    buf_truncate(out, start + stream.total_out);
    deflateEnd(&stream);
    return whole;
}

bool gzip_add_expanded(struct buf *out, struct text input, size_t limit)
{
    z_stream stream = { .next_in = (const Bytef *)input.ptr, .avail_in = input.len };
    size_t start = out->len;

    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return false;
    stream.avail_out = limit;
    stream.next_out = (Bytef *)buf_extend(out, limit);
    bool whole = stream.next_out && inflate(&stream, Z_FINISH) == Z_STREAM_END;
    buf_truncate(out, start + stream.total_out);
    inflateEnd(&stream);
    return whole;
}
