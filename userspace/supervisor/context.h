/* What the parts of the supervisor share. Only its first thread touches this. */
#pragma once

#include "base/buf.h"
#include "base/table.h"
#include "engine/engine.h"
#include "supervisor/child.h"
#include "supervisor/probes.h"
#include "supervisor/supervisor.h"
#include "supervisor/worker.h"

struct engine_process {
    pid_t pid; /* 0 while there is none */
    int link_fd;
    int lifeline_fd;
    uint64_t started_ns;
};

struct supervisor {
    const struct supervisor_options *options;
    struct probes probes;
    struct child child;
    struct engine_process engine;
    struct exchange *exchange;
    struct reporter *reporter;
    struct named_stream *named;
    size_t named_count;

    struct table targets;  /* processes that may be stopped, by pid */
    struct table resuming; /* those that are to be continued */
    struct table saved;    /* contracts, by stream id */
    size_t saved_bytes;
    struct table outboxes; /* undelivered answers, by stream id */
    size_t outbox_bytes;

    /* A first contact must not queue behind a detach or a slow disk. */
    struct worker *attacher;
    struct worker *chores;

    int state_fd;
    char boot_id[37];
    int peek_pipe[2];
    int signal_fd;
    bool told_to_stop;
    bool stopping; /* the engine is expected to exit */
};
