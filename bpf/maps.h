/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* The probes' state. These are hash maps and not task storage, whose look-ups fail on older
 * kernels while another task on the same CPU is preempted inside one. */
#pragma once

#include "gate.h"
#include "kernel.h"

/* A position in a user buffer. */
struct cursor {
    __u64 vector;
    __u64 address;
    __u64 segment_left;
    __u32 vector_left;
    __u32 left;
};

/* A read or write on its way into the ring. It lives in a map and not on the stack, so that the
 * verifier need not follow its values through each turn of a loop. */
struct capture {
    struct event event;
    struct cursor cursor;
    __u64 deadline_ns;
};

enum stage {
    STAGE_IDLE,
    STAGE_NOTED,  /* a read has returned, and the gate probe is next */
    STAGE_PARKED, /* the confirming probe is next */
};

struct thread {
    struct capture in;
    struct capture out; /* apart, since a signal handler may write while a read is noted */
    struct user_buffer buffer;
    struct site_key site;
    __u64 stack_pointer;
    __u64 second_argument;
    __s32 fd;
    __u32 stage;
    __u32 tid;
    __u32 writing_stream;
};

#define HASH_MAP(name, key_type, value_type, entries)                                              \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_HASH);                                                           \
        __uint(max_entries, entries);                                                              \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

#define SINGLETON(name, map_type, value_type, flags)                                               \
    struct {                                                                                       \
        __uint(type, map_type);                                                                    \
        __uint(map_flags, flags);                                                                  \
        __uint(max_entries, 1);                                                                    \
        __type(key, __u32);                                                                        \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

#define RING(name, bytes)                                                                          \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                        \
        __uint(max_entries, bytes);                                                                \
    } name SEC(".maps")

RING(events, GATE_RING_BYTES);
RING(notices, 256 << 10);
SINGLETON(board, BPF_MAP_TYPE_ARRAY, struct board, BPF_F_MMAPABLE);
SINGLETON(holds, BPF_MAP_TYPE_ARRAY, struct holds, BPF_F_MMAPABLE);
HASH_MAP(processes, __u32, struct process, GATE_PROCESSES);
HASH_MAP(streams, __u32, struct stream, GATE_STREAMS);
HASH_MAP(sites, struct site_key, __u32, 8192);
HASH_MAP(threads, __u32, struct thread, 8192); /* by the kernel's own thread id */

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, GATE_CGROUPS);
    __type(key, __u32);
    __type(value, __u32);
} cgroups SEC(".maps");

/* Parents of the processes that we have stopped, by the kernel's own id, and when. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u32);
    __type(value, __u64);
} disturbed SEC(".maps");

const volatile struct gate_scope scope;
struct gate_settings settings;

__u32 supervisor_tgid; /* the kernel's own id for it */
__u32 pid_level;
__u64 pid_namespace;
__u32 disarmed; /* the supervisor is leaving or dead: hold nothing, stop nobody */
__u32 last_stream;
__u64 last_image;
__u64 last_ticket;
struct file_id described;
struct reply_write reply;

static __always_inline void *singleton(void *map)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(map, &key);
}

static __always_inline void count_loss(enum loss loss)
{
    struct board *shared = singleton(&board);
    if (shared)
        __sync_fetch_and_add(&shared->losses[loss], 1);
}

static __always_inline __u64 new_ticket(void)
{
    return __sync_fetch_and_add(&last_ticket, 1) + 1;
}

static __always_inline struct thread *find_thread(void)
{
    __u32 key = bpf_get_current_pid_tgid();
    return bpf_map_lookup_elem(&threads, &key);
}

static __always_inline struct thread *find_or_add_thread(void)
{
    static const struct thread blank;
    struct thread *thread = find_thread();
    __u32 key = bpf_get_current_pid_tgid();

    if (thread)
        return thread;
    if (bpf_map_update_elem(&threads, &key, &blank, BPF_NOEXIST))
        count_loss(LOSS_TABLE_FULL);
    return find_thread();
}

static __always_inline struct stream *find_stream(__u32 id)
{
    return id ? bpf_map_lookup_elem(&streams, &id) : NULL;
}

static __always_inline bool notify(struct notice *notice)
{
    return bpf_ringbuf_output(&notices, notice, sizeof(*notice), BPF_RB_FORCE_WAKEUP) == 0;
}
