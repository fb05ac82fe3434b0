/* Starts an engine, giving it nothing that it does not need. */
#pragma once

#include "engine/orders.h"
#include "supervisor/context.h"

/* Returns once the engine is confined and ready. Logs the cause of a failure. */
int spawn_engine(struct supervisor *supervisor);

/* Never waits. Descriptors are sent up to the first that is -1. */
int spawn_order(struct supervisor *supervisor, const struct order *order, int fd, int other_fd);

void spawn_kill_engine(struct supervisor *supervisor);

/* In a new child: closes all but stderr and the `kept` descriptors, of which any may be -1, and
 * unmaps all of the probes' memory but `kept_memory`. Logs the cause of a failure. */
int spawn_isolate(int *kept, size_t count, const void *kept_memory);

/* Call when it has been waited for. */
void spawn_forget_engine(struct supervisor *supervisor);
