/* What the parts of the supervisor share. Only its first thread touches this. */
#pragma once

#include "base/buf.h"
#include "base/table.h"
#include "engine/engine.h"
#include "supervisor/child.h"
#include "supervisor/override.h"
#include "supervisor/probes.h"
#include "supervisor/supervisor.h"
#include "supervisor/worker.h"

struct engine_process {
    pid_t pid; /* 0 while there is none */
    int link_fd;
    int lifeline_fd;
    uint64_t started_ns;
};

struct rulebook {
    struct policy *policy;
    struct override_order order;
    struct policy_files files;
    struct policy_files rejected; /* those of a later policy that did not load, if any */
    bool change_seen;
    bool expiry_tried;
};

struct control {
    int directory_fd;
    int listen_fd;
    int client_fd;
    unsigned silent_ticks;
    char name[32];
};

struct anchor {
    int root_fd;
    int gate_fd;    /* locked */
    int build_fd;   /* negative unless our probes are pinned */
    bool inherited; /* they were before we came */
    bool stays;     /* we are leaving them to the next supervisor */
    char gate[48];
    char build[17];
};

struct watchdog {
    pid_t engine_pid;
    uint64_t engine_ticks; /* that it has lived for */
    uint32_t engine_beats;
    unsigned silent_ticks;
    uint64_t overdue_ticket;
    unsigned overdue_ticks;
    struct {
        uint64_t ticket;
        unsigned count;
    } recalls[GATE_SLOTS];
};

struct supervisor {
    const struct supervisor_options *options;
    struct rulebook rulebook;
    struct control control;
    struct probes probes;
    struct anchor anchor;
    struct predecessors *predecessors; /* or NULL */
    struct watchdog watchdog;
    struct presence *presence; /* or NULL */
    bool rehearsed;
    int waker_fd;
    struct child child;
    struct effects *effects;
    struct pods *pods; /* NULL without --kubernetes */
    struct engine_process engine;
    struct exchange *exchange;
    struct reporter *reporter;
    struct metrics *metrics; /* shared with the engine */
    int metrics_fd;
    struct access *access; /* shared with the engine, or NULL */
    struct access_files *access_files;
    struct named_stream *named;
    size_t named_count;

    struct table targets;  /* processes that may be stopped, by pid */
    struct table resuming; /* those that are to be continued */
    struct table saved;    /* contracts, by stream id */
    size_t saved_bytes;
    struct table outboxes; /* undelivered answers, by stream id */
    size_t outbox_bytes;
    size_t pending_contacts;
    struct table helpers;          /* by pid */
    struct table helper_of_stream; /* and kind */
    int answer_fds[2];             /* the engine's end and the helpers' */

    /* A first contact must not queue behind a file. */
    struct worker *attacher;
    struct worker *scribe;

    int state_fd; /* STATE/servers, or -1 */
    int pins_fd;
    size_t queued_pin_bytes;
    char boot_id[37];
    int peek_pipe[2];
    int signal_fd;
    bool stream_has_gone; /* and may have left connections or goroutines in the probes' tables */
    bool told_to_stop;
    bool stopping; /* the engine is expected to exit */
};
