/* Follows every path through a compiled C function, its cold parts and its tail calls. */
#pragma once

#include "supervisor/disassembler.h"

#define WALK_MAX_INSTRUCTIONS 1024

/* The addresses of all that it reached, in no order. */
struct function_walk {
    uint64_t addresses[WALK_MAX_INSTRUCTIONS];
    size_t count;
};

/* False if some path cannot be followed, or there are too many instructions. */
bool function_walk(struct disassembler *code, struct address_range function,
                   struct function_walk *ret);

bool function_walk_reached(const struct function_walk *walk, uint64_t address);
