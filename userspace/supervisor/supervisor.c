#include "supervisor/supervisor.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/packet.h"
#include "base/priority.h"
#include "export/metrics.h"
#include "supervisor/absence.h"
#include "supervisor/access_files.h"
#include "supervisor/anchor.h"
#include "supervisor/control.h"
#include "supervisor/detacher.h"
#include "supervisor/effects.h"
#include "supervisor/fitness.h"
#include "supervisor/helpers.h"
#include "supervisor/isolation.h"
#include "supervisor/loop.h"
#include "supervisor/outbox.h"
#include "supervisor/pods.h"
#include "supervisor/predecessors.h"
#include "supervisor/reload.h"
#include "supervisor/scope.h"
#include "supervisor/spawn.h"
#include "supervisor/store.h"
#include "supervisor/takeover.h"
#include "supervisor/targets.h"
#include "supervisor/waker.h"
#include "supervisor/watchdog.h"

/* Each gated process costs us seven descriptors or more. */
static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void *map_shared(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* What outlasts an engine. */
static int prepare_engine(struct supervisor *supervisor)
{
    const char *listen = supervisor->options->listen;

    supervisor->exchange = map_shared(sizeof(struct exchange));
    supervisor->metrics = map_shared(metrics_size());
    if (!supervisor->exchange || !supervisor->metrics ||
        packet_pair(&supervisor->answer_fds[0], &supervisor->answer_fds[1]) < 0)
        return log_errno(-errno, "cannot prepare for the engine");
    metrics_limit_names(supervisor->metrics, supervisor->options->metrics_names);
    if (access_files_open(supervisor) < 0)
        return -EINVAL;
    if (listen)
        supervisor->metrics_fd = metrics_listen(listen);

    const struct reporter_options options = {
        .log_fd = supervisor->options->log_fd,
        .log_is_kept = supervisor->options->log_is_kept,
        .names_head = !supervisor->options->command,
        .policy_hash = policy_hash(supervisor->rulebook.policy),
        .metrics = supervisor->metrics,
        .state_path = supervisor->options->state_path,
        .last_seq = &supervisor->exchange->last_seq,
    };
    return (listen && supervisor->metrics_fd < 0) ||
                   reporter_new(&options, &supervisor->reporter) < 0
               ? -EINVAL
               : 0;
}

static int load(struct supervisor *supervisor)
{
    AUTO(scope_plan_free) struct scope_plan plan = { 0 };
    struct worker **workers[] = { &supervisor->attacher, &supervisor->scribe };
    const char *state_path = supervisor->options->state_path;

    int r = scope_prepare(supervisor, &plan);
    if (r == 0)
        r = fitness_check(scope_may_hold(supervisor, supervisor->rulebook.policy));
    if (r == 0 && state_path)
        r = store_open(supervisor, state_path);
    if (r < 0)
        return r;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(workers); i++)
        r = worker_new(workers[i]);
    if (r < 0)
        return log_errno(r, "cannot start a thread");
    r = anchor_find(supervisor, plan.cgroup_fds, plan.scope.cgroup_count);
    if (r == 0)
        r = probes_load(&supervisor->probes, &plan.scope, plan.cgroup_fds,
                        supervisor->anchor.build_fd);
    if (r == 0)
        r = takeover_begin(supervisor);
    return r < 0 ? -ENOTSUP : 0;
}

static int start(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;

    int r = options->command ? child_fork(&supervisor->child, options->command, options->user) : 0;
    raise_file_limit();
    /* First, so that no `callgate mode` can fall between our reading the mode and listening. */
    if (r == 0 && options->state_path)
        r = control_open(supervisor, options->state_path);
    if (r == 0)
        r = reload_begin(supervisor);
    if (r == 0 && options->isolate)
        r = isolation_prepare(supervisor);
    if (r == 0)
        r = loop_take_signals(supervisor);
    if (r == 0)
        r = prepare_engine(supervisor);
    if (r == 0)
        r = pods_begin(supervisor);
    if (r == 0)
        r = load(supervisor);
    if (r == 0)
        r = scope_open_streams(supervisor);
    if (r == 0)
        pods_await_list(supervisor);
    if (r == 0)
        r = spawn_engine(supervisor);
    if (r == 0)
        r = scope_follow_policy(supervisor, supervisor->rulebook.policy);
    if (r == 0)
        r = probes_attach(&supervisor->probes);
    if (r == 0)
        r = scope_enrol(supervisor);
    if (r == 0)
        r = effects_begin(supervisor);
    if (r == 0)
        r = takeover_finish(supervisor);
    if (r == 0 && options->command)
        r = child_release(&supervisor->child);
    return r;
}

static void set_ready(struct supervisor *supervisor, bool ready)
{
    if (supervisor->metrics)
        metrics_set_ready(supervisor->metrics, ready);
}

/* Servers go on first; the slow work of flushing and detaching comes after. */
static void stop(struct supervisor *supervisor)
{
    set_ready(supervisor, false);
    control_close(supervisor);
    child_free(&supervisor->child);
    takeover_leave(supervisor);
    targets_let_go(supervisor);
    loop_stop_engine(supervisor);
    if (supervisor->anchor.stays)
        loop_send_last_replies(supervisor);
    outbox_free(supervisor);
    predecessors_free(supervisor);
    targets_free(supervisor);
    waker_stop(supervisor);
    helpers_free(supervisor);
    pods_free(supervisor);
    store_free(supervisor);
    worker_free(supervisor->attacher);
    worker_free(supervisor->scribe);
    absence_begin(supervisor);
    anchor_free(supervisor);
    detacher_finish();
    effects_free(supervisor);
    probes_free(&supervisor->probes);
    reporter_free(supervisor->reporter);
    if (supervisor->exchange)
        munmap(supervisor->exchange, sizeof(*supervisor->exchange));
    if (supervisor->metrics)
        munmap(supervisor->metrics, metrics_size());
    free(supervisor->named);
    reload_free(supervisor);
    access_files_close(supervisor);

    int *fds[] = { &supervisor->state_fd,      &supervisor->pins_fd,      &supervisor->signal_fd,
                   &supervisor->metrics_fd,    &supervisor->peek_pipe[0], &supervisor->peek_pipe[1],
                   &supervisor->answer_fds[0], &supervisor->answer_fds[1] };
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        closep(fds[i]);
}

int supervisor_run(const struct supervisor_options *options)
{
    struct supervisor supervisor = {
        .options = options,
        .probes = { .on_notice = loop_on_notice, .context = &supervisor },
        .engine = { .link_fd = -1, .lifeline_fd = -1 },
        .control = { .directory_fd = -1, .listen_fd = -1, .client_fd = -1 },
        .anchor = { .root_fd = -1, .gate_fd = -1, .build_fd = -1 },
        .waker_fd = -1,
        .metrics_fd = -1,
        .answer_fds = { -1, -1 },
        .state_fd = -1,
        .pins_fd = -1,
        .peek_pipe = { -1, -1 },
        .signal_fd = -1,
    };

    int r = start(&supervisor);
    if (r == 0) {
        reload_announce(&supervisor);
        absence_end(&supervisor);
        set_ready(&supervisor, true);
        watchdog_say_ready(&supervisor);
        if (options->on_ready)
            options->on_ready();
        priority_prefer_latency();
        loop_run(&supervisor);
    }
    stop(&supervisor);
    return r < 0 ? r : supervisor.child.wait_status;
}
