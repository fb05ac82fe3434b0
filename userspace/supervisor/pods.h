/* Keeps a watcher of this node's pods running, and follows the atlas that it writes. All of these
 * do nothing without --kubernetes. */
#pragma once

#include "supervisor/context.h"

/* Starts the watcher. Logs the cause of a failure, which is -EINVAL if the set-up is at fault. */
int pods_begin(struct supervisor *supervisor);

/* Waits a little for the first list, once the probes are loaded. */
void pods_await_list(struct supervisor *supervisor);

/* Read-only, also for a child. NULL without --kubernetes. */
const struct atlas *pods_atlas(const struct supervisor *supervisor);

/* Where that process runs, as far as is known now. */
void pods_locate(const struct supervisor *supervisor, pid_t pid, struct placement *ret);

/* Acts on what has changed in the atlas. It costs next to nothing if nothing has. */
void pods_catch_up(struct supervisor *supervisor);

/* Call pods_serve() when this is readable. It may be -1. */
int pods_fd(const struct supervisor *supervisor);
void pods_serve(struct supervisor *supervisor);

void pods_tick(struct supervisor *supervisor);
void pods_free(struct supervisor *supervisor);
