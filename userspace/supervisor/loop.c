#include "supervisor/loop.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/slots.h"
#include "supervisor/absence.h"
#include "supervisor/access_files.h"
#include "supervisor/control.h"
#include "supervisor/effects.h"
#include "supervisor/helpers.h"
#include "supervisor/isolation.h"
#include "supervisor/outbox.h"
#include "supervisor/pods.h"
#include "supervisor/predecessors.h"
#include "supervisor/reload.h"
#include "supervisor/requests.h"
#include "supervisor/scope.h"
#include "supervisor/spawn.h"
#include "supervisor/store.h"
#include "supervisor/targets.h"
#include "supervisor/watchdog.h"

#define TICK_NS (500 * NS_PER_MS)
#define POLL_NS (50 * NS_PER_MS) /* for an heir, or the holds of another build */
#define RESTART_SPACING_NS (100 * NS_PER_MS)
#define LAST_REPLIES_NS (2 * NS_PER_S)
#define ENGINE_STOP_NS (20 * NS_PER_S)

int loop_take_signals(struct supervisor *supervisor)
{
    static const int taken[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
        sigaddset(&set, taken[i]);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if our parent ignored it, our children would leave no status */
    /* The engine inherits the mask, so a signal to the whole group stops it in order, through us.
     */
    sigprocmask(SIG_BLOCK, &set, NULL);
    supervisor->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return supervisor->signal_fd < 0 ? log_errno(-errno, "cannot wait for signals") : 0;
}

void loop_on_notice(void *context, const struct notice *notice)
{
    struct supervisor *supervisor = context;

    switch (notice->kind) {
    case NOTICE_CONTACT:
        targets_note_contact(supervisor, notice);
        break;
    case NOTICE_RESUME:
        targets_resume(supervisor, (pid_t)notice->pid);
        break;
    case NOTICE_MIRROR:
        targets_note_mirror(supervisor, (pid_t)notice->pid);
        break;
    case NOTICE_EXEC:
        targets_note_exec(supervisor, (pid_t)notice->pid, notice->image);
        break;
    case NOTICE_EXIT:
        targets_note_exit(supervisor, (pid_t)notice->pid);
        break;
    default:
        outbox_note_closed(supervisor, notice->stream, notice->mid_line);
        helpers_note_closed(supervisor, notice->stream);
        store_note_closed(supervisor, notice->stream);
        supervisor->stream_has_gone = true;
    }
}

static void note_engine_exit(struct supervisor *supervisor, int status)
{
    spawn_forget_engine(supervisor);
    if (supervisor->stopping)
        return;
    if (WIFSIGNALED(status))
        log_warning("the engine died (%s); starting another", strsignal(WTERMSIG(status)));
    else
        log_warning("the engine exited with status %d; starting another", WEXITSTATUS(status));
    board_count_loss(supervisor->probes.board, LOSS_ENGINE, 1);
    targets_sweep(supervisor);
}

/* Any child at all, since we may be a container's first process. */
static void reap(struct supervisor *supervisor)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == supervisor->engine.pid) {
            note_engine_exit(supervisor, status);
        } else if (pid == supervisor->child.pid && !supervisor->child.exited) {
            supervisor->child.exited = true;
            supervisor->child.wait_status = status;
        } else {
            helpers_note_exit(supervisor, pid);
        }
    }
}

/* A hang-up of the terminal is the server's business, as is any under `run` without a policy. */
static bool asks_for_reload(const struct supervisor *supervisor,
                            const struct signalfd_siginfo *info)
{
    const struct supervisor_options *options = supervisor->options;

    return info->ssi_signo == SIGHUP && info->ssi_code != SI_KERNEL && !supervisor->stopping &&
           (options->policy->path || !options->command);
}

static void take_signals(struct supervisor *supervisor)
{
    struct signalfd_siginfo info;

    while (read(supervisor->signal_fd, &info, sizeof(info)) == sizeof(info)) {
        int number = (int)info.ssi_signo;
        /* The terminal sends these to the server as well. */
        bool from_keyboard = info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);

        if (number == SIGCHLD) {
            reap(supervisor);
        } else if (asks_for_reload(supervisor, &info)) {
            reload_now(supervisor, -1);
        } else if (supervisor->child.pid && !supervisor->child.exited) {
            if (supervisor->options->isolate) /* and so in a session of its own */
                kill(isolation_find_command(supervisor->child.pid), number);
            else if (!from_keyboard)
                kill(supervisor->child.pid, number);
        } else if (number != SIGUSR1 && number != SIGUSR2) {
            supervisor->told_to_stop = true;
        }
    }
}

/* Waits for one round of events, at most until `until_ns`. */
static void turn(struct supervisor *supervisor, uint64_t until_ns)
{
    enum {
        LINK,
        NOTICES,
        ATTACHER,
        SCRIBE,
        CONTROL,
        PODS,
        SIGNALS
    };
    struct pollfd sources[] = {
        [LINK] = { .fd = supervisor->engine.link_fd, .events = POLLIN },
        [NOTICES] = { .fd = supervisor->probes.notices_fd, .events = POLLIN },
        [ATTACHER] = { .fd = worker_fd(supervisor->attacher), .events = POLLIN },
        [SCRIBE] = { .fd = worker_fd(supervisor->scribe), .events = POLLIN },
        [CONTROL] = { .fd = control_fd(supervisor), .events = POLLIN },
        [PODS] = { .fd = pods_fd(supervisor), .events = POLLIN },
        [SIGNALS] = { .fd = supervisor->signal_fd, .events = POLLIN },
    };
    bool had_replies = supervisor->outboxes.count > 0;
    uint64_t retry_ns = outbox_flush(supervisor);
    uint64_t now_ns = monotonic_ns();
    uint64_t wait_ns = until_ns > now_ns ? MIN(until_ns - now_ns, retry_ns) : 0;

    /* The caller may be waiting for just that. */
    if (had_replies && supervisor->outboxes.count == 0)
        wait_ns = 0;
    struct timespec timeout = timespec_of(wait_ns);
    ppoll(sources, ARRAY_SIZE(sources), &timeout, NULL);
    if (sources[LINK].revents)
        requests_serve(supervisor);
    if (sources[ATTACHER].revents)
        worker_collect(supervisor->attacher);
    if (sources[SCRIBE].revents)
        worker_collect(supervisor->scribe);
    if (sources[CONTROL].revents)
        control_serve(supervisor);
    if (sources[PODS].revents)
        pods_serve(supervisor);
    if (sources[SIGNALS].revents)
        take_signals(supervisor);
    targets_flush(supervisor);
}

static bool is_done(struct supervisor *supervisor)
{
    return supervisor->told_to_stop || (supervisor->child.exited && !scope_has_heir(supervisor));
}

static void tick(struct supervisor *supervisor)
{
    watchdog_tick(supervisor);
    absence_tick(supervisor);
    targets_sweep(supervisor);
    targets_flush(supervisor);
    probes_count_misses(&supervisor->probes);
    helpers_tick(supervisor);
    effects_tick(supervisor);
    pods_tick(supervisor);
    control_tick(supervisor);
    access_files_tick(supervisor);
    reload_tick(supervisor);
}

void loop_run(struct supervisor *supervisor)
{
    struct engine_process *engine = &supervisor->engine;

    for (uint64_t tick_ns = 0; !is_done(supervisor);) {
        uint64_t now_ns = monotonic_ns();
        if (now_ns >= tick_ns) {
            tick(supervisor);
            tick_ns = now_ns + TICK_NS;
        }
        if (!engine->pid && now_ns >= engine->started_ns + RESTART_SPACING_NS)
            spawn_engine(supervisor);

        uint64_t until_ns = engine->pid ? tick_ns : engine->started_ns + RESTART_SPACING_NS;
        predecessors_attend(supervisor);
        bool polling = supervisor->child.exited || supervisor->predecessors;
        turn(supervisor, polling ? MIN(until_ns, now_ns + POLL_NS) : until_ns);
    }
    loop_send_last_replies(supervisor);
}

void loop_send_last_replies(struct supervisor *supervisor)
{
    uint64_t deadline_ns = monotonic_ns() + LAST_REPLIES_NS;

    while (supervisor->outboxes.count && monotonic_ns() < deadline_ns)
        turn(supervisor, deadline_ns);
}

void loop_stop_engine(struct supervisor *supervisor)
{
    struct engine_process *engine = &supervisor->engine;
    uint64_t deadline_ns = monotonic_ns() + ENGINE_STOP_NS;

    supervisor->stopping = true;
    if (!engine->pid)
        return;
    probes_count_misses(&supervisor->probes);
    closep(&engine->lifeline_fd);
    kill(engine->pid, SIGCONT);
    while (engine->pid && monotonic_ns() < deadline_ns)
        turn(supervisor, deadline_ns);
    if (engine->pid) {
        log_warning("the engine did not stop in time; records or spans may be lost");
        kill(engine->pid, SIGKILL);
        waitpid(engine->pid, NULL, 0);
        spawn_forget_engine(supervisor);
    }
}
