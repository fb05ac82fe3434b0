/* Finds and removes what dead gates have left pinned. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Removes those that have nothing left to guard, and with `warn`, mentions the rest. */
void leftovers_survey(int root_fd, const char *own_gate, bool warn);

struct clearance {
    size_t gates;   /* removed */
    size_t waiting; /* reads and writes that went on unjudged */
    size_t running; /* gates that were left alone */
    size_t cgroups; /* removed */
    size_t failures;
};

/* Of the gates that had this state directory or, with NULL, of all. Waits that long for those that
 * are running to end. Logs the cause of each failure. */
struct clearance leftovers_clear(const char *bpffs, const char *state_path, uint64_t wait_ns);
