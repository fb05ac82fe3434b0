#include "preview/view.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "preview/access.h"
#include "preview/view_warden.h"

static bool is_due(const struct preview_command *command, const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        if (change_alters(changes->items[i]) &&
            (!command->when.count || access_match(&command->when, changes->items[i]->path)))
            return true;
    return false;
}

/* Whole lines from its start and its end. A secret that was cut could not be masked. */
static void quote_output(const struct view_report *report, size_t limit,
                         struct preview_outcome *outcome)
{
    AUTO(buf_free) struct buf tail = { 0 };
    size_t head_size = limit / 2, ring_size = limit - head_size;
    const char *ring = report->output + head_size;

    if (report->output_bytes <= limit) {
        outcome_quote(outcome, (struct text){ report->output, report->output_bytes });
        return;
    }
    size_t oldest = (report->output_bytes - head_size) % ring_size;
    buf_add(&tail, ring + oldest, ring_size - oldest);
    buf_add(&tail, ring, oldest);
    const char *head_end = memrchr(report->output, '\n', head_size);
    const char *tail_start = memchr(buf_string(&tail), '\n', tail.len);
    struct text first = { report->output, head_end ? (size_t)(head_end + 1 - report->output) : 0 };
    struct text last =
        text_skip(buf_text(&tail), tail_start ? (size_t)(tail_start + 1 - tail.ptr) : tail.len);

    outcome_quote(outcome, first);
    buf_printf(&outcome->diagnostics, "  (%" PRIu64 " bytes left out)\n",
               report->output_bytes - first.len - last.len);
    outcome_quote(outcome, last);
}

static int judge(const struct view_job *job, const struct view_report *report,
                 struct preview_outcome *outcome)
{
    const struct preview_limits *limits = &job->rules->limits;
    const char *name = job->command->name;

    switch (report->ending) {
    case VIEW_EXITED:
        if (report->status == 0)
            return 0;
        outcome_add(outcome, REFUSAL_COMMAND, "the check '%s' failed with status %d", name,
                    report->status);
        break;
    case VIEW_OUT_OF_TIME:
        outcome_add(outcome, REFUSAL_LIMIT,
                    "the check '%s' was stopped: the checks have %" PRIu64 " s", name,
                    limits->time_ns / NS_PER_S);
        break;
    case VIEW_OUT_OF_MEMORY:
        outcome_add(outcome, REFUSAL_LIMIT,
                    "the check '%s' was stopped: it has %zu MiB for its memory and files", name,
                    limits->memory_bytes / MIB);
        break;
    case VIEW_OUT_OF_PROCESSES:
        outcome_add(outcome, REFUSAL_LIMIT,
                    "the check '%s' was stopped: it has %" PRIu64 " processes and threads", name,
                    limits->processes);
        break;
    default:
        outcome_add(outcome, REFUSAL_UNAVAILABLE, "cannot run the check '%s': %s", name,
                    report->trouble[0] ? report->trouble : "its warden was killed");
    }
    quote_output(report, limits->output_bytes, outcome);
    return REFUSED;
}

static int run_warden(const struct view_job *job, struct view_report *report)
{
    pid_t parent = getpid(), pid = fork();

    if (pid < 0)
        return -errno;
    if (pid == 0) {
        view_warden(job, parent, report);
        _exit(0);
    }
    /* The warden keeps the deadline. */
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return 0;
}

static bool comes_from_tree(const struct view_job *job)
{
    const char *program = job->command->arguments.items[0];
    char real[PATH_MAX];
    struct text rest;

    return program[0] == '/' &&
           (repository_holds(job->repository, text_of(program), &rest) ||
            (realpath(program, real) && repository_holds(job->repository, text_of(real), &rest)));
}

static int run_command(const struct view_job *job, struct preview_outcome *outcome)
{
    size_t size = sizeof(struct view_report) + job->rules->limits.output_bytes;

    if (comes_from_tree(job))
        return refuse(outcome, REFUSAL_UNAVAILABLE,
                      "the program of the check '%s' is in the tree under test; keep it elsewhere",
                      job->command->name);
    struct view_report *report =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED)
        return refuse_for_memory(outcome);
    int r = run_warden(job, report);
    r = r < 0 ? refuse_errno(outcome, r, "cannot start a process") : judge(job, report, outcome);
    munmap(report, size);
    return r;
}

int view_run_commands(const struct preview_rules *rules, const struct repository *repository,
                      const struct changes *changes, struct preview_outcome *outcome)
{
    struct view_job job = { .rules = rules,
                            .repository = repository,
                            .changes = changes,
                            .deadline_ns = monotonic_ns() + rules->limits.time_ns };
    int r = 0;

    for (size_t i = 0; r == 0 && i < rules->command_count; i++) {
        job.command = &rules->commands[i];
        if (is_due(job.command, changes))
            r = run_command(&job, outcome);
    }
    return r;
}
