/* Tells the probes which processes are in scope. Functions log the cause of a failure. */
#pragma once

#include "supervisor/context.h"

/* What the options name, opened and checked before any probe is loaded. */
struct scope_plan {
    struct gate_settings settings;
    int cgroup_fds[GATE_CGROUPS];
};

/* Also fills in `supervisor->named`, but for the streams' ids. */
int scope_prepare(struct supervisor *supervisor, struct scope_plan *plan);
void scope_plan_free(struct scope_plan *plan);

/* Gives each named process's stdin and stdout a stream. Nothing is captured yet. */
int scope_open_streams(struct supervisor *supervisor);

/* Brings in the named processes and their descendants, once the probes are attached. */
int scope_enrol(struct supervisor *supervisor);

/* Whether a process that `run`'s command left behind is, or may yet be, the server. */
bool scope_has_heir(struct supervisor *supervisor);
