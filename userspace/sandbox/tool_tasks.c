/* The tools that make, list and end tasks, and tell their past. */
#include <errno.h>
#include <inttypes.h>

#include "audit/emit.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "sandbox/execution.h"
#include "sandbox/job.h"
#include "sandbox/task_events.h"

#define CREATE_PATIENCE_MS 45000
#define USUAL_PAGE 50
#define ID_TIME_DIGITS 11

/* Prints the first that is missing of the programs that the first process and transfers need. */
static const char probe_script[] = "for name in sleep cat chmod dd head mkdir tail wc; do\n"
                                   "  command -v $name >/dev/null || { printf $name; exit 1; }\n"
                                   "done\n";

static void add_task_members(struct buf *out, const struct task *task)
{
    emit_string(out, "task_id", task->id);
    emit_string(out, "state", task->is_running ? "running" : "stopped");
    emit_string(out, "image", task->image);
    emit_flag(out, "network", task->has_network);
    emit_unix_ms(out, "created_at", task->created_unix_ms);
    emit_unix_ms(out, "expires_at", task->expires_unix_ms);
}

static int plan_task(struct job *job)
{
    const struct sandbox_settings *settings = job->workshop->settings;
    struct task *task = &job->task;

    snprintf(task->image, sizeof(task->image), "%s",
             job_text(job, "image").ptr ?: settings->images[0]);
    task->has_network = job_flag(job, "network");
    task->is_running = true;
    task->created_unix_ms = unix_ns() / NS_PER_MS;
    task->expires_unix_ms =
        task->created_unix_ms + 1000 * job_number(job, "lifetime_seconds", settings->lifetime_s);
    snprintf(task->id, sizeof(task->id), "%0*" PRIx64, ID_TIME_DIGITS, task->created_unix_ms);
    if (random_hex(task->id + ID_TIME_DIGITS, TASK_ID_LEN - ID_TIME_DIGITS) < 0)
        return trouble_set(&job->trouble, TROUBLE_INTERNAL, "no random numbers");
    return 0;
}

static int probe(struct job *job)
{
    AUTO(execution_free) struct execution run = { job->task.id, .streams.limit = KIB };

    if (execution_run_script(&job->workshop->containers, &run, probe_script,
                             (const char *[]){ NULL }, &job->trouble) < 0)
        return TROUBLE;
    if (run.was_cut || run.exit_code != 0)
        return trouble_set(&job->trouble, TROUBLE_IMAGE_UNFIT, "%s cannot run %s", job->task.image,
                           run.streams.out.total ? buf_string(&run.streams.out.head) : "/bin/sh");
    return 0;
}

/* The first event is what makes the container a task. */
static int bring_up(struct job *job, struct text image_id)
{
    AUTO(buf_free) struct buf details = { 0 };
    const struct task *task = &job->task;

    if (containers_launch(&job->workshop->containers, task, image_id, &job->trouble) < 0 ||
        probe(job) < 0)
        return TROUBLE;
    if (job->cancelled)
        return trouble_set(&job->trouble, TROUBLE_CANCELLED, "the call was cancelled");
    emit_open(&details, NULL, "{");
    emit_string(&details, "image", task->image);
    emit_text(&details, "image_id", image_id);
    emit_flag(&details, "network", task->has_network);
    emit_unix_ms(&details, "expires_at", task->expires_unix_ms);
    return job_note(job, "created", &details);
}

static int make_place(struct job *job)
{
    AUTO(task_list_free) struct task_list tasks = { 0 };
    struct workshop *workshop = job->workshop;

    if (containers_list(&workshop->containers, &tasks, &job->trouble) < 0)
        return TROUBLE;
    if (tasks.count >= workshop->settings->tasks)
        return trouble_set(&job->trouble, TROUBLE_TASK_LIMIT,
                           "the limit on tasks, stopped ones included, is %" PRIu64,
                           workshop->settings->tasks);
    task_events_prune(workshop->premises.events, &tasks, TASK_EVENTS_MAX_TASKS);
    return 0;
}

int tool_task_create(struct job *job)
{
    AUTO(buf_free) struct buf image_id = { 0 };
    struct workshop *workshop = job->workshop;
    struct trouble second;

    if (job_flag(job, "network") && !workshop->settings->network)
        return trouble_set(&job->trouble, TROUBLE_NETWORK, "the operator permits no network");
    AUTO(closep)
    int lock = premises_lock(&workshop->premises, PREMISES_TASKS_LOCK, CREATE_PATIENCE_MS,
                             &job->cancelled);
    if (lock < 0)
        return trouble_set(&job->trouble, lock == -EWOULDBLOCK ? TROUBLE_OVERLOAD : TROUBLE_STATE,
                           "cannot get a turn to create a task: %s", strerror(-lock));
    if (make_place(job) < 0 || plan_task(job) < 0 ||
        containers_find_image(&workshop->containers, job->task.image, &image_id, &job->trouble) < 0)
        return TROUBLE;

    int r = bring_up(job, buf_text(&image_id));
    if (r < 0 && containers_remove(&workshop->containers, job->task.id, &second) < 0)
        log_warning("a half-made task will be removed later: %s", second.message);
    expiry_wake(&workshop->expiry);
    if (r == 0)
        add_task_members(&job->result, &job->task);
    return r;
}

int tool_task_list(struct job *job)
{
    AUTO(task_list_free) struct task_list tasks = { 0 };
    const char *after = job_text(job, "cursor").ptr ?: "", *next_cursor = NULL;
    uint64_t room = job_number(job, "limit", USUAL_PAGE);
    struct buf *out = &job->result;

    if (containers_list(&job->workshop->containers, &tasks, &job->trouble) < 0)
        return TROUBLE;
    emit_open(out, "tasks", "[");
    for (size_t i = 0; i < tasks.count && !next_cursor; i++) {
        const struct task *task = &tasks.items[i];
        if (strcmp(task->id, after) <= 0 || task->expires_unix_ms <= unix_ns() / NS_PER_MS ||
            !task_events_exist(job->workshop->premises.events, task->id))
            continue;
        if (room-- == 0) {
            next_cursor = after;
            continue;
        }
        emit_open(out, NULL, "{");
        add_task_members(out, task);
        buf_add_char(out, '}');
        after = task->id;
    }
    buf_add_char(out, ']');
    emit_known_text(out, "next_cursor", text_of(next_cursor));
    return 0;
}

/* Neither waits for a running command, and to end a task twice is no error. */
static int end_task(struct job *job, bool removes)
{
    AUTO(buf_free) struct buf details = { 0 };
    const struct containers *containers = &job->workshop->containers;
    bool dry_run = job_flag(job, "dry_run"), exists = job_find_task(job) == 0;
    int changed = exists && (removes || job->task.is_running);

    if (!exists && job->trouble.kind != TROUBLE_TASK_ENDED)
        return TROUBLE;
    if (changed && !dry_run) {
        if (!job_flag(job, "confirm"))
            return trouble_set(&job->trouble, TROUBLE_UNCONFIRMED,
                               "this would end task %s for good, with its processes and files",
                               job->task.id);
        changed = (removes ? containers_remove : containers_stop)(containers, job->task.id,
                                                                  &job->trouble);
        if (changed < 0)
            return TROUBLE;
        if (changed)
            job_note_afterwards(job, removes ? "deleted" : "stopped", &details);
    }
    emit_text(&job->result, "task_id", job_text(job, "task_id"));
    emit_string(&job->result, "state", removes || !exists ? "deleted" : "stopped");
    emit_flag(&job->result, "changed", changed);
    emit_flag(&job->result, "dry_run", dry_run);
    return 0;
}

int tool_task_stop(struct job *job)
{
    return end_task(job, false);
}

int tool_task_delete(struct job *job)
{
    return end_task(job, true);
}

int tool_task_logs(struct job *job)
{
    const char *id = job_text(job, "task_id").ptr;
    uint64_t position = strtoull(job_text(job, "cursor").ptr ?: "0", NULL, 10);
    struct buf *out = &job->result;

    emit_open(out, "events", "[");
    int r = task_events_read(job->workshop->premises.events, id, &position,
                             job_number(job, "limit", USUAL_PAGE), out);
    if (r == -ENOENT)
        return trouble_set(&job->trouble, TROUBLE_TASK_UNKNOWN, "there is no task %s", id);
    if (r == -EINVAL)
        return trouble_set(&job->trouble, TROUBLE_ARGUMENT,
                           "/cursor is not a next_cursor of this task's events");
    if (r < 0)
        return trouble_set(&job->trouble, TROUBLE_STATE, "cannot read the task's events: %s",
                           strerror(-r));
    buf_add_char(out, ']');
    if (position)
        buf_printf(out, ",\"next_cursor\":\"%" PRIu64 "\"", position);
    return 0;
}
