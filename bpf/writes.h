/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Follows a server's output: to learn its contracts, and to know when it is between two lines,
 * which is when the supervisor may slip in the answer to a refused call. */
#pragma once

#include "effects.h"
#include "offers.h"

/* The supervisor's write does not block, so this is reached only if it is preempted. */
#define REPLY_PATIENCE_NS 500000

static __always_inline struct stream *output_stream(const struct process *process, __u32 fd)
{
    struct stream *stream = find_stream(process->stream);

    if (!stream || !in_scope(process) || in_32_bit_syscall())
        return NULL;
    return is_file(inode_of(fd), &stream->out) ? stream : NULL;
}

static __always_inline bool is_reply_write(void)
{
    /* Only the supervisor's first thread writes replies. */
    return (__u32)bpf_get_current_pid_tgid() == supervisor_tgid && reply.stream;
}

static __always_inline void begin_reply(void)
{
    struct stream *stream = find_stream(reply.stream);

    if (!stream || __sync_val_compare_and_swap(&stream->writers, 0, STREAM_REPLYING) != 0)
        return;
    reply.locked = true;
    if (!READ_ONCE(stream->mid_line))
        reply.iov_len = reply.wanted_len;
}

static __always_inline void end_reply(void)
{
    struct stream *stream = find_stream(reply.stream);

    if (stream && reply.locked)
        __sync_fetch_and_add(&stream->writers, -STREAM_REPLYING);
    reply.locked = false;
}

struct reply_wait {
    struct stream *stream;
    __u64 until_ns;
};

static long reply_wait_turn(UNUSED __u32 turn, struct reply_wait *wait)
{
    return !(READ_ONCE(wait->stream->writers) & STREAM_REPLYING) ||
           bpf_ktime_get_ns() > wait->until_ns;
}

static __always_inline void note_relaying(const struct process *process, __u32 pid, __u32 fd)
{
    struct stream *stream = find_stream(process->stream);

    if (stream && !stream->relays && stream->reader_pid == pid && fd != STDERR_FILENO &&
        is_pipe_or_socket(inode_of(fd)))
        stream->relays = true;
}

static __always_inline void begin_write(const struct pt_regs *regs, enum layout layout)
{
    __u32 pid = current_pid();
    struct process *process = find_process(pid);
    if (!process)
        return;
    struct stream *stream = output_stream(process, SYSCALL_ARG1(regs));
    if (!stream) {
        note_relaying(process, pid, SYSCALL_ARG1(regs));
        begin_socket_write(process, regs, layout);
        return;
    }

    if (!stream->settled && !stream->answered) {
        struct user_buffer offered = buffer_of(regs, layout, ~0U);
        sniff_write(stream, &offered);
    }
    struct thread *thread = stream->awake ? find_or_add_thread() : NULL;
    if (!thread || thread->writing_stream)
        return;
    thread->writing_stream = process->stream;
    if (__sync_fetch_and_add(&stream->writers, 1) & STREAM_REPLYING) {
        struct reply_wait wait = { stream, bpf_ktime_get_ns() + REPLY_PATIENCE_NS };
        bpf_loop(LOOP_LIMIT, reply_wait_turn, &wait, 0);
    }
}

static long skip_turn(UNUSED __u32 turn, struct capture **capture)
{
    struct cursor *cursor = &(*capture)->cursor;

    cursor_advance(cursor, cursor->segment_left);
    return !cursor->left || !cursor_next_segment(cursor);
}

/* At exit we know how much was taken, so each byte is copied once however often it is offered. */
static __always_inline void capture_write(struct stream *stream, struct capture *capture)
{
    struct capture *context = capture;
    char last = '\n';

    capture->event.losses = stream->write_losses;
    if (!emit_all(capture)) {
        __sync_fetch_and_add(&stream->write_losses, 1);
        count_loss(LOSS_WRITE);
        bpf_loop(MAX_VECTOR_LEN + 1, skip_turn, &context, 0);
    }
    bpf_probe_read_user(&last, 1, (void *)(capture->cursor.address - 1));
    /* A CR after the line's end does not begin another. */
    if (last == '\r' && capture->event.total_len == 1)
        return;
    if (last == '\r')
        bpf_probe_read_user(&last, 1, (void *)(capture->cursor.address - 2));
    WRITE_ONCE(stream->mid_line, last != '\n');
}

static __always_inline void end_counted_write(struct thread *thread)
{
    struct stream *stream = find_stream(thread->writing_stream);

    thread->writing_stream = 0;
    if (stream)
        __sync_fetch_and_add(&stream->writers, -1);
}

static __always_inline void end_socket_write(const struct process *process,
                                             const struct pt_regs *regs, enum layout layout,
                                             __u32 len)
{
    struct connection *connection = written_socket(process, SYSCALL_ARG1(regs));
    if (!connection || connection->kind != CONNECTION_PLAIN)
        return;

    struct user_buffer taken = buffer_of(regs, layout, len);
    struct user_buffer offered = buffer_of(regs, layout, MAX_WRITE_BYTES);
    end_connection_offer(connection, &offered, len);
    end_connection_write(connection, &taken);
}

static __always_inline void end_write(const struct pt_regs *regs, enum layout layout, long len)
{
    __u32 pid = current_pid(), fd = SYSCALL_ARG1(regs);
    struct process *process = find_process(pid);
    if (process && process->domain)
        note_addressed(regs, len);
    if (process && len > 0)
        end_socket_write(process, regs, layout, len);
    if (!process || !process->stream)
        return;

    struct stream *stream = output_stream(process, fd);
    bool wanted = stream && stream->awake;
    struct thread *thread = wanted ? find_or_add_thread() : find_thread();
    if (!thread)
        return;

    bool unoffered =
        stream && holds_writes(stream) &&
        !end_stdout_offer(stream, &thread->out, buffer_of(regs, layout, MAX_WRITE_BYTES), len);
    if (stream && wanted && len > 0) {
        struct user_buffer buffer = buffer_of(regs, layout, len);
        stream->writer_pid = pid;
        stream->writer_fd = fd;
        capture_start(&thread->out, &buffer, EVENT_WROTE, pid, process->stream);
        thread->out.event.position = __sync_fetch_and_add(&stream->written, len);
        thread->out.event.flags = unoffered ? EVENT_UNOFFERED : 0;
        capture_write(stream, &thread->out);
    }
    end_counted_write(thread);
}
