/* What was done to each task: a file of JSON lines, named by its id, that outlives it. A task is
 * complete once it has one. Failures are negative errnos. For any thread and any process. */
#pragma once

#include "sandbox/containers.h"

#define TASK_EVENTS_MAX_BYTES (4 * MIB) /* of one task's; those that end it still fit */
#define TASK_EVENTS_MAX_TASKS 10000

/* Adds RFC 3339 in UTC, as a JSON member. */
void emit_unix_ms(struct buf *out, const char *name, uint64_t unix_ms);

/* `details` is a JSON object, or empty. It has reached the disk when this returns 0. */
int task_events_add(int directory, const char *id, const char *event, struct text details);

bool task_events_exist(int directory, const char *id);
bool task_events_are_full(int directory, const char *id);

/* Adds up to `limit` events from `*position` on, as elements of a JSON array, and moves `*position`
 * on, or to 0 at the end. -EINVAL if no event starts there. */
int task_events_read(int directory, const char *id, uint64_t *position, size_t limit,
                     struct buf *out);

/* Forgets the oldest tasks that no longer exist, until fewer than `most` are remembered. */
void task_events_prune(int directory, const struct task_list *existing, size_t most);
