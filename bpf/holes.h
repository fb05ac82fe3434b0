/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Notices a stream being used in a way that we cannot follow. */
#pragma once

#include "reads.h"
#include "writes.h"

/* Either descriptor may be -1. */
static __always_inline void note_uncovered(int source, int destination, enum uncovered how)
{
    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);

    if (in_scope(process) && is_accepted(inode_of(source))) {
        process = find_or_add_host(pid);
        report_uncovered(pid, process ? process->host : 0, UNCOVERED_SOCKET);
    }
    if (!process)
        return;
    struct stream *input = input_stream(process, source);
    if (input) {
        report_uncovered(pid, process->stream, how);
        fail_closed(closure_flags(input));
    }
    if (output_stream(process, destination))
        report_uncovered(pid, process->stream, UNCOVERED_OUTPUT);
}

/* For a syscall that moved some bytes, and is none of the reads and writes that we capture. */
static __always_inline void note_other_transfer(const struct pt_regs *regs, long number, long len)
{
    int source = -1, destination = -1;

    switch (number) {
    case __NR_splice:
    case __NR_copy_file_range:
        destination = SYSCALL_ARG3(regs);
        source = SYSCALL_ARG1(regs);
        break;
    case __NR_sendfile:
        destination = SYSCALL_ARG1(regs);
        source = SYSCALL_ARG2(regs);
        break;
    case __NR_vmsplice:
        source = destination = SYSCALL_ARG1(regs);
        break;
    case __NR_recvmmsg:
    case __NR_pread64:
    case __NR_preadv:
        source = SYSCALL_ARG1(regs);
        break;
    case __NR_sendmmsg:
        destination = SYSCALL_ARG1(regs);
        break;
    default:
        return;
    }
    if (number == __NR_sendfile || number == __NR_splice)
        skip_socket_write(destination, len);
    note_uncovered(source, destination, UNCOVERED_SYSCALL);
}
