/* Many small allocations that are freed together; all zeroes is an empty arena. */
#pragma once

#include "base/text.h"

struct arena {
    struct arena_block *blocks;
    size_t total; /* bytes taken from the heap, for callers that cap it */
};

void arena_free(struct arena *arena);

/* Frees every allocation but keeps a block, so that steady use never reaches the heap. */
void arena_reset(struct arena *arena);

/* Zeroed, aligned memory for `count` objects. NULL on failure. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);

/* A NUL-terminated copy. NULL on failure. */
char *arena_copy(struct arena *arena, struct text text);
