/* A command's stdout and stderr, out of the frames in which an engine interleaves them. It does no
 * I/O, and any split of the input gives the same result. */
#pragma once

#include "base/buf.h"

/* Beyond its limit it keeps the start and the end, which is where a build says what went wrong. */
struct excerpt {
    struct buf head, tail;
    uint64_t total;
};

/* Start with zeroes and a limit. */
struct streams {
    size_t limit; /* for each of the two */
    struct excerpt out, err;
    uint8_t header[8]; /* the stream's number, three zeroes, and a big-endian length */
    size_t header_len;
    size_t left; /* of the frame's payload */
};

void streams_free(struct streams *streams);
void streams_feed(struct streams *streams, struct text bytes);

/* Adds what was kept, with a line in place of what was not. Returns whether any was left out. */
bool streams_add_excerpt(struct buf *out, const struct streams *streams,
                         const struct excerpt *excerpt);
