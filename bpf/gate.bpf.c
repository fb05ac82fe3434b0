// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
/* The entry points of the gate's probes. docs/design.md follows a call through them. */
#include "effects_guards.h"
#include "holes.h"
#include "reads.h"
#include "tls.h"
#include "writes.h"

char LICENSE[] SEC("license") = "GPL";

/* Every syscall on the node comes through these two, so they leave as early as they can. */

SEC("tp_btf/sys_enter")
int on_sys_enter(__u64 *arguments)
{
    enum layout layout = write_layout(arguments[1]);

    if (arguments[1] == __NR_close)
        note_close(SYSCALL_ARG1((struct pt_regs *)arguments[0]));
    if (layout == LAYOUT_NONE)
        return 0;
    if (is_reply_write())
        begin_reply();
    else
        begin_write((struct pt_regs *)arguments[0], layout);
    return 0;
}

SEC("tp_btf/sys_exit")
int on_sys_exit(__u64 *arguments)
{
    const struct pt_regs *regs = (struct pt_regs *)arguments[0];
    long result = arguments[1], number = SYSCALL_NUMBER(regs);

    enum layout layout = write_layout(number);
    if (layout != LAYOUT_NONE) {
        if (is_reply_write())
            end_reply();
        else
            end_write(regs, layout, result);
        return 0;
    }
    if (number == __NR_kill || number == __NR_tgkill)
        note_mirrored_stop();
    if ((number == __NR_accept || number == __NR_accept4) && result >= 0)
        note_accept(result);
    if (number == __NR_listen && result == 0)
        note_listen();
    if (note_effect(regs, number, result) || result <= 0)
        return 0;
    layout = read_layout(number);
    if (layout != LAYOUT_NONE)
        note_read(regs, layout, result);
    else
        note_other_transfer(regs, number, result);
    return 0;
}

/* At the instruction after a read's `syscall`, before the runtime knows that it has bytes. */
SEC("uprobe.s")
int gate(struct pt_regs *regs)
{
    struct thread *thread = find_thread();

    /* Other syscalls share this address, in Go all of them, and a note may be stale. */
    if (thread && thread->stage == STAGE_NOTED && STACK_POINTER(regs) == thread->stack_pointer &&
        (int)SYSCALL_ARG1(regs) == thread->fd && SYSCALL_ARG2(regs) == thread->second_argument &&
        (long)SYSCALL_RESULT(regs) >= (long)thread->buffer.len) {
        forget_contact(thread, bpf_get_current_pid_tgid());
        hold_thread(thread, true);
    }
    return 0;
}

/* One instruction later. Anyone's SIGCONT ends a park, so this waits for the verdict itself. */
SEC("uprobe.s")
int confirm(UNUSED struct pt_regs *regs)
{
    struct thread *thread = find_thread();

    if (thread && thread->stage == STAGE_PARKED) {
        struct wait wait = wait_of(thread);
        thread->stage = STAGE_IDLE;
        end_hold(&wait);
    }
    return 0;
}

/* Ahead of a write's syscall, in a server whose results are guarded. */

SEC("uprobe.s")
int write_gate(struct pt_regs *regs)
{
    struct thread *thread = start_syscall_offer(regs, bpf_get_attach_cookie(regs));

    if (thread)
        hold_thread(thread, true);
    return 0;
}

SEC("uprobe.s")
int go_write_gate(struct pt_regs *regs)
{
    struct thread *thread = start_syscall_offer(regs, bpf_get_attach_cookie(regs));

    if (thread)
        hold_goroutine(thread, regs, true);
    return 0;
}

/* At the entries and the return instructions of the TLS library's functions. */

SEC("uprobe.s")
int ssl_entry(struct pt_regs *regs)
{
    note_ssl_entry(regs, bpf_get_attach_cookie(regs));
    return 0;
}

SEC("uprobe.s")
int ssl_return(struct pt_regs *regs)
{
    note_ssl_return(regs, bpf_get_attach_cookie(regs));
    return 0;
}

SEC("uprobe.s")
int go_entry(struct pt_regs *regs)
{
    note_go_entry(regs, bpf_get_attach_cookie(regs));
    return 0;
}

SEC("uprobe.s")
int go_return(struct pt_regs *regs)
{
    note_go_return(regs);
    return 0;
}

SEC("uprobe.s")
int go_confirm(struct pt_regs *regs)
{
    confirm_goroutine(regs);
    return 0;
}

SEC("tp_btf/io_uring_file_get")
int on_io_uring_file(__u64 *arguments)
{
    note_uncovered(arguments[1], arguments[1], UNCOVERED_IO_URING);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[1];
    __u32 parent_pid = current_pid();
    struct process *parent = bpf_map_lookup_elem(&processes, &parent_pid);

    if (!parent || task->pid != task->tgid)
        return 0;
    struct process child = *parent;
    child.tracked = child.leader_gone = false;
    child.host = 0;
    child.screening = SCREENING_DUE;
    if (!enrol(visible_id(task), &child))
        count_loss(LOSS_TABLE_FULL);
    return 0;
}

static __always_inline void forget_thread(__u32 key)
{
    struct thread *thread = bpf_map_lookup_elem(&threads, &key);
    if (!thread)
        return;

    bool killed = bpf_get_current_task_btf()->signal->group_exit_code & 0x7f;
    if (thread->stage == STAGE_PARKED)
        free_slot(thread->in.event.ticket);
    else if (thread->stage == STAGE_NOTED && !killed && takes_reads())
        lose_read(thread->in.event.stream, LOSS_ESCAPED);
    forget_contact(thread, key);
    end_counted_write(thread);
    bpf_map_delete_elem(&threads, &key);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);

    forget_thread(arguments[1]); /* its id before the exec */
    if (!pid || (!process && !in_wide_scope()))
        return 0;
    /* Some servers move their stdio to other descriptors before they first read. */
    struct inode *input = inode_of(0);
    if (!process && is_pipe_or_socket(input))
        process = add_process(pid);
    if (!process)
        return 0;
    note_program(process, (struct linux_binprm *)arguments[2]);
    process->stdin_at_exec = file_id_of(input);
    process->stdout_at_exec = file_id_of(inode_of(1));
    renew_image(process);
    put_stream(__sync_lock_test_and_set(&process->host, 0));
    process->screening = SCREENING_DUE;
    process->leader_gone = false;
    if (process->tracked &&
        !notify(&(struct notice){ .kind = NOTICE_EXEC, .pid = pid, .image = process->image }))
        count_loss(LOSS_NOTICE);
    return 0;
}

static __always_inline void note_supervisor_exit(void)
{
    /* It may have been between the two ends of a reply, and its id will be somebody else's. */
    end_reply();
    supervisor_tgid = 0;
    if (charter.anchored)
        __sync_val_compare_and_swap(&charter.attendance, ATTENDED, UNATTENDED);
    else
        __sync_lock_test_and_set(&charter.attendance, DISARMED);
}

SEC("tp_btf/sched_process_exit")
int on_task_exit(UNUSED __u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();

    /* Its first thread gets here before its files are closed, which continues the servers. */
    if ((__u32)task->pid == supervisor_tgid)
        note_supervisor_exit();
    forget_thread(task->pid);

    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process)
        return 0;
    if (task->signal->live.counter == 0) {
        forget(pid);
    } else if (task->pid == task->tgid || process->leader_gone) {
        /* A uprobe fires only while the thread that it was attached through lives. */
        process->leader_gone = true;
        renew_image(process);
    }
    return 0;
}

static __always_inline void calibrate(void)
{
    struct pid *pid = BPF_CORE_READ(bpf_get_current_task_btf(), thread_pid);

    supervisor_tgid = bpf_get_current_pid_tgid() >> 32;
    pid_level = BPF_CORE_READ(pid, level);
    struct upid *upid = upid_at(pid, pid_level);
    pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
}

static __always_inline __u32 open_stream(int in_fd, int out_fd, __u32 root_pid, enum plan plan)
{
    struct stream stream = {
        .in = file_id_of(inode_of(in_fd)),
        .out = file_id_of(inode_of(out_fd)),
        .root_pid = root_pid,
        .plan = plan,
        .awake = true,
        .settled = true,
    };
    return add_stream(&stream, 0);
}

static __always_inline bool set_plan(__u32 id, enum plan plan, __u32 flags, enum closure closure)
{
    struct stream *stream = find_stream(id);
    bool with_writes = flags & PLAN_WITH_WRITES;
    if (!stream)
        return false;

    if (with_writes && !stream->holds_writes)
        stream->cleared = stream->rest.len = 0;
    stream->holds_writes = with_writes;
    stream->closure = closure;
    stream->plan = plan;
    stream->settled |= flags & PLAN_SETTLED;
    if (plan == PLAN_DISMISS && !stream->settled)
        stream->awake = stream->answered = false;
    return true;
}

static __always_inline bool track(__u32 pid)
{
    struct process *process = bpf_map_lookup_elem(&processes, &pid);

    if (process)
        process->tracked = true;
    return process != NULL;
}

static __always_inline bool adjust(__u32 id, __u32 lost_reads, __u64 cleared)
{
    struct stream *stream = find_stream(id);
    if (!stream)
        return false;

    __sync_fetch_and_add(&stream->read_losses, lost_reads);
    __sync_fetch_and_add(&stream->cleared, cleared);
    return true;
}

static __always_inline bool give_host(__u32 pid, __u32 host)
{
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    return process && __sync_val_compare_and_swap(&process->host, 0, host) == 0;
}

static long leave_domain(UNUSED void *map, UNUSED __u32 *pid, struct process *process,
                         UNUSED void *context)
{
    count_member(__sync_lock_test_and_set(&process->domain, 0), -1);
    return 0;
}

/* Inlined, its call would be merged with one on another map, which the verifier refuses. */
static __noinline bool leave_domains(void)
{
    return bpf_for_each_map_elem(&processes, leave_domain, NULL, 0) >= 0;
}

/* Never attached: the supervisor runs it, in its own context. 0 is failure. */
SEC("raw_tp")
int command(__u64 *arguments)
{
    __u64 a = arguments[1], b = arguments[2], c = arguments[3], d = arguments[4];

    switch (arguments[0]) {
    case COMMAND_CALIBRATE:
        calibrate();
        return true;
    case COMMAND_DESCRIBE:
        described = file_id_of(inode_of(a));
        return true;
    case COMMAND_OPEN:
        return open_stream(a, b, c, d);
    case COMMAND_ENROL:
        return enrol(a, &(struct process){ .stream = b, .root_pid = d, .tracked = c });
    case COMMAND_EXPECT:
        return enrol(a, &(struct process){ .screening = SCREENING_CANDIDATE });
    case COMMAND_FORGET:
        forget(a);
        return true;
    case COMMAND_PUT:
        put_stream(a);
        return true;
    case COMMAND_PLAN:
        return set_plan(a, b, c, d);
    case COMMAND_TRACK:
        return track(a);
    case COMMAND_TLS:
        return set_tls_state(a, b, c, d);
    case COMMAND_JOIN:
        return join_domain(a, b, c);
    case COMMAND_SWEEP:
        bpf_for_each_map_elem(&connections, sweep_connection, NULL, 0);
        bpf_for_each_map_elem(&goroutines, sweep_goroutine, NULL, 0);
        return true;
    case COMMAND_ADJUST:
        return adjust(a, b, c);
    case COMMAND_HOST:
        return give_host(a, b);
    case COMMAND_RELEASE:
        return leave_domains();
    default:
        return false;
    }
}
