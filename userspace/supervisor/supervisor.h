/* The privileged process: loads the probes, attaches, signals and rewrites, and keeps an engine
 * running. It parses nothing from the wire. */
#pragma once

#include <sys/types.h>

#include "export/access.h"
#include "export/metrics.h"
#include "policy/policy.h"
#include "workload/selection.h"

struct kubernetes_options {
    const char *credentials; /* the folder of `token` and `ca.crt`, or NULL for the pod's own */
    struct selection selection;
};

struct supervisor_options {
    const struct policy_options *policy;
    int log_fd;
    bool log_is_kept;       /* `log_fd` is the socket of a log_keeper */
    const char *state_path; /* or NULL */
    const char *bpffs;      /* or NULL */
    const char *listen;     /* ADDR:PORT, or NULL */
    struct access_paths access;
    enum metrics_names metrics_names;

    /* The scope: a command to start, or any of the rest. */
    char *const *command;
    const char *user;           /* to run the command as, or NULL */
    bool isolate;               /* in a sandbox */
    const char *const *exposed; /* what else it can read there */
    size_t exposed_count;
    const pid_t *pids;
    size_t pid_count;
    const char *const *cgroups;
    size_t cgroup_count;
    bool all;
    const struct kubernetes_options *kubernetes; /* or NULL */

    void (*on_ready)(void); /* called once calls are being watched; may be NULL */
};

static inline bool supervisor_selects_pods(const struct supervisor_options *options)
{
    return options->kubernetes && !selection_is_everything(&options->kubernetes->selection);
}

/* Runs until the command has ended or, without one, until it is told to stop. Returns the
 * command's wait status, or 0. Logs the cause of a failure and returns a negative errno, which is
 * -EINVAL where the options are at fault. */
int supervisor_run(const struct supervisor_options *options);
