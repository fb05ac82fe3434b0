/* Bytes that have been judged before the server's read of them: seen by looking ahead, or by the
 * server's own MSG_PEEK. Offset 0 is where the server's next read starts. */
#pragma once

#include "base/buf.h"

struct ahead {
    struct buf seen;
    struct buf wanted; /* what the server must get in their place */
    size_t consumed;
};

static inline size_t ahead_len(const struct ahead *ahead)
{
    return ahead->seen.len - ahead->consumed;
}

/* Returns false, having forgotten everything, if memory ran out. */
bool ahead_add(struct ahead *ahead, struct text bytes);

/* Makes the known bytes cover all of `piece`, the next read, so that more can be added behind it.
 */
bool ahead_cover(struct ahead *ahead, struct text piece);

/* Notes as much of a change as falls within the known bytes. */
void ahead_change(struct ahead *ahead, size_t offset, struct text bytes);

/* Whether `bytes`, no more than are known, are the expected ones. If so, `ret` is what to put in
 * their place, or empty if they may stay. */
bool ahead_match(const struct ahead *ahead, struct text bytes, struct text *ret);

void ahead_consume(struct ahead *ahead, size_t len);
void ahead_free(struct ahead *ahead);
