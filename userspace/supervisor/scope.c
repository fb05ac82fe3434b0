#include "supervisor/scope.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/choice.h"
#include "engine/closure.h"
#include "supervisor/detacher.h"
#include "supervisor/rehearsal.h"
#include "supervisor/store.h"
#include "supervisor/targets.h"
#include "supervisor/waker.h"

/* Long enough for a sleeping engine to wake and judge; a park costs several times as much. */
#define SPIN_NS (150 * NS_PER_US)
#define MAX_GENERATIONS 64

static int open_cgroup(const char *path)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs filesystem;

    if (fd < 0 || fstatfs(fd, &filesystem) < 0) {
        log_errno(-errno, "--cgroup %s", path);
        return -EINVAL;
    }
    if (filesystem.f_type != CGROUP2_SUPER_MAGIC)
        return log_error(-EINVAL, "--cgroup %s: not a directory of the cgroup v2 hierarchy", path);
    return MOVE_FD(fd);
}

static int describe_named(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;

    supervisor->named = calloc(options->pid_count + 1, sizeof(*supervisor->named));
    if (!supervisor->named)
        return log_error(-ENOMEM, "out of memory");
    if (options->command)
        child_describe(&supervisor->child, options->command,
                       &supervisor->named[supervisor->named_count++].root);
    for (size_t i = 0; i < options->pid_count; i++) {
        int r = identity_read(options->pids[i], &supervisor->named[supervisor->named_count++].root);
        if (r < 0) {
            log_errno(r, "--pid %d", options->pids[i]);
            return -EINVAL;
        }
    }
    return 0;
}

int scope_prepare(struct supervisor *supervisor, struct scope_plan *plan)
{
    const struct supervisor_options *options = supervisor->options;
    struct gate_scope *scope = &plan->scope;

    if (options->cgroup_count > GATE_CGROUPS)
        return log_error(-EINVAL, "--cgroup may be given %u times at most", GATE_CGROUPS);
    while (scope->cgroup_count < options->cgroup_count) {
        int fd = open_cgroup(options->cgroups[scope->cgroup_count]);
        if (fd < 0)
            return fd;
        plan->cgroup_fds[scope->cgroup_count++] = fd;
    }
    scope->all = options->all;
    scope->spares_pods = supervisor_selects_pods(options);
    return describe_named(supervisor);
}

static struct gate_settings settings_for(const struct supervisor *supervisor,
                                         const struct policy *policy)
{
    struct gate_settings settings = { .spin_ns = SPIN_NS,
                                      .max_hold_ns = policy_max_hold_ns(policy) };

    choose_discovery(policy, &settings);
    for (size_t i = 0; i < supervisor->named_count; i++) {
        const struct identity *root = &supervisor->named[i].root;
        if (choose_first_plan(policy, root) == PLAN_HOLD)
            settings.named_plan = PLAN_HOLD;
        if (closure_at_first(policy, root) != CLOSURE_OPEN)
            settings.named_closure = CLOSURE_GUESSED;
    }
    settings.may_hold |= settings.named_plan == PLAN_HOLD;
    return settings;
}

bool scope_may_hold(const struct supervisor *supervisor, const struct policy *policy)
{
    return settings_for(supervisor, policy).may_hold;
}

int scope_follow_policy(struct supervisor *supervisor, const struct policy *policy)
{
    struct gate_settings settings = settings_for(supervisor, policy);
    struct stream stream;

    detacher_pause();
    int r = settings.may_hold ? rehearse(supervisor) ?: waker_start(supervisor) : 0;
    detacher_resume();
    if (r < 0)
        return r;
    *supervisor->probes.settings = settings;
    /* The engine sees to the streams that it has met. */
    for (const struct named_stream *named = supervisor->named;
         named < supervisor->named + supervisor->named_count; named++)
        if (probes_get_stream(&supervisor->probes, named->id, &stream) == 0 && !stream.reader_pid)
            probes_command(&supervisor->probes, COMMAND_PLAN, named->id,
                           choose_first_plan(policy, &named->root), PLAN_SETTLED,
                           closure_at_first(policy, &named->root));
    return 0;
}

void scope_plan_free(struct scope_plan *plan)
{
    while (plan->scope.cgroup_count)
        close(plan->cgroup_fds[--plan->scope.cgroup_count]);
}

/* The probes that we took over follow it already. */
static bool is_inherited(struct supervisor *supervisor, pid_t pid, struct process *ret)
{
    return probes_get_process(&supervisor->probes, pid, ret) == 0 && (pid_t)ret->root_pid == pid;
}

static void inherit_stream(struct supervisor *supervisor, struct named_stream *named, uint32_t id)
{
    struct stream stream;

    named->inherited = true;
    if (probes_get_stream(&supervisor->probes, id, &stream) < 0 || !stream.root_pid)
        return;
    named->id = id;
    party_find_caller(&named->party, named->root.parent_pid, stream.in.number);
}

static int open_stream(struct supervisor *supervisor, struct named_stream *named)
{
    pid_t pid = named->root.pid;
    struct process process;

    if (is_inherited(supervisor, pid, &process)) {
        inherit_stream(supervisor, named, process.stream);
        return 0;
    }
    AUTO(closep) int pidfd = pidfd_open(pid, 0);
    AUTO(closep) int in = pidfd < 0 ? -1 : pidfd_getfd(pidfd, STDIN_FILENO, 0);
    struct stat status;

    if (in < 0 && errno != EBADF)
        return log_errno(-errno, "cannot reach the stdin of process %d", pid);
    if (in < 0 || fstat(in, &status) < 0 || S_ISCHR(status.st_mode)) {
        /* A server that listens usually has /dev/null there. */
        if (in >= 0 && isatty(in))
            log_warning("the stdin of process %d is a terminal, which is never gated; connections "
                        "that it accepts will be, and servers that it starts on pipes",
                        pid);
        return 0;
    }
    party_find_caller(&named->party, named->root.parent_pid, status.st_ino);
    AUTO(closep) int out = pidfd_getfd(pidfd, STDOUT_FILENO, 0);
    enum plan plan = choose_first_plan(supervisor->rulebook.policy, &named->root);
    named->id = probes_command(&supervisor->probes, COMMAND_OPEN, in, out, pid, plan);
    return named->id ? 0 : log_error(-ENOSPC, "no room for the stream of process %d", pid);
}

int scope_open_streams(struct supervisor *supervisor)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < supervisor->named_count; i++)
        r = open_stream(supervisor, &supervisor->named[i]);
    return r;
}

/* Returns whether the process is newly in the probes' table. */
static bool enrol(struct supervisor *supervisor, enum command command, pid_t pid, uint32_t stream,
                  bool tracked, pid_t root_pid)
{
    AUTO(closep) int pidfd = pidfd_open(pid, 0);

    if (pidfd < 0 || !probes_command(&supervisor->probes, command, pid, stream, tracked, root_pid))
        return false;
    if (poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) == 0)
        return true;
    /* The probes did not see it exit, and its pid must not bring a stranger into scope. */
    probes_command(&supervisor->probes, COMMAND_FORGET, pid, 0, 0, 0);
    return false;
}

static bool is_named(struct probes *probes, pid_t pid, struct process *ret)
{
    return probes_get_process(probes, pid, ret) == 0 && ret->root_pid;
}

/* One more generation of those that were forked before the probes could see it. */
static bool enrol_children(struct supervisor *supervisor)
{
    AUTO(closedirp) DIR *proc = opendir("/proc");
    bool found = false;

    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct identity identity;
        struct process process;

        if (pid > 0 && pid != getpid() && !is_named(&supervisor->probes, pid, &process) &&
            identity_read_stat(pid, &identity) == 0 &&
            is_named(&supervisor->probes, identity.parent_pid, &process))
            found |= enrol(supervisor, COMMAND_ENROL, pid, process.stream, false,
                           (pid_t)process.root_pid);
    }
    return found;
}

/* A server that an earlier agent knew has given its first answer already. */
static void expect_server(struct supervisor *supervisor, pid_t pid)
{
    if (supervisor->probes.settings->may_hold &&
        (supervisor->options->all || supervisor->options->cgroup_count))
        enrol(supervisor, COMMAND_EXPECT, pid, 0, false, 0);
}

int scope_enrol(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->named_count; i++) {
        const struct named_stream *named = &supervisor->named[i];
        bool may_stop = choose_first_plan(supervisor->rulebook.policy, &named->root) == PLAN_HOLD;
        int r = may_stop ? targets_adopt(supervisor, named->root.pid) : 0;

        if (r == 0 && named->inherited)
            continue;
        if (r == 0 && !enrol(supervisor, COMMAND_ENROL, named->root.pid, named->id, may_stop,
                             named->root.pid))
            r = -ESRCH;
        if (r < 0)
            return log_errno(r, "cannot gate process %d", named->root.pid);
        probes_command(&supervisor->probes, COMMAND_PUT, named->id, 0, 0, 0);
    }
    for (int generation = 0; supervisor->options->pid_count && generation < MAX_GENERATIONS;
         generation++)
        if (!enrol_children(supervisor))
            break;
    if (supervisor->state_fd >= 0)
        store_survey(supervisor, expect_server);
    return 0;
}

static bool has_stdin(struct probes *probes, pid_t pid, const struct file_id *file)
{
    AUTO(closep) int pidfd = pidfd_open(pid, 0);
    AUTO(closep) int in = pidfd < 0 ? -1 : pidfd_getfd(pidfd, STDIN_FILENO, 0);

    return in >= 0 && probes_is_file(probes, in, file);
}

bool scope_has_heir(struct supervisor *supervisor)
{
    struct probes *probes = &supervisor->probes;
    struct process process;
    struct stream stream;
    pid_t pid = 0;

    if (probes_get_stream(probes, supervisor->named[0].id, &stream) < 0)
        return false;
    if (stream.reader_pid)
        return probes_get_process(probes, (pid_t)stream.reader_pid, &process) == 0;
    for (size_t seen = 0; seen < GATE_PROCESSES && probes_next_process(probes, &pid); seen++)
        if (has_stdin(probes, pid, &stream.in))
            return true;
    return false;
}
