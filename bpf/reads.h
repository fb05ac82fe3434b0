/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* What happens as a read returns, while the thread is still in the kernel. */
#pragma once

#include "hold.h"
#include "sniff.h"

/* The stream of which `fd` is the input, if the current process is in scope and has one. */
static __always_inline struct stream *input_stream(const struct process *process, __u32 fd)
{
    struct stream *stream = process ? find_stream(process->stream) : NULL;
    return stream && in_scope(process) && is_file(inode_of(fd), &stream->in) ? stream : NULL;
}

static __always_inline __u32 site_flags(__u64 image, __u64 address)
{
    __u32 *flags = bpf_map_lookup_elem(&sites, &(struct site_key){ image, address });
    return flags ? *flags : 0;
}

/* Stops the process until the supervisor has put probes where this read returns to. */
static __always_inline bool make_first_contact(struct process *process, struct thread *thread,
                                               __u64 caller)
{
    struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof(*notice), 0);
    if (!notice)
        return false;

    *notice = (struct notice){
        .kind = NOTICE_CONTACT,
        .image = thread->site.image,
        .address = thread->site.address,
        .caller = caller,
        .pid = thread->in.event.pid,
        .tid = process->leader_gone ? thread->tid : thread->in.event.pid,
    };
    process->tracked = true;
    if (!stop_self()) {
        bpf_ringbuf_discard(notice, BPF_RB_FORCE_WAKEUP);
        return false;
    }
    bpf_ringbuf_submit(notice, BPF_RB_FORCE_WAKEUP);
    return true;
}

/* Leaves the read for the gate probe. False if no probe will be there to take it. */
static __always_inline bool arrange_hold(const struct pt_regs *regs, struct process *process,
                                         struct thread *thread)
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
        report_uncovered(thread->in.event.pid, thread->in.event.stream, UNCOVERED_SITE);
        return false;
    }
    if (!ready && !make_first_contact(process, thread, caller))
        return false;
    thread->stage = STAGE_NOTED;
    return true;
}

/* The thread's last read never reached a probe: somebody else ended its first contact, or the
 * probe has gone. Forgetting the site makes us check. */
static __always_inline void note_escape(struct thread *thread)
{
    if (thread->stage == STAGE_PARKED && free_slot(thread))
        return;
    thread->stage = STAGE_IDLE;
    bpf_map_delete_elem(&sites, &thread->site);
    lose_read(thread->in.event.stream, LOSS_ESCAPED);
}

static __always_inline void note_read(const struct pt_regs *regs, enum layout layout, __u32 len)
{
    __u32 pid = current_pid(), fd = SYSCALL_ARG1(regs);
    struct process *process = bpf_map_lookup_elem(&processes, &pid);

    if (!in_scope(process) || disarmed)
        return;
    if (in_32_bit_syscall()) {
        report_uncovered(pid, process ? process->stream : 0, UNCOVERED_32_BIT);
        return;
    }
    struct stream *stream = input_stream(process, fd);
    if (!stream) {
        discover(pid, inode_of(fd));
        process = bpf_map_lookup_elem(&processes, &pid);
        stream = input_stream(process, fd);
    }
    if (!stream || !process)
        return;

    struct user_buffer buffer = buffer_of(regs, layout, len);
    stream->reader_pid = pid;
    if (!stream->settled)
        sniff_read(process, stream, &buffer);
    if (!stream->awake)
        return;

    struct thread *thread = find_or_add_thread();
    if (!thread) {
        lose_read(process->stream, LOSS_READ);
        return;
    }
    if (thread->stage != STAGE_IDLE)
        note_escape(thread);
    thread->buffer = buffer;
    capture_start(&thread->in, &buffer, EVENT_READ, pid, process->stream);
    thread->in.event.losses = stream->read_losses;
    thread->in.event.flags = (is_peek(regs) ? EVENT_PEEKED : 0) |
                             ((__u32)READ_ONCE(stream->writers) ? EVENT_OVERTAKING : 0);

    if (is_held(stream)) {
        if (arrange_hold(regs, process, thread))
            return;
        count_loss(LOSS_UNHELD);
    }
    if (!emit_all(&thread->in))
        lose_read(process->stream, LOSS_READ);
}
