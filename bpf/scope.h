/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Which processes are ours to look at, and which of their files is a stream. */
#pragma once

#include "maps.h"
#include "pods.h"

static __always_inline struct upid *upid_at(struct pid *pid, __u64 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
           level * bpf_core_type_size(struct upid);
}

/* The task's id in our pid namespace, or 0 if it cannot be seen from there. */
static __always_inline __u32 visible_id(struct task_struct *task)
{
    if (pid_level == 0)
        return task->pid;

    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (BPF_CORE_READ(pid, level) < pid_level)
        return 0;
    struct upid *upid = upid_at(pid, pid_level);
    return (__u64)BPF_CORE_READ(upid, ns) == pid_namespace ? BPF_CORE_READ(upid, nr) : 0;
}

static __always_inline __u32 current_pid(void)
{
    if (pid_level == 0)
        return bpf_get_current_pid_tgid() >> 32;
    return visible_id(bpf_get_current_task_btf()->group_leader);
}

static __always_inline bool in_given_cgroups(void)
{
    if (scope.all)
        return true;
    for (__u32 i = 0; i < GATE_CGROUPS && i < scope.cgroup_count; i++)
        if (bpf_current_task_under_cgroup(&cgroups, i) == 1)
            return true;
    return false;
}

static __always_inline bool in_wide_scope(void)
{
    return in_given_cgroups() && !(scope.spares_pods && in_spared_pod());
}

/* Asked each time, since a process can be moved out of a cgroup. */
static __always_inline bool in_scope(const struct process *process)
{
    return (process && process->root_pid) || in_wide_scope();
}

static __always_inline struct file *file_of(__u32 fd)
{
    struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
    struct file *file = NULL;

    if (fd >= table->max_fds)
        return NULL;
    bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
    return file;
}

static __always_inline struct inode *inode_of(__u32 fd)
{
    struct file *file = file_of(fd);
    return file ? BPF_CORE_READ(file, f_inode) : NULL;
}

static __always_inline struct file_id file_id_of(struct inode *inode)
{
    return (struct file_id){ (__u64)inode, inode ? BPF_CORE_READ(inode, i_ino) : 0 };
}

static __always_inline bool is_file(struct inode *inode, const struct file_id *id)
{
    return inode && (__u64)inode == id->inode && BPF_CORE_READ(inode, i_ino) == id->number;
}

static __always_inline bool is_pipe_or_socket(struct inode *inode)
{
    unsigned type = inode ? BPF_CORE_READ(inode, i_mode) & S_IFMT : 0;
    return type == S_IFIFO || type == S_IFSOCK;
}

static __always_inline bool is_socket(struct inode *inode)
{
    return inode && (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFSOCK;
}

static __always_inline __u64 new_image(void)
{
    return __sync_fetch_and_add(&last_image, 1) + 1;
}

/* Its uprobes are gone. */
static __always_inline void renew_image(struct process *process)
{
    process->image = new_image();
    process->tls = TLS_UNSEEN;
    process->tls_witness = false;
}

/* For the probes that every read and write on the node passes: most pids need no hashing. */
static __always_inline struct process *find_process(__u32 pid)
{
    return READ_ONCE(process_tally[pid % TALLY_BUCKETS]) ? bpf_map_lookup_elem(&processes, &pid)
                                                         : NULL;
}

/* The tally rises first and falls last, so it is never 0 for a process that is in the map. */
static __always_inline bool insert_process(const __u32 *pid, const struct process *process)
{
    __u32 *tally = &process_tally[*pid % TALLY_BUCKETS];

    __sync_fetch_and_add(tally, 1);
    if (bpf_map_update_elem(&processes, pid, process, BPF_NOEXIST) == 0)
        return true;
    __sync_fetch_and_add(tally, -1);
    return false;
}

static __always_inline struct process *add_process(__u32 pid)
{
    struct process blank = { .image = new_image() };

    insert_process(&pid, &blank);
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process)
        count_loss(LOSS_TABLE_FULL);
    return process;
}

/* Returns the new stream's id, or 0. */
static __always_inline __u32 add_stream(struct stream *stream, __u32 tag)
{
    __u32 id = tag | ID_NUMBER(__sync_fetch_and_add(&last_stream, 1));

    stream->users = 1;
    if (bpf_map_update_elem(&streams, &id, stream, BPF_NOEXIST) == 0)
        return id;
    count_loss(LOSS_TABLE_FULL);
    return 0;
}

/* Built in the rings: Linux 6.1 allows 512 bytes of stack for a whole chain of calls. */
static __always_inline void report_closed(__u32 id, bool mid_line)
{
    struct notice *notice =
        has_room_for_news() ? bpf_ringbuf_reserve(&notices, sizeof(*notice), 0) : NULL;
    if (notice) {
        *notice = (struct notice){ .kind = NOTICE_CLOSED, .stream = id, .mid_line = mid_line };
        bpf_ringbuf_submit(notice, BPF_RB_FORCE_WAKEUP);
    }
    struct event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    if (!notice || !event)
        count_loss(LOSS_NOTICE);
    if (event) {
        *event = (struct event){ .kind = EVENT_CLOSED, .stream = id };
        bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
    }
}

static __noinline void put_stream(__u32 id)
{
    struct stream *stream = find_stream(id);
    if (!stream || __sync_fetch_and_add(&stream->users, -1) != 1)
        return;

    bool known_outside = stream->awake || stream->plan == PLAN_DISMISS;
    bool mid_line = stream->mid_line;
    bpf_map_delete_elem(&streams, &id);
    if (!known_outside)
        return;
    report_closed(id, mid_line);
}

/* Makes the process a user of the stream that `process->stream` names, or of none. */
static __always_inline bool enrol(__u32 pid, struct process *process)
{
    struct stream *stream = find_stream(process->stream);

    if (stream)
        __sync_fetch_and_add(&stream->users, 1);
    else
        process->stream = 0;
    renew_image(process);
    count_member(process->domain, 1);
    if (insert_process(&pid, process))
        return true;
    count_member(process->domain, -1);
    put_stream(process->stream);
    return false;
}

static __always_inline void forget(__u32 pid)
{
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process)
        return;

    __u32 stream = process->stream, host = process->host, domain = process->domain;
    bool tracked = process->tracked;
    __u32 *tally = &process_tally[pid % TALLY_BUCKETS];
    /* Two threads can both see themselves as the last; only one deletes the entry. */
    if (bpf_map_delete_elem(&processes, &pid))
        return;
    __sync_fetch_and_add(tally, -1);
    if (tracked && !notify(&(struct notice){ .kind = NOTICE_EXIT, .pid = pid }))
        count_loss(LOSS_NOTICE);
    put_stream(stream);
    put_stream(host);
    count_member(domain, -1);
}

static __always_inline bool is_held(const struct stream *stream)
{
    __u8 plan = READ_ONCE(stream->plan);
    return (plan == PLAN_HOLD || (plan == PLAN_HOLD_AFTER_ANSWER && stream->answered)) &&
           may_be_held(stream);
}

static __always_inline void plan_by_default(struct stream *stream)
{
    stream->closure = settings.default_closure;
    stream->plan = settings.default_plan;
}

static __always_inline void plan_for_candidate(struct stream *stream, enum screening screening)
{
    if (stream->closure == CLOSURE_OPEN)
        stream->closure =
            screening == SCREENING_SUSPECT ? CLOSURE_GUESSED : settings.default_closure;
    stream->plan = PLAN_HOLD;
}

/* If `inode` is the current process's stdin, makes a stream of it, asleep. */
static __noinline void discover(__u32 pid, struct inode *inode)
{
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    bool as_at_exec = process && is_file(inode, &process->stdin_at_exec);

    if ((!as_at_exec && inode != inode_of(0)) || !is_pipe_or_socket(inode))
        return;
    if (!pid) {
        count_loss(LOSS_INVISIBLE);
        return;
    }
    if (!process)
        process = add_process(pid);
    if (!process)
        return;

    struct stream found = { .in = file_id_of(inode) };
    plan_by_default(&found);
    found.out = as_at_exec ? process->stdout_at_exec : file_id_of(inode_of(1));

    /* Behind a relay such as `tee log | server`, this is the conversation that we already have. */
    __u32 inherited_id = process->stream;
    struct stream *inherited = find_stream(inherited_id);
    if (inherited && (inherited->root_pid || is_held(inherited)) && inherited->relays &&
        inherited->reader_pid != pid && inherited->out.inode == found.out.inode)
        return;

    __u32 id = add_stream(&found, 0);
    if (!id)
        return;
    bool won = __sync_val_compare_and_swap(&process->stream, inherited_id, id) == inherited_id;
    put_stream(won ? inherited_id : id);
}
