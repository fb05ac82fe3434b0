/* The socket through which `status`, `mode`, `pin` and `approve` reach this gate; see
 * cli/control.h. Whatever its mode, it answers only root and the user that the gate runs as. */
#pragma once

#include "supervisor/context.h"

/* Logs the cause of a failure. */
int control_open(struct supervisor *supervisor, const char *state_path);

/* What to wait on, or -1; and what to call when it is readable. */
int control_fd(const struct supervisor *supervisor);
void control_serve(struct supervisor *supervisor);

/* Drops a client that has said nothing since the last tick. */
void control_tick(struct supervisor *supervisor);

void control_close(struct supervisor *supervisor);
