/* What records and spans are made from. */
#pragma once

#include <sys/types.h>

#include "policy/decision.h"
#include "workload/peer.h"
#include "workload/placement.h"

#define POLICY_HASH_SIZE 128 /* ample, with its NUL */

/* Where something happened. Any field may be NULL or 0. */
struct report_source {
    const char *server; /* the policy entry */
    const char *transport;
    const char *workload;
    const char *caller;
    const char *exe;
    pid_t pid;
    const struct placement *placement;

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

#define REPORT_MAX_LINKS 16

/* Something that a server did, or tried to. */
struct effect_report {
    const char *kind; /* "exec", "connect", "read" or "write" */
    const char *rule; /* that refuses it, or NULL */
    const char *reason;
    bool enforced;
    unsigned policy_line;
    struct text target; /* the program, address or directory; may be empty */
    uint16_t port;
    bool is_datagram;
    pid_t pid; /* that did it */
    uint64_t unix_ns;
    const struct trace_context *calls; /* those in flight, up to REPORT_MAX_LINKS of them */
    size_t call_count;
    struct text tool, id; /* if there is just one */
    struct report_source source;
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
