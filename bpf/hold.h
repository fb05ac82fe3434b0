/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Keeps a thread from seeing what it has read, or making a write, until the engine has answered. */
#pragma once

#include "capture.h"
#include "scope.h"

#define PAGE_BYTES 4096
#define SLOT_TRIES 64

static __always_inline __u64 *verdict_word(__u64 ticket)
{
    struct board *shared = singleton(&board);
    return shared ? &shared->verdicts[SLOT_OF(ticket)] : NULL;
}

static __always_inline struct hold *hold_of(__u64 ticket)
{
    struct holds *table = singleton(&holds);
    return table ? &table->slots[SLOT_OF(ticket)] : NULL;
}

static __always_inline bool advance_slot(__u64 ticket, enum slot_state from, enum slot_state to)
{
    __u64 *word = verdict_word(ticket), expected = SLOT_WORD(ticket, from);
    return word && __sync_val_compare_and_swap(word, expected, SLOT_WORD(ticket, to)) == expected;
}

static __always_inline void describe_hold(struct hold *hold, const struct thread *thread)
{
    const struct event *event = &thread->in.event;

    hold->buffer = thread->buffer;
    hold->since_ns = event->time_ns;
    hold->position = event->position;
    hold->pid = event->pid;
    hold->tid = thread->tid;
    hold->stream = event->stream;
    hold->fd = thread->fd;
    hold->is_write = event->kind == EVENT_OFFERED;
    hold->skip = thread->buffer.len - event->total_len;
    hold->flags = event->flags;
    hold->losses = event->losses;
}

static long claim_turn(UNUSED __u32 turn, struct thread **context)
{
    struct thread *thread = *context;
    struct event *event = &thread->in.event;
    struct hold *hold = hold_of(event->ticket);
    __u64 *word = verdict_word(event->ticket);

    if (!hold || !word || __sync_val_compare_and_swap(&hold->ticket, 0, event->ticket) != 0) {
        event->ticket = new_ticket();
        return 0;
    }
    event->flags |= EVENT_HELD;
    describe_hold(hold, thread);
    WRITE_ONCE(*word, SLOT_WORD(event->ticket, SLOT_WAITING));
    __sync_lock_test_and_set(&hold->deadline_ns,
                             event->flags & EVENT_CLOSES ? HOLD_FOREVER : thread->in.deadline_ns);
    return 1;
}

static __always_inline bool claim_slot(struct thread *thread)
{
    struct thread *context = thread;

    bpf_loop(SLOT_TRIES, claim_turn, &context, 0);
    return thread->in.event.flags & EVENT_HELD;
}

/* Returns whether the engine had answered. */
static __always_inline bool free_slot(__u64 ticket)
{
    __u64 *word = verdict_word(ticket);
    struct hold *hold = hold_of(ticket);

    if (!hold || !word)
        return false;
    WRITE_ONCE(hold->deadline_ns, 0);
    bool answered = __sync_lock_test_and_set(word, 0) == SLOT_WORD(ticket, SLOT_ANSWERED);
    WRITE_ONCE(hold->ticket, 0);
    return answered;
}

static __always_inline bool is_dying(void)
{
    return bpf_get_current_task_btf()->pending.signal.sig[0] & 1UL << (SIGKILL - 1);
}

static __always_inline bool wait_is_pointless(__u64 deadline_ns, bool closed)
{
    return is_forsaken(charter.attendance, closed) || is_dying() ||
           bpf_ktime_get_ns() > deadline_ns;
}

/* Faults a page in. Also the only scheduling point open to us: without one, the engine could not
 * run on this CPU under a kernel without preemption. */
static __always_inline void touch(__u64 address)
{
    char byte;
    bpf_copy_from_user_task(&byte, 1, (void *)address, bpf_get_current_task_btf(), 0);
}

static long emit_or_wait_turn(__u32 turn, struct capture **context)
{
    struct capture *capture = *context;
    struct cursor *cursor = &capture->cursor;

    if (!cursor->left || (!cursor->segment_left && !cursor->vector_left))
        return 1;
    if (emit_chunk(capture))
        return 0;
    __u64 offset = (__u64)(turn % (GATE_CHUNK_BYTES / PAGE_BYTES + 1)) * PAGE_BYTES;
    if (!cursor->segment_left)
        touch(cursor->vector + turn % sizeof(struct user_iovec));
    else
        touch(cursor->address +
              (offset < cursor->segment_left ? offset : cursor->segment_left - 1));
    return wait_is_pointless(capture->deadline_ns, false);
}

static long emit_or_wait_round(UNUSED __u32 round, struct capture **context)
{
    return bpf_loop(LOOP_LIMIT, emit_or_wait_turn, context, 0) < LOOP_LIMIT;
}

/* A full ring makes a held read wait its turn. Returns whether all of it went in. */
static __always_inline bool emit_all_or_wait(struct capture *capture)
{
    struct capture *context = capture;

    bpf_loop(LOOP_LIMIT, emit_or_wait_round, &context, 0);
    return !capture->cursor.left;
}

static long wait_turn(UNUSED __u32 turn, struct wait *wait)
{
    __u64 *word = verdict_word(wait->ticket);

    if (!word || SLOT_STATE(READ_ONCE(*word)) == SLOT_ANSWERED ||
        wait_is_pointless(wait->until_ns, wait->flags & EVENT_CLOSES))
        return 1;
    touch(wait->address);
    return 0;
}

static long wait_round(UNUSED __u32 round, struct wait *wait)
{
    return bpf_loop(LOOP_LIMIT, wait_turn, wait, 0) < LOOP_LIMIT;
}

static __always_inline struct wait wait_of(const struct thread *thread)
{
    const struct event *event = &thread->in.event;
    return (struct wait){
        event->ticket, thread->in.deadline_ns, thread->buffer.address, event->stream, event->pid,
        event->flags
    };
}

static __always_inline void wait_for_verdict(struct wait wait)
{
    bpf_loop(LOOP_LIMIT, wait_round, &wait, 0);
}

static __always_inline void note_disturbed_parent(void)
{
    __u32 parent = bpf_get_current_task_btf()->real_parent->tgid;
    __u64 now_ns = bpf_ktime_get_ns();

    bpf_map_update_elem(&disturbed, &parent, &now_ns, BPF_ANY);
}

/* su, sudo and nsenter stop themselves when their child stops, and expect a shell to continue them.
 */
static __always_inline void note_mirrored_stop(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 pending = task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0];
    __u32 key = task->tgid;

    if (!(pending & 1UL << (SIGSTOP - 1)))
        return;
    __u64 *since_ns = bpf_map_lookup_elem(&disturbed, &key);
    if (!since_ns || bpf_ktime_get_ns() - *since_ns > settings.max_hold_ns)
        return;
    note_disturbed_parent();
    __u32 attendance = charter.attendance;
    struct notice notice = { .kind = NOTICE_MIRROR,
                             .pid = current_pid(),
                             .closed = attendance != ATTENDED };
    if (attendance == DISARMED || !notice.pid || !notify(&notice))
        signal_self(SIGCONT);
}

/* The stop lands when the thread next returns to user space. */
static __always_inline bool stop_self(bool closed)
{
    note_disturbed_parent();
    if (!signal_self(SIGSTOP))
        return false;
    /* A full barrier: either we see this flag, or the dying supervisor's SIGCONT follows our stop.
     */
    if (is_forsaken(__sync_fetch_and_add(&charter.attendance, 0), closed))
        signal_self(SIGCONT);
    return true;
}

/* The slot says PARKED only once the stop is queued, so no SIGCONT can come too early. */
static __always_inline void park(const struct wait *wait)
{
    if (!stop_self(wait->flags & EVENT_CLOSES) ||
        advance_slot(wait->ticket, SLOT_PARKING, SLOT_PARKED))
        return;
    /* Only the supervisor knows whether another thread needs the process to stay stopped. */
    if (!notify(&(struct notice){ .kind = NOTICE_RESUME, .pid = wait->pid }))
        signal_self(SIGCONT);
}

/* A parked hold may wait for ever, but not one that keeps a CPU busy. */
static __always_inline void limit_closed_spin(struct wait *wait)
{
    struct hold *hold = hold_of(wait->ticket);

    wait->until_ns = bpf_ktime_get_ns() + settings.max_hold_ns + GATE_SPIN_GRACE_NS;
    if (hold)
        WRITE_ONCE(hold->deadline_ns, wait->until_ns);
}

/* Waits for as long as it takes. */
static __always_inline void end_hold(struct wait *wait)
{
    if (wait->flags & EVENT_CLOSES)
        limit_closed_spin(wait);
    bpf_loop(LOOP_LIMIT, wait_round, wait, 0);
    if (!free_slot(wait->ticket) && charter.attendance != DISARMED && !is_dying() &&
        !fail_closed(wait->flags))
        lose_read(wait->stream, LOSS_EXPIRED);
}

static __always_inline void note_sent(__u64 ticket)
{
    struct board *shared = singleton(&board);

    if (shared)
        WRITE_ONCE(shared->sent[SLOT_OF(ticket)], ticket);
}

/* Sends the bytes to the engine. If that makes a hold, follow with park() or end_hold(). */
static __always_inline bool begin_hold(struct thread *thread)
{
    struct capture *capture = &thread->in;

    thread->stage = STAGE_IDLE;
    capture->deadline_ns = bpf_ktime_get_ns() + settings.max_hold_ns;
    if (!claim_slot(thread)) {
        if (fail_closed(capture->event.flags))
            return false;
        count_loss(LOSS_UNHELD);
        if (!emit_all(capture))
            lose_read(capture->event.stream, LOSS_READ);
        return false;
    }
    /* A closed hold that the ring had no room for is fetched from the server's memory. */
    if (emit_all_or_wait(capture) || (capture->event.flags & EVENT_CLOSES)) {
        note_sent(capture->event.ticket);
        return true;
    }
    free_slot(capture->event.ticket);
    lose_read(capture->event.stream, LOSS_READ);
    return false;
}

/* Spins for a moment. True if the verdict is still out, and the slot now expects park(). */
static __always_inline bool outlasts_spin(struct wait wait)
{
    struct board *shared = singleton(&board);

    wait.until_ns = bpf_ktime_get_ns() + settings.spin_ns;
    if (shared && !READ_ONCE(shared->crowded))
        wait_for_verdict(wait);
    return !is_forsaken(charter.attendance, wait.flags & EVENT_CLOSES) &&
           advance_slot(wait.ticket, SLOT_WAITING, SLOT_PARKING);
}

/* `may_park` says that the confirming probe is in place. */
static __always_inline void hold_thread(struct thread *thread, bool may_park)
{
    if (!begin_hold(thread))
        return;
    struct wait wait = wait_of(thread);
    if (may_park && outlasts_spin(wait)) {
        thread->stage = STAGE_PARKED;
        park(&wait);
    } else {
        end_hold(&wait);
    }
}
