/* A process that outlives us by a moment. Our death continues every process that we know to be
 * stopped; the waker continues those whose notice we never got to read. */
#pragma once

#include "supervisor/context.h"

/* Does nothing if there is one. Logs the cause of a failure. */
int waker_start(struct supervisor *supervisor);

/* Call once the probes are disarmed, and we have taken our last notice. */
void waker_stop(struct supervisor *supervisor);
