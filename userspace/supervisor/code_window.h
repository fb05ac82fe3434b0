/* The instructions around one, for following control backwards in code that has no symbols. */
#pragma once

#include "supervisor/disassembler.h"

#define WINDOW_REACH_BYTES KIB /* each way, unless the function is known to end sooner */
#define WINDOW_MAX_INSTRUCTIONS (2 * WINDOW_REACH_BYTES)

struct window_instruction {
    uint64_t address, target;
    enum flow flow;
    bool is_nop;
    bool may_be_last;   /* a call or system call, which may never return, or padding after one */
    bool falls_through; /* false too for padding that nothing reaches */
};

struct code_window {
    struct disassembler *code;
    struct window_instruction instructions[WINDOW_MAX_INSTRUCTIONS];
    size_t count;
    bool starts_at_entry; /* of the function, which is otherwise not known */
    size_t center;        /* the index of the one that it was read around */
};

/* False if `address` turns out to be in the middle of an instruction. */
bool code_window_read(struct code_window *window, struct disassembler *code, uint64_t address);

/* The first index, from `from` on, that control can pass from straight to `to`; else the count. */
size_t code_window_source(const struct code_window *window, size_t from, size_t to);

enum origin {
    ORIGIN_WANTED = 1 << 0, /* a constant that `is_wanted` */
    ORIGIN_CALLER = 1 << 1, /* a register that the function was given */
    ORIGIN_STACK = 1 << 2,
};

/* Where the value that rax has at the center may come from, as a set of the above. */
unsigned code_window_trace_rax(const struct code_window *window, bool (*is_wanted)(int64_t));
