/* The unprivileged process: reads the ring, judges, answers holds and exports. */
#pragma once

#include "engine/link.h"
#include "export/reporter.h"
#include "policy/policy.h"

/* A stream that `run` or --pid named, and the process that they named. */
struct named_stream {
    uint32_t id;
    struct identity root;
    struct party party; /* its caller; the workload is the reader's */
    bool inherited;     /* with an earlier gate's probes */
};

struct engine_setup {
    struct policy *policy; /* the engine's own copy, by fork() */
    const struct policy_options *policy_options;
    struct metrics *metrics;     /* engine_run() needs them; its parts accept NULL */
    int metrics_fd;              /* -1 without --listen */
    const struct access *access; /* or NULL */
    bool serves_inventory;
    struct reporter *reporter; /* not started */
    const struct named_stream *named;
    size_t named_count;
    const struct atlas *atlas; /* NULL without --kubernetes */
    struct board *board;
    struct link link;
    int ring_fd;
    int answers_fd;  /* from resolvers and previewers */
    int lifeline_fd; /* the engine writes a byte when it is ready, takes orders, and leaves at its
                        end */
};

/* Gives up all privilege, then works until the lifeline ends. Returns an exit status. */
int engine_run(const struct engine_setup *setup);
