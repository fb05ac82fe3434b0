/* Pins our probes while some server may be closed, so that they outlive us. They lie in
 * BPFFS/callgate/GATE/BUILD. A gate is a state directory, a scope and a pid namespace; whoever runs
 * it has its directory locked. */
#pragma once

#include "supervisor/context.h"

#define ANCHOR_STATE_CHARS 16 /* a gate's name starts with these, which stand for its state */

void anchor_name_state(const char *state_path, char ret[ANCHOR_STATE_CHARS + 1]);

/* Whether a gate of that name can have nothing more to do once its processes have gone. */
bool anchor_names_pids(const char *gate);

/* Names our gate, and locks its directory if it has one. Both log the cause of a failure. */
int anchor_find(struct supervisor *supervisor, const int *cgroup_fds, size_t cgroup_count);
int anchor_drop(struct supervisor *supervisor);

/* Does nothing if they are not pinned. */
void anchor_weigh(struct supervisor *supervisor);

static inline bool anchor_is_down(const struct supervisor *supervisor)
{
    return supervisor->anchor.build_fd >= 0;
}

void anchor_free(struct supervisor *supervisor);
