/* Tells the probes which processes are in scope. Functions log the cause of a failure. */
#pragma once

#include "supervisor/context.h"

/* What the options name, opened and checked before any probe is loaded. */
struct scope_plan {
    struct gate_scope scope;
    int cgroup_fds[GATE_CGROUPS];
};

/* Also fills in `supervisor->named`, but for the streams' ids. */
int scope_prepare(struct supervisor *supervisor, struct scope_plan *plan);
void scope_plan_free(struct scope_plan *plan);

/* Whether anything in scope could be held under this policy. */
bool scope_may_hold(const struct supervisor *supervisor, const struct policy *policy);

/* Tells the probes what to hold. Fails, changing nothing, if that is more than this node can. */
int scope_follow_policy(struct supervisor *supervisor, const struct policy *policy);

/* Gives each named process's stdin and stdout a stream. Nothing is captured yet. */
int scope_open_streams(struct supervisor *supervisor);

/* Brings in the named processes and their descendants, once the probes are attached. */
int scope_enrol(struct supervisor *supervisor);

/* Whether a process that `run`'s command left behind is, or may yet be, the server. */
bool scope_has_heir(struct supervisor *supervisor);
