/* Turns decisions and events into records and spans. Reporting only queues: a stalled log or
 * collector never delays the caller, and what a full queue drops is counted in a `gap` record. */
#pragma once

#include "base/macro.h"
#include "export/metrics.h"

struct reporter_options {
    int log_fd;       /* borrowed */
    bool log_is_kept; /* `log_fd` is the socket of a log_keeper */
    bool names_head;  /* say on stderr, at the end, where a kept log's chain has got to */
    const char *policy_hash;
    const char *state_path; /* where to spool, or NULL */
    bool lossless;          /* wait for a slow log or collector instead, as `check` can afford to */
    uint64_t *last_seq;     /* where to count records if that must outlive this process, or NULL */
    struct metrics *metrics; /* to export, and to count losses in; or NULL */
};

/* The spools, which a process must keep open to start the reporter. -1 for none. */
struct reporter_fds {
    int spans, logs;
};

struct reporter;

/* Reads the OTEL_* variables and the files they name, and opens the spools. It starts no thread, so
 * it may be called before fork() and before privileges are dropped. Logs the cause of a failure. */
int reporter_new(const struct reporter_options *options, struct reporter **ret);

struct reporter_fds reporter_fds(const struct reporter *reporter);

/* Starts the threads. They need no privilege and create no file. */
int reporter_start(struct reporter *reporter);

/* For the records and spans from here on. For the same thread as the next three. */
void reporter_set_policy_hash(struct reporter *reporter, const char *policy_hash);

/* These are for one thread only, and copy what they need. The first returns its span. */
struct trace_context reporter_decision(struct reporter *reporter,
                                       const struct decision_report *report);
void reporter_effect(struct reporter *reporter, const struct effect_report *report);
void reporter_event(struct reporter *reporter, const struct event_report *report);

/* Flushes, for a bounded time, and stops the threads. Negative errno if records were lost. */
int reporter_stop(struct reporter *reporter);

void reporter_free(struct reporter *reporter);
DEFINE_AUTO(struct reporter *, reporter_free)
