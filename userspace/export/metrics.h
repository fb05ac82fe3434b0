/* Serves /metrics, /healthz and /readyz. */
#pragma once

#include "base/buf.h"
#include "export/chain.h"
#include "export/report.h"
#include "otlp/message.h"
#include "policy/policy.h"

/* Binds ADDR:PORT and listens. Returns the socket, or logs the cause and returns a negative errno.
 */
int metrics_listen(const char *address);

/* Plain data, so that it can live in memory that outlasts an engine. All zeroes to start with. */
struct metrics;
size_t metrics_size(void);

/* Which names may become labels. */
enum metrics_names {
    METRICS_NAME_TOOLS,
    METRICS_NAME_SERVERS, /* and their namespaces */
    METRICS_NAME_NONE,
};

/* Before anything is counted. */
void metrics_limit_names(struct metrics *metrics, enum metrics_names names);

/* For one thread only. None of them waits. */
void metrics_count_decision(struct metrics *metrics, const struct decision_report *report);
void metrics_count_effect(struct metrics *metrics, const struct effect_report *report);
void metrics_count_event(struct metrics *metrics, const struct event_report *report);
void metrics_count_hold(struct metrics *metrics, bool is_write, uint64_t held_ns);
void metrics_note_start(struct metrics *metrics); /* of each engine */
void metrics_note_heartbeat(struct metrics *metrics, uint64_t now_ns);
void metrics_set_override(struct metrics *metrics, enum override override);
void metrics_set_ring(struct metrics *metrics, uint64_t peak_bytes, uint64_t size_bytes);
void metrics_set_policy(struct metrics *metrics, const char *policy_hash);
void metrics_set_ready(struct metrics *metrics, bool ready);

struct metrics_server {
    const struct report_source *source;
    bool enforces;
    bool named;
    bool has_contracts;
    char grade; /* or 0 */
    size_t tools;
    size_t drifted_tools;
    const char *const *uncovered; /* kinds of gap */
    size_t uncovered_count;
};

/* For that thread too. Readers see the last census until the next one has ended. */
void metrics_begin_census(struct metrics *metrics);
void metrics_count_server(struct metrics *metrics, const struct metrics_server *server);
void metrics_end_census(struct metrics *metrics);

/* For any thread: those that write records and spans count what they lose. */
void metrics_count_lost_records(struct metrics *metrics, uint64_t count);
void metrics_count_lost_spans(struct metrics *metrics, uint64_t count);
void metrics_count_lost_logs(struct metrics *metrics, uint64_t count);
void metrics_count_lost_points(struct metrics *metrics, uint64_t count);
void metrics_set_spooled(struct metrics *metrics, enum otlp_signal signal, uint64_t count);

/* For the thread that writes records. */
void metrics_set_chain_head(struct metrics *metrics, const struct chain_head *head);

bool metrics_is_ready(const struct metrics *metrics);

/* /healthz fails once the supervisor has not said so for ten seconds. */
void metrics_note_alive(struct metrics *metrics);
bool metrics_is_alive(const struct metrics *metrics);

/* Adds every metric in the text format of Prometheus. */
void metrics_add_text(const struct metrics *metrics, struct buf *out);

/* Starts a thread that answers on the socket until the process ends. `access` may be NULL. Unless
 * `door_fd` is -1, the thread sends a socket there for each GET /inventory, and relays the packets
 * that come back, up to one that ends in a line feed. */
struct access;
int metrics_serve(struct metrics *metrics, int listen_fd, const struct access *access, int door_fd);
