/* Where one x86-64 instruction can lead. */
#pragma once

#include "base/text.h"

#define INSTRUCTION_MAX_BYTES 15

/* Where a thread can be after one instruction. */
struct successors {
    bool returns; /* wherever the stack says */
    size_t count;
    uint64_t addresses[2];
};

/* -ENOTSUP if that cannot be told from the instruction, or a stop would land too late after it. */
int instruction_successors(struct text code, uint64_t address, struct successors *ret);
