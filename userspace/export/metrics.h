/* Serves /metrics, /healthz and /readyz. */
#pragma once

#include "base/buf.h"
#include "export/report.h"

/* Binds ADDR:PORT and listens. Returns the socket, or logs the cause and returns a negative errno.
 */
int metrics_listen(const char *address);

/* Plain data, so that it can live in memory that outlasts an engine. All zeroes to start with. */
struct metrics;
size_t metrics_size(void);

/* For one thread only. None of them waits. */
void metrics_count_decision(struct metrics *metrics, const struct decision_report *report);
void metrics_count_effect(struct metrics *metrics, const struct effect_report *report);
void metrics_count_event(struct metrics *metrics, const struct event_report *report);
void metrics_set_policy(struct metrics *metrics, const char *policy_hash);
void metrics_set_ready(struct metrics *metrics, bool ready);

/* For any thread: those that write records and spans count what they lose. */
void metrics_count_lost_records(struct metrics *metrics, uint64_t count);
void metrics_count_lost_spans(struct metrics *metrics, uint64_t count);

bool metrics_is_ready(const struct metrics *metrics);

/* Adds every metric in the text format of Prometheus. */
void metrics_add_text(const struct metrics *metrics, struct buf *out);

/* Starts a thread that answers on the socket until the process ends. */
int metrics_serve(struct metrics *metrics, int listen_fd);
