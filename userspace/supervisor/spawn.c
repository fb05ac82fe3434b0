#include "supervisor/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/packet.h"
#include "supervisor/detacher.h"
#include "supervisor/pods.h"

#define START_WAIT_MS 500
#define START_WAITS 60

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* A probe's link that the engine kept open would outlive us, and so would a dead-man pipe. */
static int close_all_but(int *kept, size_t count)
{
    unsigned next = STDERR_FILENO + 1;

    qsort(kept, count, sizeof(*kept), compare_ints);
    for (size_t i = 0; i < count; i++) {
        if (kept[i] < 0)
            continue;
        if ((unsigned)kept[i] > next && close_range(next, kept[i] - 1, 0) < 0)
            return -errno;
        next = MAX(next, (unsigned)kept[i] + 1);
    }
    if (close_range(next, ~0U, 0) < 0)
        return -errno;

    AUTO(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    return null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ? -errno : 0;
}

/* Going by the kernel's list finds libbpf's own mappings too. */
static int unmap_bpf_but(const void *kept)
{
    AUTO(buf_free) struct buf maps = { 0 };
    int r = file_read("/proc/self/maps", 16 * MIB, &maps);

    char *rest = maps.ptr;
    for (char *line; r == 0 && (line = strsep(&rest, "\n"));) {
        if (!strstr(line, "anon_inode:bpf-map"))
            continue;
        uintptr_t from = strtoull(line, &line, 16);
        uintptr_t to = strtoull(line + 1, NULL, 16);
        if (from != (uintptr_t)kept && munmap((void *)from, to - from) < 0)
            r = -errno;
    }
    return r;
}

int spawn_isolate(int *kept, size_t count, const void *kept_memory)
{
    int r = close_all_but(kept, count);

    if (r == 0)
        r = unmap_bpf_but(kept_memory);
    return r < 0 ? log_errno(r, "cannot separate a helper from the supervisor") : 0;
}

static _Noreturn void become_engine(struct supervisor *supervisor, int link_fd, int lifeline_fd)
{
    const struct engine_setup setup = {
        .policy = supervisor->rulebook.policy,
        .policy_options = supervisor->options->policy,
        .metrics = supervisor->metrics,
        .metrics_fd = supervisor->metrics_fd,
        .access = supervisor->access,
        .serves_inventory = supervisor->options->access.token != NULL,
        .answers_fd = supervisor->answer_fds[0],
        .reporter = supervisor->reporter,
        .named = supervisor->named,
        .named_count = supervisor->named_count,
        .atlas = pods_atlas(supervisor),
        .board = supervisor->probes.board,
        .link = { .fd = link_fd, .exchange = supervisor->exchange },
        .ring_fd = supervisor->probes.ring_fd,
        .lifeline_fd = lifeline_fd,
    };
    const struct reporter_fds spools = reporter_fds(supervisor->reporter);
    int kept[] = { spools.spans,  spools.logs,      link_fd,          lifeline_fd,
                   setup.ring_fd, setup.metrics_fd, setup.answers_fd, supervisor->options->log_fd };

    _exit(spawn_isolate(kept, ARRAY_SIZE(kept), setup.board) < 0 ? EXIT_FAILURE
                                                                 : engine_run(&setup));
}

static int fork_engine(struct supervisor *supervisor)
{
    struct engine_process *engine = &supervisor->engine;
    AUTO(closep) int link_fd = -1, lifeline_fd = -1;

    int r = packet_pair(&engine->link_fd, &link_fd);
    if (r == 0)
        r = packet_pair(&engine->lifeline_fd, &lifeline_fd);
    if (r < 0)
        return r;
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0)
        become_engine(supervisor, link_fd, lifeline_fd);
    engine->pid = pid;

    struct identity identity = { 0 };
    identity_read_stat(pid, &identity);
    supervisor->probes.charter->engine_start_ticks = identity.start_ticks;
    supervisor->probes.charter->engine_pid = pid;
    return 0;
}

static bool await_start(const struct engine_process *engine)
{
    struct pollfd lifeline = { .fd = engine->lifeline_fd, .events = POLLIN };

    for (int i = 0; i < START_WAITS && poll(&lifeline, 1, START_WAIT_MS) <= 0; i++)
        kill(engine->pid, SIGCONT); /* while we wait, nothing else watches over it */
    return packet_await_byte(engine->lifeline_fd, 0);
}

int spawn_engine(struct supervisor *supervisor)
{
    struct engine_process *engine = &supervisor->engine;

    engine->started_ns = monotonic_ns();
    detacher_pause();
    int r = fork_engine(supervisor);
    bool has_started = r == 0 && await_start(engine);
    detacher_resume();
    if (r == 0 && !has_started) {
        kill(engine->pid, SIGKILL);
        waitpid(engine->pid, NULL, 0);
        r = log_error(-ECHILD, "the engine did not start");
    } else if (r < 0) {
        log_errno(r, "cannot start the engine");
    }
    if (r < 0)
        spawn_forget_engine(supervisor);
    return r;
}

int spawn_order(struct supervisor *supervisor, const struct order *order, int fd, int other_fd)
{
    return packet_send(supervisor->engine.lifeline_fd,
                       (struct text){ (const char *)order, sizeof(*order) },
                       (int[]){ fd, other_fd }, MSG_DONTWAIT);
}

void spawn_kill_engine(struct supervisor *supervisor)
{
    if (supervisor->engine.pid)
        kill(supervisor->engine.pid, SIGKILL);
}

void spawn_forget_engine(struct supervisor *supervisor)
{
    supervisor->engine.pid = 0;
    closep(&supervisor->engine.link_fd);
    closep(&supervisor->engine.lifeline_fd);
}
