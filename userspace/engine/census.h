/* Counts the running servers for the fleet's gauges: once a second, and a few at a time, so that no
 * verdict waits for a node's worth of them. */
#pragma once

#include "engine/roster.h"

/* All zeroes to start with. */
struct census_taker {
    struct roster_walk walk;
    bool is_under_way;
    uint64_t due_ns;
};

/* Does what is due, and returns when to call again. */
uint64_t census_advance(struct census_taker *taker, struct engine *engine, uint64_t now_ns);
