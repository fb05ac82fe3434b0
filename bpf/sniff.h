/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* First guesses about a stream that nobody named. They decide what is captured and held before
 * user space has had time to look; only user space decides what is altered. */
#pragma once

#include "capture.h"
#include "scope.h"

#define BLOCK_BYTES 256U
#define GLANCE_BYTES 128U        /* at each end of a buffer */
#define SEARCH_BYTES (32U << 10) /* likewise, for a process that policy may name */
#define CMDLINE_BYTES 8192U
#define PATH_DEPTH 64

#define WORD(a, b, c, d, e, f, g, h)                                                               \
    ((__u64)(a) << 56 | (__u64)(b) << 48 | (__u64)(c) << 40 | (__u64)(d) << 32 |                   \
     (__u64)(e) << 24 | (__u64)(f) << 16 | (__u64)(g) << 8 | (__u64)(h))

enum sighting {
    SAW_OBJECT = 1 << 0,
    SAW_JSONRPC = 1 << 1,
    SAW_METHOD = 1 << 2,
    SAW_OUTCOME = 1 << 3, /* "result" or "error", ahead of any "method" */
    SAW_LEADING_ID = 1 << 4,
    SAW_NEEDLE = 1 << 5,
    SAW_TOO_MUCH = 1 << 6, /* some of it went unread */
    SAW_MCP = 1 << 7,      /* the name of a method that MCP has */
    SAW_EVENTS = 1 << 8,   /* text/event-stream */
    SAW_CLOSED_NEEDLE = 1 << 9,
};

enum subject {
    SUBJECT_TRAFFIC,
    SUBJECT_CMDLINE,
    SUBJECT_EXE,
};

struct sniffer {
    struct cursor cursor;
    __u64 address;
    __u64 left;
    __u64 window; /* the last eight bytes */
    __u64 dentry;
    __u64 mount;
    __u32 edge;
    __u32 subject;
    __u32 sightings;
    __u8 block[BLOCK_BYTES];
};

/* Tracepoints are not preempted. A TLS probe that is may guess wrongly, which the engine mends. */
SINGLETON(sniffers, BPF_MAP_TYPE_PERCPU_ARRAY, struct sniffer, 0);

static __always_inline bool is_part_of_mcp_method(__u64 window)
{
    return window == WORD('t', 'o', 'o', 'l', 's', '/', 'c', 'a') ||
           window == WORD('t', 'o', 'o', 'l', 's', '/', 'l', 'i') ||
           window == WORD('"', 'i', 'n', 'i', 't', 'i', 'a', 'l') ||
           window == WORD('c', 'e', 's', '/', 'r', 'e', 'a', 'd') ||
           window == WORD('m', 'p', 't', 's', '/', 'g', 'e', 't') ||
           window == WORD('v', 'e', 'r', '/', 'd', 'i', 's', 'c');
}

static long sniff_traffic_byte(__u32 index, struct sniffer **context)
{
    struct sniffer *sniffer = *context;
    __u8 byte = sniffer->block[index % BLOCK_BYTES];

    if (byte <= ' ')
        return 0;
    __u64 window = sniffer->window = sniffer->window << 8 | byte;
    if ((__u16)window == ('{' << 8 | '"'))
        sniffer->sightings |= SAW_OBJECT;
    else if (window == WORD(0, 0, '{', '"', 'i', 'd', '"', ':') ||
             window == WORD(0, '[', '{', '"', 'i', 'd', '"', ':'))
        sniffer->sightings |= SAW_LEADING_ID;
    else if (window == WORD('"', 'j', 's', 'o', 'n', 'r', 'p', 'c'))
        sniffer->sightings |= SAW_JSONRPC;
    else if (window == WORD('"', 'm', 'e', 't', 'h', 'o', 'd', '"'))
        sniffer->sightings |= SAW_METHOD;
    else if ((window == WORD('"', 'r', 'e', 's', 'u', 'l', 't', '"') ||
              window == WORD('"', 'e', 'r', 'r', 'o', 'r', '"', ':')) &&
             !(sniffer->sightings & SAW_METHOD))
        sniffer->sightings |= SAW_OUTCOME;
    else if (is_part_of_mcp_method(window))
        sniffer->sightings |= SAW_MCP;
    else if (window == WORD('t', '-', 's', 't', 'r', 'e', 'a', 'm'))
        sniffer->sightings |= SAW_EVENTS;
    return 0;
}

/* Closed needles come first. */
static __always_inline __u32 sight_needle(__u64 window, const struct needles *needles)
{
    for (__u32 i = 0; i < GATE_NEEDLES && i < needles->count; i++)
        if ((window & needles->items[i].mask) == needles->items[i].bytes)
            return i < needles->closed_count ? SAW_CLOSED_NEEDLE : SAW_NEEDLE;
    return 0;
}

static long sniff_name_byte(__u32 index, struct sniffer **context)
{
    struct sniffer *sniffer = *context;
    __u8 byte = sniffer->block[index % BLOCK_BYTES];
    __u64 window = sniffer->window = sniffer->window << 8 | (byte ? byte : ' ');

    sniffer->sightings |= sniffer->subject == SUBJECT_EXE
                              ? sight_needle(window, &settings.exe_needles)
                              : sight_needle(window, &settings.cmdline_needles);
    return 0;
}

static long sniff_block(UNUSED __u32 turn, struct sniffer **context)
{
    struct sniffer *sniffer = *context;
    __u64 len = sniffer->left;

    if (len == 0)
        return 1;
    if (len > BLOCK_BYTES)
        len = BLOCK_BYTES;
    if (bpf_probe_read_user(sniffer->block, len, (void *)sniffer->address)) {
        sniffer->sightings |= SAW_TOO_MUCH;
        return 1;
    }
    sniffer->address += len;
    sniffer->left -= len;
    if (sniffer->subject == SUBJECT_TRAFFIC)
        bpf_loop(len, sniff_traffic_byte, context, 0);
    else
        bpf_loop(len, sniff_name_byte, context, 0);
    return 0;
}

/* Reads both ends of each segment: SDKs put "jsonrpc" first or last. */
static long sniff_segment(UNUSED __u32 turn, struct sniffer **context)
{
    struct sniffer *sniffer = *context;
    struct cursor *cursor = &sniffer->cursor;

    if (!cursor->segment_left)
        return !cursor->left || !cursor_next_segment(cursor);

    __u64 len = cursor->segment_left < sniffer->edge ? cursor->segment_left : sniffer->edge;
    sniffer->address = cursor->address;
    sniffer->left = len;
    bpf_loop(SEARCH_BYTES / BLOCK_BYTES, sniff_block, context, 0);
    cursor_advance(cursor, len);
    if (cursor->segment_left > sniffer->edge) {
        cursor_advance(cursor, cursor->segment_left - sniffer->edge);
        /* Nothing but white space so far: a request may lie behind the padding. */
        sniffer->sightings |= SAW_TOO_MUCH | (sniffer->window ? 0 : SAW_OBJECT);
    }
    return 0;
}

static __always_inline struct sniffer *start_sniffer(enum subject subject)
{
    struct sniffer *sniffer = singleton(&sniffers);

    if (sniffer) {
        sniffer->subject = subject;
        sniffer->window = sniffer->sightings = 0;
    }
    return sniffer;
}

static __always_inline __u32 sniff_buffer(const struct user_buffer *buffer, __u32 edge)
{
    struct sniffer *sniffer = start_sniffer(SUBJECT_TRAFFIC), *context = sniffer;
    if (!sniffer)
        return 0;

    sniffer->edge = edge;
    cursor_start(&sniffer->cursor, buffer);
    bpf_loop(64, sniff_segment, &context, 0);
    if (sniffer->cursor.left)
        sniffer->sightings |= SAW_TOO_MUCH;
    /* The key may come with the next read. */
    return sniffer->sightings | ((__u8)sniffer->window == '{' ? SAW_OBJECT : 0);
}

/* One step from the executable towards the root, across mounts. */
static long sniff_path_component(UNUSED __u32 turn, struct sniffer **context)
{
    struct sniffer *sniffer = *context;
    struct dentry *dentry = (void *)sniffer->dentry;
    struct mount *mount = (void *)sniffer->mount;

    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        sniffer->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
        sniffer->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
        return sniffer->mount == (__u64)mount;
    }
    long len =
        bpf_probe_read_kernel_str(sniffer->block, BLOCK_BYTES, BPF_CORE_READ(dentry, d_name.name));
    if (len > 0)
        bpf_loop(len, sniff_name_byte, context, 0);
    sniffer->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
    return sniffer->dentry == (__u64)dentry;
}

/* Whether the current process might match a `cmdline` or `exe` glob. It errs towards yes. */
static __always_inline enum screening screen_name(void)
{
    struct mm_struct *mm = bpf_get_current_task_btf()->mm;
    struct sniffer *sniffer = start_sniffer(SUBJECT_CMDLINE), *context = sniffer;
    if (!sniffer)
        return SCREENING_DONE;

    if (settings.cmdline_needles.count) {
        sniffer->address = mm->arg_start;
        sniffer->left = mm->arg_end - mm->arg_start;
        bpf_loop(CMDLINE_BYTES / BLOCK_BYTES, sniff_block, &context, 0);
    }
    if (settings.exe_needles.count) {
        sniffer->subject = SUBJECT_EXE;
        sniffer->dentry = (__u64)BPF_CORE_READ(mm, exe_file, f_path.dentry);
        sniffer->mount = (__u64)BPF_CORE_READ(mm, exe_file, f_path.mnt) -
                         bpf_core_field_offset(struct mount, mnt);
        bpf_loop(PATH_DEPTH, sniff_path_component, &context, 0);
    }
    if (sniffer->sightings & SAW_CLOSED_NEEDLE)
        return SCREENING_SUSPECT;
    return sniffer->sightings & (SAW_NEEDLE | SAW_TOO_MUCH) ? SCREENING_CANDIDATE : SCREENING_DONE;
}

/* Wakes a stream at its first JSON, and holds it from there if policy may name its reader. */
static __always_inline void sniff_read(struct process *process, struct stream *stream,
                                       const struct user_buffer *buffer)
{
    if (process->screening == SCREENING_DUE)
        process->screening = screen_name();

    bool candidate = process->screening != SCREENING_DONE;
    if (!candidate && (stream->awake || stream->plan == PLAN_DISMISS))
        return;

    __u32 sightings = sniff_buffer(buffer, candidate ? SEARCH_BYTES : GLANCE_BYTES);
    if (candidate && (sightings & (SAW_OBJECT | SAW_TOO_MUCH))) {
        plan_for_candidate(stream, process->screening);
        stream->awake = true;
        process->screening = SCREENING_DONE;
    } else if ((sightings & SAW_OBJECT) && !stream->awake) {
        plan_by_default(stream);
        stream->awake = true;
    }
}

/* Runs before the client can see the answer, so the very next call is already held. With a long id
 * a client can push part of the evidence out of sight, but not the answer's first key: that much
 * gets the stream captured, and the engine reads all of it. */
static __always_inline void sniff_write(struct stream *stream, const struct user_buffer *buffer)
{
    const __u32 answer = SAW_JSONRPC | SAW_OUTCOME;
    __u8 first = first_bytes(buffer);

    if (first != '{' && first != '[')
        return;

    __u32 sightings = sniff_buffer(buffer, GLANCE_BYTES);
    bool is_answer = (sightings & answer) == answer;
    if (!is_answer && !((sightings & (answer | SAW_LEADING_ID)) && (sightings & SAW_TOO_MUCH)))
        return;
    if (!stream->awake)
        plan_by_default(stream);
    stream->answered |= is_answer;
    stream->awake = true;
}
