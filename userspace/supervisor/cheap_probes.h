/* The kernel emulates a probed jump or call, but single-steps any other instruction, which costs
 * four times as much in a virtual machine. So a gate and its confirming probes are moved on to
 * jumps and calls, where nothing that matters happens on the way. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Offsets in the file. */
struct cheap_probes {
    uint64_t gate;
    uint64_t confirms[2]; /* one for each way that the gate's branch can go */
};

/* `guards_input` says that memory may hold bytes that the program must not see yet. False if the
 * gate is to stay at `offset`. */
bool cheap_probes_find(int fd, uint64_t offset, bool guards_input, struct cheap_probes *ret);
