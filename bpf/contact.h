/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Hands a read over from the tracepoint to the probe that can hold it, and gets that probe placed.
 */
#pragma once

#include "hold.h"

static __always_inline __u32 site_flags(__u64 image, __u64 address)
{
    __u32 *flags = bpf_map_lookup_elem(&sites, &(struct site_key){ image, address });
    return flags ? *flags : 0;
}

/* Asks the supervisor for probes and, if `contact->stopped`, stops the process until they are in
 * place. */
static __always_inline bool make_contact(struct process *process, const struct notice *contact)
{
    if (is_forsaken(charter.attendance, contact->closed))
        return false;
    struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof(*notice), 0);
    if (!notice)
        return false;

    *notice = *contact;
    notice->kind = NOTICE_CONTACT;
    notice->image = process->image;
    notice->pid = current_pid();
    notice->tid = process->leader_gone ? visible_id(bpf_get_current_task_btf()) : notice->pid;
    process->tracked = true;
    if (contact->stopped && !stop_self(contact->closed)) {
        bpf_ringbuf_discard(notice, BPF_RB_FORCE_WAKEUP);
        return false;
    }
    bpf_ringbuf_submit(notice, BPF_RB_FORCE_WAKEUP);
    return true;
}

/* The supervisor may die with the notice in hand. */
static __noinline void remember_contact(struct thread *thread, __u64 caller)
{
    static const struct first_contact blank;
    __u32 key = bpf_get_current_pid_tgid();

    bpf_map_update_elem(&contacts, &key, &blank, BPF_ANY);
    struct first_contact *contact = bpf_map_lookup_elem(&contacts, &key);
    if (!contact)
        return;
    describe_hold(&contact->read, thread);
    contact->image = thread->site.image;
    contact->address = thread->site.address;
    contact->caller = caller;
    WRITE_ONCE(contact->read.ticket, thread->in.event.ticket);
    thread->contacting = true;
}

static __always_inline void forget_contact(struct thread *thread, __u32 key)
{
    if (thread->contacting)
        bpf_map_delete_elem(&contacts, &key);
    thread->contacting = false;
}

/* Leaves the read for the gate probe. False if no probe will be there to take it. */
static __always_inline bool arrange_hold(const struct pt_regs *regs, struct process *process,
                                         struct thread *thread, __u32 stream)
{
    thread->site = (struct site_key){ process->image, INSTRUCTION_POINTER(regs) };
    thread->stack_pointer = STACK_POINTER(regs);
    thread->second_argument = SYSCALL_ARG2(regs);
    thread->fd = SYSCALL_ARG1(regs);
    thread->tid = visible_id(bpf_get_current_task_btf());

    __u32 flags = site_flags(thread->site.image, thread->site.address);
    bool ready = flags & SITE_GATE;
    __u64 caller = !ready || (flags & SITE_RETURNS) ? return_address(regs) : 0;
    if (flags & SITE_RETURNS) {
        flags = site_flags(thread->site.image, caller);
        ready = flags & SITE_CONFIRM;
    }
    if (flags & SITE_UNPROBED) {
        report_uncovered(thread->in.event.pid, stream, UNCOVERED_SITE);
        return false;
    }
    if (!ready && charter.anchored)
        remember_contact(thread, caller);
    struct notice contact = { .address = thread->site.address,
                              .caller = caller,
                              .stopped = true,
                              .closed = (thread->in.event.flags & EVENT_CLOSES) != 0 };
    if (!ready && !make_contact(process, &contact)) {
        forget_contact(thread, bpf_get_current_pid_tgid());
        return false;
    }
    thread->stage = STAGE_NOTED;
    return true;
}

/* The thread's last read never reached a probe: somebody else ended its first contact, or the
 * probe has gone. Forgetting the site makes us check. */
static __always_inline void note_escape(struct thread *thread)
{
    bool parked = thread->stage == STAGE_PARKED;

    thread->stage = STAGE_IDLE;
    forget_contact(thread, bpf_get_current_pid_tgid());
    if (parked && free_slot(thread->in.event.ticket))
        return;
    bpf_map_delete_elem(&sites, &thread->site);
    lose_read(thread->in.event.stream, LOSS_ESCAPED);
}

/* The current thread, ready to capture a read. NULL if there is no room for it. */
static __always_inline struct thread *start_read(const struct user_buffer *buffer, __u32 pid,
                                                 __u32 stream, __u32 flags)
{
    struct thread *thread = find_or_add_thread();

    if (!thread) {
        if (!fail_closed(flags))
            lose_read(stream, LOSS_READ);
        return NULL;
    }
    if (thread->stage != STAGE_IDLE)
        note_escape(thread);
    thread->buffer = *buffer;
    capture_start(&thread->in, buffer, EVENT_READ, pid, stream);
    thread->in.event.flags = flags;
    return thread;
}
