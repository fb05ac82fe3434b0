/* A process that outlives us by a moment. Our death continues every process that we know to be
 * stopped; the waker continues those whose notice we never got to read. It also continues us if
 * we are stopped, and kills us if we stay silent. */
#pragma once

#include "supervisor/context.h"

/* Does nothing if there is one. Logs the cause of a failure. */
int waker_start(struct supervisor *supervisor);

/* Call at least once a second. */
void waker_reassure(struct supervisor *supervisor);

/* Call once the probes know that we are leaving, and we have taken our last notice. */
void waker_stop(struct supervisor *supervisor);
