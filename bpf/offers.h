/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Holds a write before it is made, so that the engine can mask it. The kernel may take only a part,
 * and the rest is then offered again; each byte is held once. */
#pragma once

#include "sockets.h"

#define MAX_WRITE_BYTES 0x7ffff000U /* as in the kernel */

static __always_inline bool holds_writes(const struct stream *stream)
{
    return stream && stream->holds_writes && settings.may_hold && !disarmed;
}

/* Returns the current thread, ready to be held, unless there is nothing new after `skip`. */
static __noinline struct thread *start_offer(const struct user_buffer *offered, __u32 stream,
                                             __u64 position, __u64 skip)
{
    struct thread *thread = find_or_add_thread();

    /* A signal handler may write while its thread is held. */
    if (!thread || thread->stage != STAGE_IDLE)
        return NULL;
    thread->buffer = *offered;
    thread->buffer.len = measure(&thread->in, offered);
    thread->fd = -1;
    thread->tid = visible_id(bpf_get_current_task_btf());
    capture_start(&thread->in, &thread->buffer, EVENT_OFFERED, current_pid(), stream);
    thread->in.event.position = position;
    return capture_skip(&thread->in, skip) ? thread : NULL;
}

static __noinline struct thread *start_connection_offer(struct connection *connection,
                                                        const struct user_buffer *offered)
{
    take_advice(connection);
    if (connection->kind == CONNECTION_CIPHER || !connection->carries_mcp ||
        !holds_writes(find_stream(connection->host)))
        return NULL;

    struct thread *thread = start_offer(offered, connection->id, connection->write_position,
                                        captured_of_write(connection));
    if (thread)
        connection->write_from = connection->write_position + thread->buffer.len;
    return thread;
}

/* Threads share stdout, so positions mean nothing there; but only a write that has fallen short is
 * followed by its own rest. */
static __always_inline struct thread *start_stdout_offer(struct stream *stream, __u32 id,
                                                         const struct user_buffer *offered)
{
    struct thread *thread = find_or_add_thread();
    if (!thread || thread->stage != STAGE_IDLE)
        return NULL;

    __u64 len = measure(&thread->in, offered);
    __u64 rest = __sync_lock_test_and_set(&stream->cleared_rest, 0);
    if (rest > len)
        __sync_fetch_and_add(&stream->cleared_rest, rest - len);
    __sync_fetch_and_add(&stream->cleared, len);
    return start_offer(offered, id, 0, rest);
}

static __always_inline bool draw(__u64 *account, __u64 amount)
{
    if (READ_ONCE(*account) < amount)
        return false;
    __sync_fetch_and_add(account, -amount);
    return true;
}

/* As a write to stdout returns. False if it was never held. One that a signal interrupted is made
 * again without passing its probe. */
static __always_inline bool settle_offer(struct stream *stream, __u64 offered, long result)
{
    if (!draw(&stream->cleared, offered) && !draw(&stream->cleared_rest, offered))
        return false;
    __sync_fetch_and_add(&stream->cleared_rest, result > 0 ? offered - result : offered);
    return true;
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
