/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* All that the probes know about the processor: x86-64. */
#pragma once

#include <asm/unistd_64.h>

#include "kernel.h"

#define TS_COMPAT 2

struct pt_regs {
    unsigned long di, si, dx, r10, r8, r14, ax, bx, cx, orig_ax, ip, sp;
} __attribute__((preserve_access_index));

#define SYSCALL_NUMBER(regs) ((regs)->orig_ax)
#define SYSCALL_RESULT(regs) ((regs)->ax)
#define SYSCALL_ARG1(regs) ((regs)->di)
#define SYSCALL_ARG2(regs) ((regs)->si)
#define SYSCALL_ARG3(regs) ((regs)->dx)
#define SYSCALL_ARG4(regs) ((regs)->r10)
#define SYSCALL_ARG5(regs) ((regs)->r8)
#define INSTRUCTION_POINTER(regs) ((regs)->ip)
#define STACK_POINTER(regs) ((regs)->sp)

/* At a function's entry and return: in C, and in Go, whose ABI is its own. */
#define C_ARG1(regs) ((regs)->di)
#define C_ARG2(regs) ((regs)->si)
#define C_ARG3(regs) ((regs)->dx)
#define C_ARG4(regs) ((regs)->cx)
#define C_RESULT(regs) ((regs)->ax)
#define GO_ARG1(regs) ((regs)->ax)
#define GO_ARG2(regs) ((regs)->bx)
#define GO_ARG3(regs) ((regs)->cx)
#define GO_RESULT(regs) ((regs)->ax)
#define GOROUTINE(regs) ((regs)->r14)
#define GO_SPILLED_ARG(regs, n) (STACK_POINTER(regs) + 8ULL * (n))

/* Syscall numbers mean something else in a 32-bit call. Its brk is our recvfrom, so we do notice
 * such programs. */
static __always_inline bool in_32_bit_syscall(void)
{
    return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

/* 0 if it cannot be read. */
static __always_inline __u64 user_word(__u64 address)
{
    __u64 word = 0;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

/* Where a return instruction would go. */
static __always_inline __u64 return_address(const struct pt_regs *regs)
{
    return user_word(STACK_POINTER(regs));
}
