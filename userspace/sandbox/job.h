/* One call of a tool, on a thread of its own. Its arguments have passed the tool's schema. */
#pragma once

#include "base/arena.h"
#include "sandbox/expiry.h"
#include "sandbox/previewer.h"
#include "json/json.h"

/* What all jobs share. */
struct workshop {
    const struct sandbox_settings *settings;
    struct premises premises;
    struct containers containers;
    struct expiry expiry;
    struct previewer previewer;
};

struct job {
    struct workshop *workshop;
    const struct json_node *arguments;
    struct buf subject; /* its command line or path, with secrets masked, for the task's events */
    atomic_bool cancelled;

    struct buf result; /* a JSON object */
    struct trouble trouble;
    bool may_have_acted; /* even if it failed */

    struct task task; /* once found */
    int task_lock;    /* -1 until taken */
    struct arena arena;
};

/* A tool returns 0, having added members to the `result` that is opened for it, or TROUBLE. */
typedef int tool_fn(struct job *job);

tool_fn tool_task_create, tool_task_list, tool_task_stop, tool_task_delete, tool_task_logs;
tool_fn tool_task_exec, tool_task_upload, tool_task_download, tool_preview, tool_apply;

/* Arguments. A text ends in NUL and lasts as long as the job; `ptr` is NULL if it is absent. */
struct text job_text(struct job *job, const char *name);
uint64_t job_number(const struct job *job, const char *name, uint64_t usual);
bool job_flag(const struct job *job, const char *name);

/* Finds the task that `task_id` names. One that once existed is TROUBLE_TASK_ENDED. */
int job_find_task(struct job *job);

/* Also sees that it is running, and keeps other commands and transfers out until the job ends. */
int job_enter_task(struct job *job);

/* Adds to the task's events. `details` is a JSON object that lacks its closing brace, or empty. */
int job_note(struct job *job, const char *event, struct buf *details);

/* The same, for what has happened already and so cannot be refused. A failure is logged. */
void job_note_afterwards(struct job *job, const char *event, struct buf *details);

int job_out_of_memory(struct job *job);
