/* Records the time for which no agent ran. STATE/presence has a file for each scope, whose time of
 * change is when its agent was last known to be there. */
#pragma once

#include "supervisor/context.h"

/* Reports a gap if an earlier agent had this scope and state. */
void absence_end(struct supervisor *supervisor);
void absence_tick(struct supervisor *supervisor);
void absence_begin(struct supervisor *supervisor);
