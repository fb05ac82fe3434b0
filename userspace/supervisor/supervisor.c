#include "supervisor/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "base/log.h"
#include "supervisor/fitness.h"
#include "supervisor/loop.h"
#include "supervisor/outbox.h"
#include "supervisor/scope.h"
#include "supervisor/site.h"
#include "supervisor/spawn.h"
#include "supervisor/store.h"
#include "supervisor/targets.h"

/* Each gated process costs us seven descriptors or more. */
static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int prepare_engine(struct supervisor *supervisor)
{
    void *exchange = mmap(NULL, sizeof(struct exchange), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (exchange == MAP_FAILED)
        return log_errno(-errno, "cannot map memory to share with the engine");
    supervisor->exchange = exchange;

    const struct reporter_options options = {
        .log_fd = supervisor->options->log_fd,
        .policy_hash = policy_hash(supervisor->options->policy),
        .last_seq = &supervisor->exchange->last_seq,
    };
    return reporter_new(&options, &supervisor->reporter) < 0 ? -EINVAL : 0;
}

static int load(struct supervisor *supervisor)
{
    AUTO(scope_plan_free) struct scope_plan plan = { 0 };
    const char *state_path = supervisor->options->state_path;

    int r = scope_prepare(supervisor, &plan);
    if (r == 0)
        r = fitness_check(plan.settings.may_hold);
    if (r == 0 && state_path)
        r = store_open(supervisor, state_path);
    if (r < 0)
        return r;

    r = worker_new(&supervisor->attacher);
    if (r == 0)
        r = worker_new(&supervisor->chores);
    if (r < 0)
        return log_errno(r, "cannot start a thread");
    return probes_load(&supervisor->probes, &plan.settings, plan.cgroup_fds) < 0 ? -ENOTSUP : 0;
}

/* Tries on our own processes what a refusal will need, since seccomp filters and security modules
 * can forbid any of it whatever our capabilities. */
static int rehearse(struct supervisor *supervisor)
{
    struct bpf_link *link = NULL;
    int r = site_try(&supervisor->probes, &link);
    if (r < 0)
        return log_errno(r, "cannot enforce: attaching a uprobe failed");
    targets_detach_later(supervisor, link);

    pid_t engine = supervisor->engine.pid;
    struct iovec byte = { supervisor->exchange->payload + LINK_PAYLOAD_BYTES - 1, 1 };
    AUTO(closep) int pidfd = pidfd_open(engine, 0);
    AUTO(closep) int borrowed = pidfd < 0 ? -1 : pidfd_getfd(pidfd, STDIN_FILENO, 0);
    if (borrowed < 0)
        return log_errno(-errno, "cannot enforce: borrowing a descriptor (pidfd_getfd) failed");
    if (process_vm_writev(engine, &byte, 1, &byte, 1, 0) < 0)
        return log_errno(-errno, "cannot enforce: writing to a process (process_vm_writev) failed");
    if (pidfd_send_signal(pidfd, SIGCONT, NULL, 0) < 0)
        return log_errno(-errno, "cannot enforce: signalling a process failed");
    return 0;
}

static int start(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;

    int r = options->command ? child_fork(&supervisor->child, options->command, options->user) : 0;
    raise_file_limit();
    if (r == 0)
        r = loop_take_signals(supervisor);
    if (r == 0)
        r = prepare_engine(supervisor);
    if (r == 0)
        r = load(supervisor);
    if (r == 0)
        r = scope_open_streams(supervisor);
    if (r == 0)
        r = spawn_engine(supervisor);
    if (r == 0 && supervisor->probes.may_hold)
        r = rehearse(supervisor);
    if (r == 0)
        r = probes_attach(&supervisor->probes);
    if (r == 0)
        r = scope_enrol(supervisor);
    if (r == 0 && options->command)
        r = child_release(&supervisor->child);
    return r;
}

/* Servers go on first; the slow work of flushing and detaching comes after. */
static void stop(struct supervisor *supervisor)
{
    child_free(&supervisor->child);
    probes_disarm(&supervisor->probes);
    targets_free(supervisor);
    outbox_free(supervisor);
    loop_stop_engine(supervisor);
    targets_free(supervisor);
    store_free(supervisor);
    worker_free(supervisor->attacher);
    worker_free(supervisor->chores);
    probes_free(&supervisor->probes);
    reporter_free(supervisor->reporter);
    if (supervisor->exchange)
        munmap(supervisor->exchange, sizeof(*supervisor->exchange));
    free(supervisor->named);
    closep(&supervisor->state_fd);
    closep(&supervisor->peek_pipe[0]);
    closep(&supervisor->peek_pipe[1]);
    closep(&supervisor->signal_fd);
}

int supervisor_run(const struct supervisor_options *options)
{
    struct supervisor supervisor = {
        .options = options,
        .probes = { .on_notice = loop_on_notice, .context = &supervisor },
        .engine = { .link_fd = -1, .lifeline_fd = -1 },
        .state_fd = -1,
        .peek_pipe = { -1, -1 },
        .signal_fd = -1,
    };

    int r = start(&supervisor);
    if (r == 0) {
        if (options->on_ready)
            options->on_ready();
        loop_run(&supervisor);
    }
    stop(&supervisor);
    return r < 0 ? r : supervisor.child.wait_status;
}
