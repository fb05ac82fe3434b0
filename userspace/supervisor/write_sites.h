/* Finds, in the file of an executable or library, where a thread can be held before it issues
 * write, writev, sendto, sendmsg or pwritev2. The file is a workload's, so every part of it is
 * checked, and it is never run or mapped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WRITE_MAX_SITES 32

/* With the thread about to run the gate: `constant`, plus the register if there is one. */
struct write_value {
    int64_t constant;
    bool has_register;
    uint8_t register_offset; /* in struct pt_regs */
    bool is_int;             /* only the low 32 bits of the sum count */
};

/* A write passes at most one gate, and then that site's confirm, before its `syscall`. */
struct write_site {
    /* Offsets in the file, of instructions that the kernel can probe. Nothing runs between them
     * but, at most, an `endbr64`. Sites whose gates call the same function share a confirm. */
    uint64_t gate, confirm;
    /* If this has a register, other system calls may pass here too. */
    struct write_value number;
    struct write_value arguments[3];
    bool is_go; /* so it is a goroutine that goes from gate to confirm, and not a thread */
};

struct write_sites {
    struct write_site sites[WRITE_MAX_SITES];
    size_t count;
    /* Writes with no place to be held. glibc has a few, for its own fatal errors and backtraces. */
    size_t missed;
};

/* 0, with no sites if the file leaves its writing to a library. -ENOEXEC unless it is a sound
 * x86-64 ELF file, -ENOTSUP for Go before 1.18, -E2BIG if it has too many sites or too much code.
 * The Go runtime's own writes, such as a panic's message, are left out. */
int write_sites_read(int fd, struct write_sites *ret);
