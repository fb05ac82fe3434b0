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
    __u64 skip; /* leading bytes that an earlier capture took */
};

enum stage {
    STAGE_IDLE,
    STAGE_NOTED,  /* a read has returned, and the gate probe is next */
    STAGE_PARKED, /* the confirming probe is next */
};

/* A hold, as the thread or goroutine that waits for it knows it. */
struct wait {
    __u64 ticket;
    __u64 until_ns;
    __u64 address; /* of anything in its memory */
    __u32 stream;
    __u32 pid;
    __u64 flags; /* of its event */
};

/* Of a socket: its struct file_id. Of a TLS library's object: its address, and the host. */
struct connection_key {
    __u64 object;
    __u64 owner;
};

enum connection_kind {
    CONNECTION_PLAIN,
    CONNECTION_CIPHER,    /* a socket that carries TLS */
    CONNECTION_DECRYPTED, /* the plaintext of one */
};

struct connection {
    __u64 read_position;
    __u64 write_position;
    __u64 read_from; /* as in struct advice */
    __u64 write_from;
    __u64 captured; /* the position that writes have been copied up to */
    struct write_rest rest;
    struct file_id socket;
    __s32 fd;  /* of `socket`, or -1 */
    __u32 id;  /* 0 until the engine is told of it */
    __u32 era; /* in which it was */
    __u32 host;
    __u32 acceptor;
    __u32 reader_pid;
    __u8 kind;
    __u8 fresh;
    __u8 carries_mcp;
    __u8 has_written;
    __u8 shook_hands;  /* with the TLS probes in place */
    __u8 decrypted;    /* its plaintext has a connection of its own */
    __u8 owes_receipt; /* the engine keeps its changes to a long write until that has gone */
    __u8 padding;
};

struct thread {
    struct ssl_call ssl; /* first, for other builds to find */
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
    __s32 cipher_fd;  /* plus one: the socket that it last read TLS from */
    __u32 contacting; /* it is in `contacts` */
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

#define NOTICE_RING_BYTES (256U << 10)

RING(events, GATE_RING_BYTES);
RING(notices, NOTICE_RING_BYTES);
SINGLETON(board, BPF_MAP_TYPE_ARRAY, struct board, BPF_F_MMAPABLE);
SINGLETON(holds, BPF_MAP_TYPE_ARRAY, struct holds, BPF_F_MMAPABLE);
HASH_MAP(processes, __u32, struct process, GATE_PROCESSES);
HASH_MAP(streams, __u32, struct stream, GATE_STREAMS);
HASH_MAP(sites, struct site_key, __u32, 8192);
HASH_MAP(write_shapes, __u64, struct write_shape, 1024); /* by their probes' cookie */
HASH_MAP(threads, __u32, struct thread, 8192);           /* by the kernel's own thread id */

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, GATE_CONNECTIONS);
    __type(key, struct connection_key);
    __type(value, struct connection);
} connections SEC(".maps");

/* By connection id, for an engine that meets a read of one that its predecessor was told of. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, GATE_CONNECTIONS);
    __type(key, __u32);
    __type(value, struct opening);
} openings SEC(".maps");

HASH_MAP(contacts, __u32, struct first_contact, GATE_SLOTS); /* by the kernel's own thread id */

/* Sockets that have been accepted and not yet read, and by which host. Nobody need ever read one,
 * so the oldest gives way, and then counts as one that was open before us. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, struct connection_key);
    __type(value, __u32);
} accepted SEC(".maps");

/* Parked outside a syscall, by address and pid: a goroutine can go on in another thread. */
HASH_MAP(goroutines, struct connection_key, struct wait, GATE_SLOTS);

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
volatile struct charter charter SEC(".data.charter") = { .format = HANDOVER_FORMAT };

__u32 supervisor_tgid; /* the kernel's own id for it */
__u32 pid_level;
__u64 pid_namespace;
__u32 last_stream;
__u32 last_connection;
__u64 last_image;

#define TALLY_BUCKETS 4096
__u32 process_tally[TALLY_BUCKETS]; /* entries of `processes`, by the low bits of the pid */

__u64 last_ticket;
struct file_id described;
struct reply_write reply;
struct domain domains[GATE_DOMAINS];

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

static __always_inline struct domain *domain_at(__u32 id)
{
    __u64 index = DOMAIN_OF(id);

    barrier_var(index); /* or the verifier may lose its bound */
    return &domains[DOMAIN_OF(index)];
}

static __always_inline void count_member(__u32 domain, __s64 change)
{
    if (domain)
        __sync_fetch_and_add(&domain_at(domain)->members, change);
}

static __always_inline bool takes_reads(void)
{
    return charter.attendance < RETIRED;
}

/* Whether nobody will come for a hold or a contact. */
static __always_inline bool is_forsaken(__u32 attendance, bool closed)
{
    return attendance == DISARMED || (attendance != ATTENDED && !closed);
}

/* The event flags for its reads and writes. */
static __always_inline __u32 closure_flags(const struct stream *stream)
{
    if (!stream || !charter.anchored || stream->closure == CLOSURE_OPEN)
        return 0;
    return stream->closure == CLOSURE_SURE ? EVENT_CLOSES | EVENT_KILLS : EVENT_CLOSES;
}

static __always_inline bool may_be_held(const struct stream *stream)
{
    return settings.may_hold && !is_forsaken(charter.attendance, closure_flags(stream));
}

/* While nobody reads the notices, half of their ring is kept for first contacts. */
static __always_inline bool has_room_for_news(void)
{
    return charter.attendance == ATTENDED ||
           bpf_ringbuf_query(&notices, BPF_RB_AVAIL_DATA) < NOTICE_RING_BYTES / 2;
}

static __always_inline bool notify(struct notice *notice)
{
    return has_room_for_news() &&
           bpf_ringbuf_output(&notices, notice, sizeof(*notice), BPF_RB_FORCE_WAKEUP) == 0;
}
