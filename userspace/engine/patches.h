/* Changes to a connection's bytes, by position. Those to bytes that were only looked ahead at are
 * kept until the server reads them. */
#pragma once

#include "base/buf.h"

struct patches {
    struct buf list; /* of struct patch, in the order made */
    struct buf bytes;
    uint64_t end; /* of the furthest */
};

void patches_replace(struct patches *patches, uint64_t position, struct text bytes);
void patches_fill(struct patches *patches, uint64_t position, size_t len, char byte);

/* Names the changes made from now on, for patches_render(). 0 names all. */
static inline size_t patches_mark(const struct patches *patches)
{
    return patches->list.len;
}

/* `read` lies at `position`. Puts in `out` the part of it that the changes since `mark` touch, with
 * every change made, and returns where in `read` that begins. Sets `out->failed` if any was lost.
 */
size_t patches_render(const struct patches *patches, size_t mark, struct text read,
                      uint64_t position, struct buf *out);

/* The server has everything before `position`. */
void patches_consume(struct patches *patches, uint64_t position);
void patches_free(struct patches *patches);
