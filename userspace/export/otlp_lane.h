/* The thread that batches and sends spans, or logs. Allowed calls wait for it in memory, and are
 * given up in time. All else waits in the spool if it can, and is kept while no collector answers.
 */
#pragma once

#include "export/otlp_losses.h"
#include "otlp/config.h"

struct lane;

/* The pointers are borrowed. */
struct lane_setup {
    const struct otlp_target *target;
    struct otlp_origin origin;
    struct otlp_losses *losses;
    const char *state_path; /* or NULL */
    uint64_t spool_bytes;
    bool lossless;
};

/* Opens the spool, and starts no thread. NULL if memory has run out. */
struct lane *lane_new(const struct lane_setup *setup);
int lane_start(struct lane *lane);
void lane_free(struct lane *lane);

/* -1 without a spool. */
int lane_spool_fd(const struct lane *lane);

bool lane_carries(const struct lane *lane, const struct entry *entry);

/* For any thread. The first counts items that found no room on their way here, and takes no lock.
 */
void lane_note_overflow(struct lane *lane, uint64_t count);
void lane_report_overflow(struct lane *lane);

/* For the one thread that feeds it. The first is false while it is too early for the spool. */
bool lane_begin_spooling(struct lane *lane);
void lane_add(struct lane *lane, struct queue_item packed_entry, const struct entry *entry);

/* Flushes until `deadline_ns`, stops the thread, and counts what is left in memory. A lossless
 * lane goes on for as long as the collector keeps taking items. */
void lane_close(struct lane *lane, uint64_t deadline_ns);
void lane_join(struct lane *lane);
