/* What records and spans are made from. */
#pragma once

#include <sys/types.h>

#include "policy/decision.h"
#include "workload/peer.h"

#define POLICY_HASH_SIZE 128 /* ample, with its NUL */

/* Where something happened. Any field may be NULL or 0. */
struct report_source {
    const char *server; /* the policy entry */
    const char *transport;
    const char *workload;
    const char *caller;
    const char *exe;
    pid_t pid;

    /* Over HTTP. */
    const struct peer *peer;
    const char *http_version;
    const char *session; /* a digest of its id */
    bool caller_verified;
};

struct trace_context {
    uint8_t trace_id[16];
    uint8_t span_id[8];
    uint8_t parent_id[8]; /* zero without a caller's span */
    uint8_t flags;
};

struct decision_report {
    const struct decision *decision;
    struct report_source source;
    uint64_t start_unix_ns; /* when the server's read returned */
    uint64_t end_unix_ns;   /* when it was decided */
    bool server_may_exit;   /* refused after its head had gone */
};

/* Something other than a decision, such as a gap in coverage. */
struct event_report {
    const char *event; /* "gap", "server", ... */
    const char *kind;  /* which one: stable, like a rule id */
    const char *reason;
    struct text tool;
    struct text contract_hash;
    uint64_t count; /* left out when 0 */
    struct report_source source;
};
