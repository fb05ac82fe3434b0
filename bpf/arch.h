/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* All that the probes know about the processor: x86-64. */
#pragma once

#include <asm/unistd_64.h>

#include "kernel.h"

#define TS_COMPAT 2

struct pt_regs {
    unsigned long di, si, dx, r10, ax, orig_ax, ip, sp;
} __attribute__((preserve_access_index));

#define SYSCALL_NUMBER(regs) ((regs)->orig_ax)
#define SYSCALL_RESULT(regs) ((regs)->ax)
#define SYSCALL_ARG1(regs) ((regs)->di)
#define SYSCALL_ARG2(regs) ((regs)->si)
#define SYSCALL_ARG3(regs) ((regs)->dx)
#define SYSCALL_ARG4(regs) ((regs)->r10)
#define INSTRUCTION_POINTER(regs) ((regs)->ip)
#define STACK_POINTER(regs) ((regs)->sp)

/* Syscall numbers mean something else in a 32-bit call. Its brk is our recvfrom, so we do notice
 * such programs. */
static __always_inline bool in_32_bit_syscall(void)
{
    return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

/* Where a return instruction would go. */
static __always_inline __u64 return_address(const struct pt_regs *regs)
{
    __u64 address = 0;

    bpf_probe_read_user(&address, sizeof(address), (void *)STACK_POINTER(regs));
    return address;
}
