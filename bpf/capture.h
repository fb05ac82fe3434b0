/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Copies what a syscall read or wrote into the event ring. */
#pragma once

#include "arch.h"
#include "maps.h"

#define LOOP_LIMIT (1 << 23) /* the most turns that bpf_loop() allows */
#define MAX_VECTOR_LEN 1024

/* What is merely watched leaves the last quarter of the ring to reads that are held. */
#define WATCH_LIMIT (GATE_RING_BYTES / 4 * 3)
#define WAKE_LEVEL (GATE_RING_BYTES / 16)

enum layout {
    LAYOUT_NONE,
    LAYOUT_FLAT,
    LAYOUT_VECTOR,
    LAYOUT_MESSAGE,
};

static __always_inline enum layout read_layout(long number)
{
    switch (number) {
    case __NR_read:
    case __NR_recvfrom:
        return LAYOUT_FLAT;
    case __NR_readv:
    case __NR_preadv2:
        return LAYOUT_VECTOR;
    case __NR_recvmsg:
        return LAYOUT_MESSAGE;
    default:
        return LAYOUT_NONE;
    }
}

static __always_inline enum layout write_layout(long number)
{
    switch (number) {
    case __NR_write:
    case __NR_sendto:
        return LAYOUT_FLAT;
    case __NR_writev:
    case __NR_pwritev2:
        return LAYOUT_VECTOR;
    case __NR_sendmsg:
        return LAYOUT_MESSAGE;
    default:
        return LAYOUT_NONE;
    }
}

static __always_inline bool is_peek(const struct pt_regs *regs)
{
    long number = SYSCALL_NUMBER(regs);
    __u64 third = SYSCALL_ARG3(regs), fourth = SYSCALL_ARG4(regs);

    return (number == __NR_recvfrom && (fourth & MSG_PEEK)) ||
           (number == __NR_recvmsg && (third & MSG_PEEK));
}

/* `address` and `count` are a syscall's second and third arguments. */
static __always_inline struct user_buffer buffer_at(__u64 address, __u64 count, enum layout layout,
                                                    __u32 len)
{
    if (layout == LAYOUT_FLAT)
        return (struct user_buffer){ address, 0, len < count ? len : count };
    if (layout == LAYOUT_MESSAGE) {
        struct user_message message = { 0 };
        bpf_probe_read_user(&message, sizeof(message), (void *)address);
        address = message.iov;
        count = message.iov_len;
    }
    /* An empty vector must not pass for a flat buffer. */
    if (count == 0 || count > MAX_VECTOR_LEN)
        return (struct user_buffer){ 0, 1, len };
    return (struct user_buffer){ address, count, len };
}

static __always_inline struct user_buffer buffer_of(const struct pt_regs *regs, enum layout layout,
                                                    __u32 len)
{
    return buffer_at(SYSCALL_ARG2(regs), SYSCALL_ARG3(regs), layout, len);
}

static __always_inline void cursor_start(struct cursor *cursor, const struct user_buffer *buffer)
{
    cursor->vector = cursor->address = buffer->address;
    cursor->vector_left = buffer->vector_len;
    cursor->segment_left = buffer->vector_len ? 0 : buffer->len;
    cursor->left = buffer->len;
}

/* Moves on to the next iovec, which may be empty. */
static __always_inline bool cursor_next_segment(struct cursor *cursor)
{
    struct user_iovec segment;

    if (!cursor->vector_left ||
        bpf_probe_read_user(&segment, sizeof(segment), (void *)cursor->vector))
        return false;
    cursor->vector += sizeof(segment);
    cursor->vector_left--;
    cursor->address = segment.base;
    cursor->segment_left = segment.len < cursor->left ? segment.len : cursor->left;
    return true;
}

static __always_inline void cursor_advance(struct cursor *cursor, __u64 len)
{
    cursor->address += len;
    cursor->segment_left -= len;
    cursor->left -= len;
}

/* The first two, the first lowest. The second is 0 if there is none. */
static __always_inline __u16 first_bytes(const struct user_buffer *buffer)
{
    struct cursor cursor;
    __u16 bytes = 0;

    cursor_start(&cursor, buffer);
    cursor_next_segment(&cursor);
    if (cursor.segment_left > 1)
        bpf_probe_read_user(&bytes, 2, (void *)cursor.address);
    else
        bpf_probe_read_user(&bytes, 1, (void *)cursor.address);
    return bytes;
}

static __always_inline __u64 wakeup_for(const struct event *event, __u64 ring_used)
{
    struct board *shared = singleton(&board);

    if (ring_used > WAKE_LEVEL)
        return BPF_RB_FORCE_WAKEUP;
    if (event->offset + event->len < event->total_len)
        return BPF_RB_NO_WAKEUP;
    if (!shared)
        return BPF_RB_FORCE_WAKEUP;
    /* A full barrier: either we see that it goes to sleep, or it sees our reservation. */
    bool is_heard = event->flags & EVENT_HELD
                        ? __sync_fetch_and_add(&shared->attention, 0) == ATTENTION_FULL
                        : READ_ONCE(shared->attention) != ATTENTION_ASLEEP;
    return is_heard ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP;
}

/* A reservation's size must be a constant, so records come in a few sizes. That spares a second
 * copy through a scratch buffer, which a sleepable probe could not even keep to itself. */
static __always_inline bool emit_sized(struct capture *capture, __u64 ring_used, __u64 room)
{
    struct event *record = bpf_ringbuf_reserve(&events, sizeof(*record) + room, 0);
    if (!record)
        return false;

    __u64 len = capture->event.len;
    barrier_var(len);
    if (len > room || bpf_probe_read_user(record + 1, len, (void *)capture->cursor.address)) {
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
        return false;
    }
    *record = capture->event;
    bpf_ringbuf_submit(record, wakeup_for(&capture->event, ring_used));
    return true;
}

/* Takes one step through the buffer. False if the ring is full or the memory is not resident. */
static __noinline bool emit_chunk(struct capture *capture)
{
    struct cursor *cursor = &capture->cursor;
    if (!cursor->segment_left)
        return cursor_next_segment(cursor);

    __u64 ring_used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
    if (ring_used > WATCH_LIMIT && !(capture->event.flags & EVENT_HELD))
        return false;

    __u64 len = cursor->segment_left < GATE_CHUNK_BYTES ? cursor->segment_left : GATE_CHUNK_BYTES;
    capture->event.len = len;
    bool emitted = len <= 256    ? emit_sized(capture, ring_used, 256)
                   : len <= 1024 ? emit_sized(capture, ring_used, 1024)
                   : len <= 4096 ? emit_sized(capture, ring_used, 4096)
                                 : emit_sized(capture, ring_used, GATE_CHUNK_BYTES);
    if (emitted) {
        capture->event.offset += len;
        cursor_advance(cursor, len);
    }
    return emitted;
}

static long emit_turn(UNUSED __u32 turn, struct capture **capture)
{
    return !(*capture)->cursor.left || !emit_chunk(*capture);
}

/* For probes that cannot wait. Returns whether all of it went into the ring. */
static __always_inline bool emit_all(struct capture *capture)
{
    struct capture *context = capture;

    bpf_loop(LOOP_LIMIT, emit_turn, &context, 0);
    return !capture->cursor.left;
}

static __always_inline void capture_start(struct capture *capture, const struct user_buffer *buffer,
                                          enum event_kind kind, __u32 pid, __u32 stream)
{
    capture->event = (struct event){
        .ticket = new_ticket(),
        .time_ns = bpf_ktime_get_ns(),
        .stream = stream,
        .pid = pid,
        .total_len = buffer->len,
        .kind = kind,
    };
    cursor_start(&capture->cursor, buffer);
}

static long skip_captured_turn(UNUSED __u32 turn, struct capture **context)
{
    struct capture *capture = *context;
    struct cursor *cursor = &capture->cursor;
    __u64 len = cursor->segment_left < capture->skip ? cursor->segment_left : capture->skip;

    cursor_advance(cursor, len);
    capture->skip -= len;
    return !capture->skip || !cursor_next_segment(cursor);
}

/* Leaves out the first `len` bytes. False if the buffer has no more than that. */
static __noinline bool capture_skip(struct capture *capture, __u64 len)
{
    struct capture *context = capture;

    if (len >= capture->cursor.left)
        return false;
    capture->skip = len;
    capture->event.position += len;
    capture->event.total_len -= len;
    if (len)
        bpf_loop(MAX_VECTOR_LEN + 1, skip_captured_turn, &context, 0);
    return !capture->skip;
}

/* How long a buffer is that was described with no limit. Uses `capture` as scratch. */
static __noinline __u32 measure(struct capture *capture, const struct user_buffer *buffer)
{
    struct capture *context = capture;

    cursor_start(&capture->cursor, buffer);
    capture->skip = buffer->len;
    bpf_loop(MAX_VECTOR_LEN + 1, skip_captured_turn, &context, 0);
    return buffer->len - capture->skip;
}

static __always_inline void lose_read(__u32 stream_id, enum loss loss)
{
    struct stream *stream = find_stream(stream_id);

    if (stream)
        __sync_fetch_and_add(&stream->read_losses, 1);
    count_loss(loss);
}

/* Where the kernel defers the signal to irq_work, the previous one may still be on its way. */
static __always_inline bool signal_self(__u32 signal)
{
    long error = -EBUSY;

    for (int i = 0; i < 64 && error == -EBUSY; i++)
        error = bpf_send_signal_thread(signal);
    return error == 0;
}

/* For bytes that the current process is about to see unjudged. Returns whether it dies first. */
static __noinline bool fail_closed(__u32 flags)
{
    if (!(flags & EVENT_KILLS) || charter.attendance == DISARMED || !signal_self(SIGKILL))
        return false;
    count_loss(LOSS_KILLED);
    return true;
}

static __noinline void report_uncovered(__u32 pid, __u32 stream_id, enum uncovered what)
{
    struct stream *stream = find_stream(stream_id);
    if (!stream || !stream->awake || (stream->uncovered & 1 << what))
        return;

    struct event event = { .kind = EVENT_UNCOVERED,
                           .stream = stream_id,
                           .pid = pid,
                           .flags = what,
                           .position = stream->root_pid };
    if (bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_FORCE_WAKEUP) == 0)
        stream->uncovered |= 1 << what;
}
