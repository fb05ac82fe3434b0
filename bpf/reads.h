/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* What happens as a read returns, while the thread is still in the kernel. */
#pragma once

#include "effects.h"
#include "sockets.h"

/* The stream of which `fd` is the input, if the current process is in scope and has one. */
static __always_inline struct stream *input_stream(const struct process *process, __u32 fd)
{
    struct stream *stream = process ? find_stream(process->stream) : NULL;
    return stream && in_scope(process) && is_file(inode_of(fd), &stream->in) ? stream : NULL;
}

/* Returns the thread if the read is to be captured. */
static __always_inline struct thread *start_stdin_read(struct process *process,
                                                       struct stream *stream,
                                                       const struct user_buffer *buffer, __u32 pid)
{
    stream->reader_pid = pid;
    if (!stream->settled)
        sniff_read(process, stream, buffer);

    struct thread *thread =
        stream->awake ? start_read(buffer, pid, process->stream, closure_flags(stream)) : NULL;
    if (thread) {
        thread->in.event.position = process->image;
        thread->in.event.losses = stream->read_losses;
        thread->in.event.flags |= (__u32)READ_ONCE(stream->writers) ? EVENT_OVERTAKING : 0;
    }
    return thread;
}

static __always_inline void note_read(const struct pt_regs *regs, enum layout layout, __u32 len)
{
    __u32 pid = current_pid(), fd = SYSCALL_ARG1(regs);
    struct process *process = find_process(pid);
    bool outside = !in_scope(process);

    if (process)
        process->outside = outside;
    if (outside || !takes_reads())
        return;
    if (in_32_bit_syscall()) {
        report_uncovered(pid, process ? process->stream : 0, UNCOVERED_32_BIT);
        return;
    }
    struct inode *inode = inode_of(fd);
    struct stream *stream = process ? find_stream(process->stream) : NULL;
    if (!stream || !is_file(inode, &stream->in)) {
        discover(pid, inode);
        process = bpf_map_lookup_elem(&processes, &pid);
        stream = process ? find_stream(process->stream) : NULL;
    }

    struct user_buffer buffer = buffer_of(regs, layout, len);
    struct thread *thread = NULL;
    bool held = false;
    __u32 planner = 0;
    if (process && stream && is_file(inode, &stream->in)) {
        thread = start_stdin_read(process, stream, &buffer, pid);
        held = is_held(stream);
        planner = process->stream;
    } else if (is_socket(inode)) {
        enum treatment treatment = start_socket_read(fd, &buffer, is_peek(regs));
        process = bpf_map_lookup_elem(&processes, &pid);
        thread = treatment == TREAT_PASS ? NULL : find_thread();
        held = treatment == TREAT_HOLD;
        planner = process ? process->host : 0;
    }
    if (!thread || !process)
        return;

    note_request(process, planner);
    thread->in.event.flags |= is_peek(regs) ? EVENT_PEEKED : 0;
    if (held) {
        if (arrange_hold(regs, process, thread, planner) || fail_closed(thread->in.event.flags))
            return;
        count_loss(LOSS_UNHELD);
    }
    if (!emit_all(&thread->in))
        lose_read(thread->in.event.stream, LOSS_READ);
}
