#include "engine/ahead.h"

bool ahead_add(struct ahead *ahead, struct text bytes)
{
    /* A server that always peeks beyond what it reads never lets the buffers run empty. */
    if (ahead->consumed > ahead_len(ahead)) {
        buf_drop_front(&ahead->seen, ahead->consumed);
        buf_drop_front(&ahead->wanted, ahead->consumed);
        ahead->consumed = 0;
    }
    buf_add_text(&ahead->seen, bytes);
    buf_add_text(&ahead->wanted, bytes);
    if (!ahead->seen.failed && !ahead->wanted.failed)
        return true;
    ahead_free(ahead);
    return false;
}

bool ahead_cover(struct ahead *ahead, struct text piece)
{
    return ahead_len(ahead) >= piece.len || ahead_add(ahead, text_skip(piece, ahead_len(ahead)));
}

void ahead_change(struct ahead *ahead, size_t offset, struct text bytes)
{
    if (offset < ahead_len(ahead) && bytes.len)
        memmove(ahead->wanted.ptr + ahead->consumed + offset, bytes.ptr,
                MIN(bytes.len, ahead_len(ahead) - offset));
}

bool ahead_match(const struct ahead *ahead, struct text bytes, struct text *ret)
{
    struct text seen = { ahead->seen.ptr + ahead->consumed, bytes.len };
    struct text wanted = { ahead->wanted.ptr + ahead->consumed, bytes.len };

    if (!text_equal(seen, bytes))
        return false;
    *ret = text_equal(wanted, bytes) ? (struct text){ 0 } : wanted;
    return true;
}

void ahead_consume(struct ahead *ahead, size_t len)
{
    if (len < ahead_len(ahead))
        ahead->consumed += len;
    else if (ahead->seen.ptr)
        ahead_free(ahead);
}

void ahead_free(struct ahead *ahead)
{
    buf_free(&ahead->seen);
    buf_free(&ahead->wanted);
    ahead->consumed = 0;
}
