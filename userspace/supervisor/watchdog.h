/* Replaces an engine that hangs, and shows those who watch over us that we do not: the waker,
 * /healthz and systemd. */
#pragma once

#include "supervisor/context.h"

void watchdog_say_ready(const struct supervisor *supervisor);

/* Call twice a second. Patience is counted in calls, since we may have been frozen as well. */
void watchdog_tick(struct supervisor *supervisor);
