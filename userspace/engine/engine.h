/* The unprivileged process: reads the ring, judges, answers holds and exports. */
#pragma once

#include "engine/link.h"
#include "export/reporter.h"
#include "policy/policy.h"

/* A stream that `run` or --pid named, and the process that they named. */
struct named_stream {
    uint32_t id;
    struct identity root;
};

struct engine_setup {
    const struct policy *policy;
    struct reporter *reporter; /* not started */
    const struct named_stream *named;
    size_t named_count;
    struct board *board;
    struct link link;
    int ring_fd;
    int lifeline_fd; /* the engine writes a byte when it is ready, and leaves at end of file */
};

/* Gives up all privilege, then works until the lifeline ends. Returns an exit status. */
int engine_run(const struct engine_setup *setup);
