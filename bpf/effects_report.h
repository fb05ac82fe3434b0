/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Puts an effect of the current process into the event ring. */
#pragma once

#include "capture.h"
#include "effects_lists.h"
#include "scope.h"

#define NS_PER_SECOND 1000000000

struct effect_record {
    struct event event;
    struct effect effect;
};

static __always_inline bool is_within_quota(struct domain *domain, __u64 now_ns, bool unlisted)
{
    if (domain->second != now_ns / NS_PER_SECOND) {
        domain->second = now_ns / NS_PER_SECOND;
        domain->reports[0] = domain->reports[1] = 0;
    }
    return __sync_fetch_and_add(&domain->reports[unlisted], 1) < DOMAIN_REPORTS_PER_SECOND;
}

/* NULL, and counted, if there is no room for it. */
static __always_inline struct effect_record *begin_report(__u32 id, enum effect_kind kind,
                                                          __u32 flags)
{
    __u64 now_ns = bpf_ktime_get_ns();
    struct effect_record *record = NULL;

    if (is_within_quota(domain_at(id), now_ns, flags & EFFECT_UNLISTED) &&
        bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) <= WATCH_LIMIT)
        record = bpf_ringbuf_reserve(&events, sizeof(*record), 0);
    if (!record) {
        count_loss(LOSS_EFFECT);
        return NULL;
    }
    record->event = (struct event){ .time_ns = now_ns,
                                    .stream = id,
                                    .pid = current_pid(),
                                    .len = sizeof(record->effect),
                                    .kind = EVENT_EFFECT };
    __builtin_memset(&record->effect, 0, __builtin_offsetof(struct effect, names));
    record->effect.kind = kind;
    record->effect.flags = flags;
    return record;
}

static __always_inline void end_report(struct effect_record *record)
{
    bpf_ringbuf_submit(record,
                       wakeup_for(&record->event, bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA)));
}

struct naming {
    struct place place;
    struct effect *effect;
};

static long naming_turn(UNUSED __u32 turn, struct naming *naming)
{
    struct effect *effect = naming->effect;
    struct dentry *dentry = naming->place.dentry;

    if (!is_mount_root(&naming->place)) {
        const void *name = BPF_CORE_READ(dentry, d_name.name);
        __u64 used = effect->names_len;
        barrier_var(used);
        if (used > EFFECT_PATH_BYTES - EFFECT_NAME_BYTES)
            return 1;
        long len = bpf_probe_read_kernel_str(effect->names + used, EFFECT_NAME_BYTES, name);
        if (len < 0)
            return 1;
        effect->names_len += len;
    }
    if (step_up(&naming->place))
        return 0;
    effect->flags |= EFFECT_NAMED;
    return 1;
}

/* `place` may be NULL. */
static __noinline void report_file(__u32 id, enum effect_kind kind, __u32 flags,
                                   const struct place *place)
{
    struct effect_record *record = begin_report(id, kind, flags);
    if (!record)
        return;

    if (place) {
        struct naming naming = { *place, &record->effect };
        bpf_loop(MAX_PATH_STEPS, naming_turn, &naming, 0);
    }
    end_report(record);
}

static __noinline void report_endpoint(__u32 id, __u32 flags, const struct endpoint *to)
{
    struct effect_record *record =
        begin_report(id, EFFECT_CONNECT, flags | (to->is_datagram ? EFFECT_DATAGRAM : 0));
    if (!record)
        return;

    record->effect.port = to->port;
    __builtin_memcpy(record->effect.address, to->address, sizeof(to->address));
    end_report(record);
}
