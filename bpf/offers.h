/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Holds a write before it is made, so that the engine can mask it. The kernel may take only a part.
 * If the rest is offered from where it lies it is masked already, and is not held again; but a
 * server may offer a fresh copy, and then the engine repeats its changes. */
#pragma once

#include "sockets.h"

#define MAX_WRITE_BYTES 0x7ffff000U /* as in the kernel */

static __always_inline bool holds_writes(const struct stream *stream)
{
    return stream && stream->holds_writes && takes_reads() && may_be_held(stream);
}

/* Where the byte at `offset` lies. Uses `capture` as scratch. */
static __noinline __u64 address_in(struct capture *capture, const struct user_buffer *buffer,
                                   __u64 offset)
{
    struct capture *context = capture;

    cursor_start(&capture->cursor, buffer);
    capture->skip = offset + 1;
    bpf_loop(MAX_VECTOR_LEN + 1, skip_captured_turn, &context, 0);
    return capture->cursor.address - 1;
}

/* More may have been queued behind a vector's rest. */
static __always_inline bool continues(const struct write_rest *rest, struct capture *scratch,
                                      const struct user_buffer *offered)
{
    return rest->len &&
           (offered->vector_len ? offered->len >= rest->len : offered->len == rest->len) &&
           address_in(scratch, offered, 0) == rest->address;
}

static __always_inline bool ends_line(struct capture *scratch, const struct user_buffer *buffer,
                                      __u64 len)
{
    char last = 0;

    bpf_probe_read_user(&last, 1, (void *)address_in(scratch, buffer, len - 1));
    return last == '\n';
}

/* As a write that was held returns. The start of a buffer is never remembered, since the next
 * allocation may well have that address. */
static __noinline void note_rest(struct write_rest *rest, struct capture *scratch,
                                 const struct user_buffer *offered, long written)
{
    if (written <= 0)
        return;
    rest->len = 0;
    if (written >= offered->len)
        return;
    rest->address = address_in(scratch, offered, written);
    rest->len = offered->len - written;
}

/* The current thread, with the write measured. NULL if it cannot be held: a signal handler may
 * write while its thread is. */
static __noinline struct thread *begin_offer(const struct user_buffer *offered, __u32 stream)
{
    struct thread *thread = find_or_add_thread();

    if (!thread || thread->stage != STAGE_IDLE)
        return NULL;
    thread->buffer = *offered;
    thread->buffer.len = measure(&thread->in, offered);
    thread->fd = -1;
    thread->tid = visible_id(bpf_get_current_task_btf());
    capture_start(&thread->in, &thread->buffer, EVENT_OFFERED, current_pid(), stream);
    return thread;
}

static __noinline struct thread *start_connection_offer(struct connection *connection,
                                                        const struct user_buffer *offered)
{
    const struct stream *host = find_stream(connection->host);

    take_advice(connection);
    if (connection->kind == CONNECTION_CIPHER || !connection->carries_mcp || !holds_writes(host))
        return NULL;
    struct thread *thread = begin_offer(offered, connection->id);
    if (!thread)
        return NULL;

    __u64 skip = lead_over_write(connection, connection->write_from);
    __u64 end = connection->write_position + thread->buffer.len;
    if (continues(&connection->rest, &thread->out, &thread->buffer) && connection->rest.len > skip)
        skip = connection->rest.len;
    thread->in.event.position = connection->write_position;
    thread->in.event.flags = closure_flags(host);
    if (!capture_skip(&thread->in, skip))
        return NULL;
    if (end > connection->captured)
        connection->captured = end;
    connection->owes_receipt |= thread->buffer.len > GATE_CHUNK_BYTES;
    return thread;
}

/* Before the connection's position moves on. */
static __noinline void end_connection_offer(struct connection *connection,
                                            const struct user_buffer *offered, long written)
{
    struct thread *thread = connection->owes_receipt ? find_thread() : NULL;
    if (!thread) {
        connection->rest.len = 0;
        return;
    }
    struct user_buffer measured = *offered;
    measured.len = measure(&thread->out, offered);
    note_rest(&connection->rest, &thread->out, &measured, written);
}

static __always_inline struct thread *start_stdout_offer(struct stream *stream, __u32 id,
                                                         const struct user_buffer *offered)
{
    struct thread *thread = begin_offer(offered, id);
    if (!thread)
        return NULL;

    __sync_fetch_and_add(&stream->cleared, thread->buffer.len);
    thread->in.event.position = stream->written;
    bool goes_on = continues(&stream->rest, &thread->out, &thread->buffer);
    bool mid_line =
        goes_on ? !ends_line(&thread->out, &thread->buffer, stream->rest.len) : stream->mid_line;
    thread->in.event.flags = closure_flags(stream) | (mid_line ? EVENT_MID_LINE : 0);
    return capture_skip(&thread->in, goes_on ? stream->rest.len : 0) ? thread : NULL;
}

/* As a write to stdout returns. False if it was never held. */
static __always_inline bool end_stdout_offer(struct stream *stream, struct capture *scratch,
                                             struct user_buffer offered, long result)
{
    offered.len = measure(scratch, &offered);
    bool was_held = READ_ONCE(stream->cleared) >= offered.len;

    /* One that is restarted does not pass its probe again. */
    if (was_held && result != -ERESTARTSYS)
        __sync_fetch_and_add(&stream->cleared, -(__u64)offered.len);
    if (was_held)
        note_rest(&stream->rest, scratch, &offered, result);
    return was_held;
}

static __always_inline __u64 operand_value(const struct pt_regs *regs,
                                           const struct write_operand *operand)
{
    __u64 value = 0;

    if (operand->has_register)
        bpf_probe_read_kernel(&value, sizeof(value),
                              (const void *)regs + (__u8)operand->register_offset);
    value += operand->constant;
    return operand->is_int ? (__u32)value : value;
}

/* Some instructions ahead of a syscall that may be a write. Returns the thread if it is to be held.
 */
static __always_inline struct thread *start_syscall_offer(const struct pt_regs *regs, __u64 cookie)
{
    const struct write_shape *shape = bpf_map_lookup_elem(&write_shapes, &cookie);
    enum layout layout = shape ? write_layout((int)operand_value(regs, shape->operands)) : 0;
    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    if (!shape || layout == LAYOUT_NONE || !process || process->outside)
        return NULL;

    struct inode *inode = inode_of(operand_value(regs, &shape->operands[1]));
    struct user_buffer offered =
        buffer_at(operand_value(regs, &shape->operands[2]),
                  operand_value(regs, &shape->operands[3]), layout, MAX_WRITE_BYTES);
    struct stream *stream = find_stream(process->stream);
    if (stream && is_file(inode, &stream->out))
        return holds_writes(stream) ? start_stdout_offer(stream, process->stream, &offered) : NULL;
    struct connection *connection = find_connection(socket_key(inode));
    return connection ? start_connection_offer(connection, &offered) : NULL;
}
