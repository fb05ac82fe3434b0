/* Takes over the probes that an earlier gate left pinned, and leaves ours to the next. */
#pragma once

#include "supervisor/context.h"

/* Both log the cause of a failure. Call the first once the probes are loaded, and the second when
 * calls can be judged. */
int takeover_begin(struct supervisor *supervisor);
int takeover_finish(struct supervisor *supervisor);

/* From here on only closed servers are held, and only if the probes stay. */
void takeover_leave(struct supervisor *supervisor);
