/* `run --isolate`: what bubblewrap is told, so that a server sees only what its entry gives it. */
#pragma once

#include "supervisor/context.h"

/* Has the child that waits start in a sandbox. Logs the cause of a failure. */
int isolation_prepare(struct supervisor *supervisor);

/* The command in the sandbox of that bubblewrap, which passes no signal on. Without one, `outer`.
 */
pid_t isolation_find_command(pid_t outer);
