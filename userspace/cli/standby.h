/* Tells an uninstall from an upgrade: only in an upgrade has a successor started when we stop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sleeps until SIGTERM or SIGINT, and says whether another process stands by for the same
 * state directory, then or within `grace_ns`. Of several that stop at once, one is not relieved.
 * Logs why it fails. */
int standby_until_stopped(const char *state_path, uint64_t grace_ns, bool *ret_relieved);
