/* Runs one program in a task, and leaves nothing of it running if it overstays. */
#pragma once

#include <stdatomic.h>

#include "sandbox/containers.h"
#include "sandbox/streams.h"

struct execution {
    const char *task_id;
    struct text argv;        /* a JSON array */
    struct text environment; /* a JSON array of NAME=VALUE, or empty */
    const char *directory;   /* NULL: the workspace */
    struct text input;
    uint64_t timeout_s;
    const atomic_bool *cancelled; /* counts as a timeout; may be NULL */

    /* The outcome. Set `streams.limit` first. */
    struct streams streams;
    bool began;      /* also after trouble: it may have run */
    bool was_cut;    /* every process in the task was killed, and there is no exit code */
    bool ended_task; /* that took stopping the task */
    uint64_t exit_code;
    uint64_t duration_ms;
};

void execution_free(struct execution *execution);

int execution_run(const struct containers *containers, struct execution *execution,
                  struct trouble *trouble);

/* Runs a script of ours with /bin/sh, in place of `argv`. The words end with NULL. */
int execution_run_script(const struct containers *containers, struct execution *execution,
                         const char *script, const char *const *words, struct trouble *trouble);
