#include "sandbox/streams.h"

#include <endian.h>
#include <inttypes.h>

void streams_free(struct streams *streams)
{
    buf_free(&streams->out.head);
    buf_free(&streams->out.tail);
    buf_free(&streams->err.head);
    buf_free(&streams->err.tail);
}

static void keep(struct excerpt *excerpt, size_t limit, struct text bytes)
{
    size_t for_head = MIN(bytes.len, limit / 2 - excerpt->head.len);

    excerpt->total += bytes.len;
    buf_add(&excerpt->head, bytes.ptr, for_head);
    buf_add_text(&excerpt->tail, text_skip(bytes, for_head));
    /* With slack, so that small writes do not each move the whole tail. */
    if (excerpt->tail.len > 2 * limit)
        buf_drop_front(&excerpt->tail, excerpt->tail.len - limit);
}

void streams_feed(struct streams *streams, struct text bytes)
{
    while (bytes.len) {
        size_t len = MIN(bytes.len, streams->left ?: sizeof(streams->header) - streams->header_len);
        if (streams->left) {
            keep(streams->header[0] == STDOUT_FILENO ? &streams->out : &streams->err,
                 streams->limit, (struct text){ bytes.ptr, len });
            streams->left -= len;
        } else {
            memcpy(streams->header + streams->header_len, bytes.ptr, len);
            streams->header_len += len;
        }
        if (streams->header_len == sizeof(streams->header)) {
            uint32_t size;
            memcpy(&size, streams->header + 4, sizeof(size));
            streams->left = be32toh(size);
            streams->header_len = 0;
        }
        bytes = text_skip(bytes, len);
    }
}

bool streams_add_excerpt(struct buf *out, const struct streams *streams,
                         const struct excerpt *excerpt)
{
    struct text tail = buf_text(&excerpt->tail);
    bool is_cut = excerpt->total > streams->limit;

    buf_add_text(out, buf_text(&excerpt->head));
    if (is_cut) {
        buf_printf(out, "\n[%" PRIu64 " bytes left out]\n", excerpt->total - streams->limit);
        tail = text_skip(tail, tail.len - MIN(tail.len, streams->limit - excerpt->head.len));
    }
    buf_add_text(out, tail);
    out->failed |= excerpt->head.failed || excerpt->tail.failed;
    return is_cut;
}
