#include "sandbox/expiry.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/worker.h"
#include "sandbox/task_events.h"

#define USUAL_PAUSE_MS 30000 /* other servers may have made tasks meanwhile */
#define LOCK_PATIENCE_MS 120000

static void remove_task(const struct expiry *expiry, const struct task *task, bool is_complete)
{
    struct trouble trouble;

    int r = containers_remove(expiry->containers, task->id, &trouble);
    if (r < 0)
        log_warning("task %s is due to go: %s", task->id, trouble.message);
    if (r > 0 && is_complete &&
        (r = task_events_add(expiry->premises->events, task->id, "expired", TEXT(""))) < 0)
        log_errno(r, "cannot note that task %s expired", task->id);
}

/* Returns when to look again. */
static uint64_t remove_due_tasks(struct expiry *expiry)
{
    AUTO(task_list_free) struct task_list tasks = { 0 };
    uint64_t next_unix_ms = unix_ns() / NS_PER_MS + USUAL_PAUSE_MS;
    struct trouble trouble;

    AUTO(closep)
    int lock =
        premises_lock(expiry->premises, PREMISES_TASKS_LOCK, LOCK_PATIENCE_MS, &expiry->stopping);
    if (lock >= 0 && containers_list(expiry->containers, &tasks, &trouble) < 0)
        log_debug("%s", trouble.message);
    for (size_t i = 0; i < tasks.count; i++) {
        const struct task *task = &tasks.items[i];
        bool is_complete = task_events_exist(expiry->premises->events, task->id);
        if (is_complete && task->expires_unix_ms > unix_ns() / NS_PER_MS)
            next_unix_ms = MIN(next_unix_ms, task->expires_unix_ms);
        else
            remove_task(expiry, task, is_complete);
    }
    return next_unix_ms;
}

static void *run(void *context)
{
    struct expiry *expiry = context;
    eventfd_t count;

    do {
        int64_t pause_ms = (int64_t)remove_due_tasks(expiry);
        pause_ms -= (int64_t)(unix_ns() / NS_PER_MS);
        if (poll(&(struct pollfd){ expiry->wake_fd, POLLIN, 0 }, 1,
                 (int)MIN(MAX(pause_ms, 1), USUAL_PAUSE_MS)) > 0)
            eventfd_read(expiry->wake_fd, &count);
    } while (!expiry->stopping);
    return NULL;
}

int expiry_start(struct expiry *expiry)
{
    expiry->wake_fd = eventfd(0, EFD_CLOEXEC);
    int r = expiry->wake_fd < 0 ? -errno : worker_start(&expiry->thread, run, expiry);
    if (r < 0)
        closep(&expiry->wake_fd);
    expiry->is_started = r == 0;
    return r;
}

void expiry_stop(struct expiry *expiry)
{
    if (!expiry->is_started)
        return;
    expiry->stopping = true;
    expiry_wake(expiry);
    pthread_join(expiry->thread, NULL);
    closep(&expiry->wake_fd);
    expiry->is_started = false;
}

void expiry_wake(const struct expiry *expiry)
{
    eventfd_write(expiry->wake_fd, 1);
}
