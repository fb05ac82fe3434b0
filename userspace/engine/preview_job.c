#include "engine/preview_job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"
#include "engine/tree_stamp.h"

#define NICENESS 10               /* the servers and the gate come first */
#define GRACE_NS (120 * NS_PER_S) /* beyond the commands' own limit */
#define KEPT_NS (600 * NS_PER_S)  /* a verdict that nobody comes back for */
#define MAX_REPORT_BYTES (32 * MIB)

/* The answer and the outcome's `changes` follow. */
struct report_head {
    uint64_t stamp;
    uint64_t answer_len;
    uint64_t changes_len;
    uint64_t allowed;
};

static void add_report(struct buf *out, struct report_head head, struct text answer,
                       struct text changes)
{
    head.answer_len = answer.len;
    head.changes_len = changes.len;
    buf_add(out, &head, sizeof(head));
    buf_add_text(out, answer);
    buf_add_text(out, changes);
}

static struct report_head head_of(const struct preview_job *job)
{
    struct report_head head = { 0 };

    if (job->report.len >= sizeof(head))
        memcpy(&head, job->report.ptr, sizeof(head));
    return head;
}

static void add_failure(struct buf *answer, const char *id, const char *reason)
{
    preview_add_refusal(answer, "preview.unavailable", id, reason,
                        TEXT("Nothing was written. Repeat the call, and tell the user if this "
                             "lasts."));
}

static int work(const struct preview_plan *plan, int store, const char *id, int report_fd)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };
    AUTO(buf_free) struct buf answer = { 0 }, report = { 0 };
    struct report_head head = { 0 };

    /* First, so that a change while the checks run counts as one. */
    if (plan->rules->command_count && tree_stamp(plan->repository, &head.stamp) < 0)
        add_failure(&answer, id, "the repository has too many files, or they cannot be listed");
    else
        preview_plan_try(plan, store, id, &outcome, &answer);
    head.allowed = outcome.allowed;
    add_report(&report, head, buf_text(&answer), buf_text(&outcome.changes));
    return answer.failed || outcome.changes.failed || report.failed
               ? -ENOMEM
               : file_write_all(report_fd, buf_text(&report));
}

/* Of the descriptors, it keeps only these two: with the others it could answer the engine. */
static _Noreturn void become_job(pid_t parent, const struct preview_plan *plan, int store,
                                 const char *id, int report_fd)
{
    int first = fcntl(report_fd, F_DUPFD_CLOEXEC, MAX(store, report_fd) + 1);
    int second = store < 0 ? -1 : fcntl(store, F_DUPFD_CLOEXEC, first + 1);

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || first < 0)
        _exit(EXIT_FAILURE);
    close_range(STDERR_FILENO + 1, first - 1, 0);
    if (second > first + 1)
        close_range(first + 1, second - 1, 0);
    close_range(MAX(first, second) + 1, ~0U, 0);
    prctl(PR_SET_NAME, "callgate-checks");
    setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
    _exit(work(plan, second, id, first) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int preview_job_start(struct preview_job *job, const struct preview_plan *plan, int store)
{
    struct preview_job started = { .key = plan->key };
    pid_t parent = getpid();
    int ends[2];

    if (random_hex(started.id, PREVIEW_JOB_ID_LEN) < 0)
        return -EIO;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO(closep) int ours = ends[0], theirs = ends[1];
    started.pid = fork();
    if (started.pid < 0)
        return -errno;
    if (started.pid == 0)
        become_job(parent, plan, store, started.id, theirs);
    started.fd = MOVE_FD(ours);
    started.expires_ns = monotonic_ns() + plan->rules->limits.time_ns + GRACE_NS;
    *job = started;
    return 0;
}

static void end_process(struct preview_job *job)
{
    if (!job->pid)
        return;
    closep(&job->fd);
    kill(job->pid, SIGKILL);
    waitpid(job->pid, NULL, 0);
    job->pid = 0;
}

static bool is_whole(const struct preview_job *job)
{
    struct report_head head = head_of(job);

    return !job->report.failed && head.answer_len && head.answer_len <= job->report.len &&
           sizeof(head) + head.answer_len + head.changes_len == job->report.len;
}

void preview_job_read(struct preview_job *job)
{
    AUTO(buf_free) struct buf answer = { 0 };
    char block[64 * KIB];
    ssize_t len = TEMP_FAILURE_RETRY(read(job->fd, block, sizeof(block)));

    if (len > 0)
        buf_add(&job->report, block, len);
    if (len > 0 && job->report.len < MAX_REPORT_BYTES && !is_whole(job))
        return;
    end_process(job);
    job->expires_ns = monotonic_ns() + KEPT_NS;
    if (is_whole(job))
        return;
    buf_clear(&job->report);
    add_failure(&answer, job->id, "the preview ended without a verdict");
    add_report(&job->report, (struct report_head){ 0 }, buf_text(&answer), TEXT(""));
}

bool preview_job_allows(const struct preview_job *job)
{
    return head_of(job).allowed;
}

struct text preview_job_answer(const struct preview_job *job)
{
    return is_whole(job) ? (struct text){ job->report.ptr + sizeof(struct report_head),
                                          head_of(job).answer_len }
                         : TEXT("");
}

bool preview_job_is_current(const struct preview_job *job, const struct preview_plan *plan,
                            bool whole_tree)
{
    struct report_head head = head_of(job);
    uint64_t stamp;

    /* It failed before it had looked at a file, and a refusal is given only once. */
    if (!head.allowed && head.changes_len == 0)
        return true;
    if (whole_tree && plan->rules->command_count &&
        (tree_stamp(plan->repository, &stamp) < 0 || stamp != head.stamp))
        return false;
    return preview_is_current(plan->repository,
                              text_skip(buf_text(&job->report), sizeof(head) + head.answer_len));
}

void preview_job_free(struct preview_job *job)
{
    end_process(job);
    buf_free(&job->report);
    *job = (struct preview_job){ 0 };
}
