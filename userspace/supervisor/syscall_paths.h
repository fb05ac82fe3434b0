/* Follows control from an instruction to the system calls that come next, and tells their number
 * and first arguments in terms of the registers at that instruction. */
#pragma once

#include "supervisor/machine_state.h"

#define PATHS_MAX_STEPS 256
#define PATHS_MAX_SYSCALLS 8
#define SYSCALL_VALUES 4 /* the number, and three arguments */

enum call_handling {
    CALLS_SKIPPED,
    CALLS_ENTERED
};

struct syscall_paths {
    struct machine_value values[SYSCALL_VALUES];
    uint64_t syscalls[PATHS_MAX_SYSCALLS];
    size_t syscall_count;
    uint64_t steps[PATHS_MAX_STEPS]; /* every instruction on the way, some more than once */
    size_t step_count;
    bool strays; /* some path ended without a system call */
};

/* False unless there is a system call, and all have the same known values. */
bool syscall_paths_follow(struct disassembler *code, uint64_t start, enum call_handling calls,
                          struct syscall_paths *ret);

bool syscall_paths_pass(const struct syscall_paths *paths, uint64_t address);
