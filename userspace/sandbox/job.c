#include "sandbox/job.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/task_events.h"

#define TASK_PATIENCE_MS 10000 /* models send several calls at once */

struct text job_text(struct job *job, const char *name)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *string = json_member(job->arguments, name);

    if (!string)
        return (struct text){ 0 };
    struct text decoded = json_decode(string, &scratch);
    const char *copy = scratch.failed ? NULL : arena_copy(&job->arena, decoded);
    /* Carrying on with another value than the caller's could do harm. */
    if (!copy) {
        log_errno(-ENOMEM, "cannot read an argument");
        _exit(EXIT_FAILURE);
    }
    return (struct text){ copy, decoded.len };
}

uint64_t job_number(const struct job *job, const char *name, uint64_t usual)
{
    uint64_t number;

    return json_read_count(json_member(job->arguments, name), &number) ? number : usual;
}

bool job_flag(const struct job *job, const char *name)
{
    return json_is(json_member(job->arguments, name), JSON_KIND_TRUE);
}

int job_find_task(struct job *job)
{
    AUTO(task_list_free) struct task_list tasks = { 0 };
    const char *id = job_text(job, "task_id").ptr;

    if (!task_events_exist(job->workshop->premises.events, id))
        return trouble_set(&job->trouble, TROUBLE_TASK_UNKNOWN, "there is no task %s", id);
    if (containers_list(&job->workshop->containers, &tasks, &job->trouble) < 0)
        return TROUBLE;
    const struct task *task = task_list_find(&tasks, id);
    if (!task || task->expires_unix_ms <= unix_ns() / NS_PER_MS)
        return trouble_set(&job->trouble, TROUBLE_TASK_ENDED, "task %s has expired or was deleted",
                           id);
    job->task = *task;
    return 0;
}

int job_enter_task(struct job *job)
{
    const struct premises *premises = &job->workshop->premises;
    const char *id = job_text(job, "task_id").ptr;

    job->task_lock = premises_lock(premises, id, TASK_PATIENCE_MS, &job->cancelled);
    if (job->cancelled)
        return trouble_set(&job->trouble, TROUBLE_CANCELLED, "the call was cancelled");
    if (job->task_lock == -EWOULDBLOCK)
        return trouble_set(&job->trouble, TROUBLE_TASK_BUSY, "another call is using task %s", id);
    if (job->task_lock < 0)
        return trouble_set(&job->trouble, TROUBLE_STATE, "cannot lock the task: %s",
                           strerror(-job->task_lock));
    if (job_find_task(job) < 0)
        return TROUBLE;
    if (!job->task.is_running)
        return trouble_set(&job->trouble, TROUBLE_TASK_ENDED, "task %s has stopped", id);
    if (task_events_are_full(premises->events, id))
        return trouble_set(&job->trouble, TROUBLE_TASK_LOG_FULL,
                           "task %s has as many events as one can have", id);
    return 0;
}

static int add_event(const struct job *job, const char *event, struct buf *details)
{
    if (details->len)
        buf_add_char(details, '}');
    int r = details->failed ? -ENOMEM
                            : task_events_add(job->workshop->premises.events, job->task.id, event,
                                              buf_text(details));
    buf_clear(details);
    return r;
}

int job_note(struct job *job, const char *event, struct buf *details)
{
    int r = add_event(job, event, details);

    if (r < 0)
        return trouble_set(&job->trouble, TROUBLE_STATE, "cannot write the task's events: %s",
                           strerror(-r));
    return 0;
}

void job_note_afterwards(struct job *job, const char *event, struct buf *details)
{
    int r = add_event(job, event, details);

    if (r < 0)
        log_errno(r, "task %s lacks the event '%s'", job->task.id, event);
}

int job_out_of_memory(struct job *job)
{
    return trouble_set(&job->trouble, TROUBLE_INTERNAL, "out of memory");
}
