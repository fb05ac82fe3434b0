#include "base/arena.h"

#include <stdalign.h>

#include "base/macro.h"

#define SMALLEST_BLOCK KIB
#define LARGEST_KEPT_BLOCK (64 * KIB)

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t size;
    alignas(max_align_t) char bytes[];
};

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->total = 0;
}

void arena_reset(struct arena *arena)
{
    struct arena_block *kept = arena->blocks;

    if (!kept || kept->size > LARGEST_KEPT_BLOCK) {
        arena_free(arena);
        return;
    }
    arena->blocks = MOVE(kept->next);
    arena_free(arena);
    kept->used = 0;
    *arena = (struct arena){ kept, kept->size };
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    if (__builtin_mul_overflow(count, size, &size) || size > SIZE_MAX / 2)
        return NULL;
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct arena_block *block = arena->blocks;
    if (!block || size > block->size - block->used) {
        size_t usual = MIN(arena->total + SMALLEST_BLOCK, LARGEST_KEPT_BLOCK);
        size_t block_size = MAX(size, usual);
        block = malloc(sizeof(*block) + block_size);
        if (!block)
            return NULL;
        *block = (struct arena_block){ .next = arena->blocks, .size = block_size };
        arena->blocks = block;
        arena->total += block_size;
    }
    block->used += size;
    return memset(block->bytes + block->used - size, 0, size);
}

char *arena_copy(struct arena *arena, struct text text)
{
    char *copy = arena_alloc(arena, text.len + 1, 1);
    if (copy && text.len)
        memcpy(copy, text.ptr, text.len);
    return copy;
}
