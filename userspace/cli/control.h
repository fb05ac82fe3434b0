/* Talks to the running gates that share a state directory, through STATE/control/PID.sock. */
#pragma once

#include "base/buf.h"

#define DEFAULT_STATE_PATH "/var/lib/callgate"

/* A request is up to 64 KiB, and a reply up to 128 KiB.
 *
 *   "reload"           Reads the policy, the mode and the accepted pins again. The reply is "ok"
 *                      once they are in force, or "error: " and why.
 *   "approvals TEXT"   The reply is what history_serve_approvals() makes of TEXT.
 *   "status"           The reply is what status_describe() makes.
 *
 * Returns how many gates replied, which may be 0. If one that is running did not, logs the cause
 * and returns a negative errno, after asking the others. */
int control_ask_all(const char *state_path, struct text request,
                    void (*take_reply)(void *context, pid_t gate, struct text reply),
                    void *context);

/* Sends "reload", and logs each error. Returns how many gates reloaded, or a negative errno. */
int control_reload_all(const char *state_path);
