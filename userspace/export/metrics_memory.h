/* What the files that write and read the metrics share. The writer can die at any instruction, so
 * each change is one atomic store. */
#pragma once

#include "export/metrics.h"
#include "export/series.h"

#define VERDICTS (VERDICT_KILL + 1)

enum outcome {
    OUTCOME_ALLOWED,
    OUTCOME_ALTERED,
    OUTCOME_REFUSED,
    OUTCOME_WOULD_REFUSE,
    OUTCOMES,
};

#define HOLD_BOUNDS 16
extern const uint64_t hold_bounds_us[HOLD_BOUNDS];

struct holds {
    _Atomic uint64_t buckets[HOLD_BOUNDS + 1];
    _Atomic uint64_t total_ns;
};

/* The values of a row of `servers`. */
enum {
    CENSUS_SERVERS,
    CENSUS_TOOLS,
    CENSUS_DRIFTED_TOOLS,
};

struct census {
    struct series servers;   /* by place, and all that metrics_server says */
    struct series uncovered; /* by place and kind */
};

/* A place is a policy entry and a namespace. */
struct metrics {
    enum metrics_names names;
    struct series decisions; /* by rule; a value for each verdict, not enforced and enforced */
    struct series effects;   /* by kind; likewise for allow and deny */
    struct series gaps;      /* by kind */
    struct series events;    /* by event and kind */
    struct series places;    /* how many of its tools have a row */
    struct series tools;     /* by place and tool; a value for each outcome */
    size_t listed_tools;     /* of all places */
    _Atomic uint64_t outcomes[OUTCOMES];
    struct holds holds[2]; /* of reads, and of writes */

    _Atomic uint64_t census_count; /* its lowest bit picks the one that is whole */
    struct census censuses[2];

    struct chain_cell chain_head;
    _Atomic uint64_t lost_records;
    _Atomic uint64_t lost_spans;
    _Atomic uint64_t lost_logs;
    _Atomic uint64_t lost_points;
    _Atomic uint64_t spooled[OTLP_SIGNAL_COUNT];
    _Atomic uint64_t ring_peak_bytes;
    _Atomic uint64_t ring_bytes;
    _Atomic uint64_t start_unix_s;
    _Atomic uint64_t heartbeat_ns;
    _Atomic uint32_t override;
    atomic_bool last_reload_failed;
    atomic_bool pod_watch_failing;
    atomic_bool ready;
    _Atomic uint64_t alive_ns;
    _Atomic uint64_t policy_changes; /* its lowest bit picks the hash in force */
    char policy_hashes[2][POLICY_HASH_SIZE];
};
