/* How far the engine gets behind the probes. */
#pragma once

#include <stdint.h>

#include "base/macro.h"

/* All zeroes to start with. */
struct backlog {
    const unsigned long *consumed, *produced; /* the ring's positions, as the kernel maps them */
    uint64_t peak_bytes, earlier_peak_bytes;
    uint64_t period_end_ns;
};

/* The mapping lasts as long as the process. Returns 0 or a negative errno. */
int backlog_watch(struct backlog *backlog, int ring_fd);

static inline uint64_t backlog_bytes(const struct backlog *backlog)
{
    return __atomic_load_n(backlog->produced, __ATOMIC_RELAXED) - *backlog->consumed;
}

/* Call before taking events, which is when the backlog is longest. */
static inline void backlog_sample(struct backlog *backlog)
{
    uint64_t bytes = backlog_bytes(backlog);

    backlog->peak_bytes = MAX(backlog->peak_bytes, bytes);
}

/* Of the last one or two minutes, so that no peak falls between two scrapes. */
uint64_t backlog_recent_peak(struct backlog *backlog, uint64_t now_ns);
