/* Talks to the running gates that share a state directory, through STATE/control/PID.sock. */
#pragma once

#include "base/buf.h"

#define DEFAULT_STATE_PATH "/var/lib/callgate"
#define CONTROL_PATIENCE_S 30

typedef void control_reply_fn(void *context, pid_t gate, struct text reply);

/* A request is one packet of up to 64 KiB. Its reply is all the packets until the gate hangs up.
 *
 *   "reload"           Reads the policy, the mode and the accepted pins again. The reply is "ok"
 *                      once they are in force, or "error: " and why.
 *   "approvals TEXT"   The reply is what history_serve_approvals() makes of TEXT.
 *
 * Returns how many gates replied, which may be 0. If one that is running did not, logs the cause
 * and returns a negative errno, after asking the others. */
int control_ask_all(const char *state_path, struct text request, control_reply_fn *take_reply,
                    void *context);

/* The same for a document: "status", "survey" or "inventory". A gate that says "error:"
 * or nothing for `patience_s` did not reply. */
int control_fetch_all(const char *state_path, const char *document, unsigned patience_s,
                      control_reply_fn *take_reply, void *context);

/* Sends "reload", and logs each error. Returns how many gates reloaded, or a negative errno. */
int control_reload_all(const char *state_path);
