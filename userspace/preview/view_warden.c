#include "preview/view_warden.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"

#define MEASURE_EVERY_MS 20
#define GRACE_S 10
#define SPARE_PROCESSES 8 /* so that going over the limit is seen, and not just an odd failure */

/* Its descriptors close when the warden exits. */
struct warden {
    const struct view_job *job;
    struct view_report *report;
    pid_t bwrap;
    int bwrap_fd;
    int init_fd; /* of the view's first process, whose death ends all the others */
    int output;
    int channel;
    struct view_meters meters;
};

static int trouble(struct warden *warden, int error, const char *what, const char *path)
{
    snprintf(warden->report->trouble, sizeof(warden->report->trouble), "%s%s: %s", what, path,
             strerror(-error));
    return error;
}

/* Starting */

static int leave_root(const struct repository *repository)
{
    if (repository->uid == 0) {
        /* User 0 owns the device files, and could change their modes. */
        struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
        if (unshare(CLONE_NEWNS) == 0)
            mount_setattr(AT_FDCWD, "/dev", AT_RECURSIVE, &read_only, sizeof(read_only));
        return 0;
    }
    if (setgroups(0, NULL) < 0 || setgid(repository->gid) < 0 || setuid(repository->uid) < 0)
        return -errno;
    return 0;
}

/* Drops what the parent had: its handlers, descriptors and keys, and root. */
static int detach(const struct view_job *job, pid_t parent)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(null, STDERR_FILENO) < 0 || close_range(STDERR_FILENO + 1, ~0U, 0) < 0 ||
        chdir("/") < 0)
        return -errno;
    int r = geteuid() == 0 ? leave_root(job->repository) : 0;
    if (r < 0)
        return r;
    syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return -ESRCH;
    alarm(job->rules->limits.time_ns / NS_PER_S + 2 * GRACE_S);
    return 0;
}

static int start(struct warden *warden)
{
    int output[2], channel[2], on = 1;

    if (pipe2(output, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0 ||
        setsockopt(channel[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
        fcntl(output[0], F_SETFL, O_NONBLOCK) < 0 || (warden->bwrap = fork()) < 0)
        return -errno;
    if (warden->bwrap == 0) {
        if (dup2(channel[1], STDIN_FILENO) >= 0 && dup2(output[1], STDOUT_FILENO) >= 0 &&
            dup2(output[1], STDERR_FILENO) >= 0)
            dprintf(STDERR_FILENO, "bwrap: %s\n", strerror(-view_exec(warden->job)));
        _exit(EXIT_FAILURE);
    }
    close(output[1]);
    close(channel[1]);
    warden->output = output[0];
    warden->channel = channel[0];
    warden->bwrap_fd = pidfd_open(warden->bwrap, 0);
    return warden->bwrap_fd < 0 ? -errno : 0;
}

static int ms_left(const struct warden *warden)
{
    uint64_t now_ns = monotonic_ns(), deadline_ns = warden->job->deadline_ns;

    return now_ns < deadline_ns ? (int)((deadline_ns - now_ns) / NS_PER_MS) + 1 : 0;
}

/* Returns the pid of the shell in the view, which the kernel puts on its first byte. */
static pid_t await_shell(const struct warden *warden)
{
    union {
        struct cmsghdr head;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    char byte;
    struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof(control) };
    struct ucred sender;

    if (poll(&(struct pollfd){ .fd = warden->channel, .events = POLLIN }, 1, ms_left(warden)) != 1)
        return -ETIME;
    if (recvmsg(warden->channel, &message, 0) != 1 || !CMSG_FIRSTHDR(&message) ||
        control.head.cmsg_type != SCM_CREDENTIALS)
        return -EPIPE;
    memcpy(&sender, CMSG_DATA(&control.head), sizeof(sender));
    return sender.pid > 0 ? sender.pid : -ESRCH;
}

/* The view */

static int open_in_view(pid_t shell, const char *path, int *ret)
{
    char name[64];

    snprintf(name, sizeof(name), "/proc/%d/%s", shell, path);
    *ret = directory_open(AT_FDCWD, name);
    return MIN(*ret, 0);
}

static int lower_limit(pid_t pid, int resource, rlim_t value)
{
    struct rlimit limit;

    if (prlimit(pid, resource, NULL, &limit) < 0)
        return -errno;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
    return prlimit(pid, resource, &limit, NULL) < 0 ? -errno : 0;
}

static void offer_to_oom_killer(pid_t shell)
{
    char name[64];

    snprintf(name, sizeof(name), "/proc/%d/oom_score_adj", shell);
    AUTO(closep) int fd = open(name, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        file_write_all(fd, TEXT("1000"));
}

static int take_hold(struct warden *warden, pid_t shell)
{
    const struct preview_limits *limits = &warden->job->rules->limits;
    struct view_meters *meters = &warden->meters;
    struct identity identity;

    int r = identity_read_stat(shell, &identity);
    if (r < 0)
        return r;
    warden->init_fd = pidfd_open(identity.parent_pid, 0);
    if (warden->init_fd < 0)
        return -errno;
    offer_to_oom_killer(shell);
    r = r ?: open_in_view(shell, "root/proc", &meters->proc);
    r = r ?: open_in_view(shell, "cwd", &meters->stores[0]);
    r = r ?: open_in_view(shell, "root/tmp", &meters->stores[1]);
    r = r ?: open_in_view(shell, "root/dev", &meters->stores[2]);
    r = r ?: lower_limit(shell, RLIMIT_CORE, 0);
    r = r ?: lower_limit(shell, RLIMIT_FSIZE, limits->memory_bytes);
    return r ?: lower_limit(shell, RLIMIT_NPROC, limits->processes + SPARE_PROCESSES);
}

static int stage_one(int tree, const struct change *change, bool removing)
{
    const char *name;
    AUTO(closep) int parent = path_open_parent(tree, change->path, &name);

    if (parent < 0)
        return parent;
    if (!removing)
        return entry_make(parent, name, &change->after, geteuid(), getegid(), false);
    int flags = change->before.kind == ENTRY_DIRECTORY ? AT_REMOVEDIR : 0;
    return unlinkat(parent, name, flags) < 0 ? -errno : 0;
}

/* Writes through the overlay, which keeps it all in its own upper layer. */
static int stage(struct warden *warden, int tree)
{
    const struct changes *changes = warden->job->changes;
    struct statfs status;
    int r;

    if (fstatfs(tree, &status) < 0 || status.f_type != OVERLAYFS_SUPER_MAGIC)
        return trouble(warden, -EMEDIUMTYPE, "the view is not an overlay", "");
    for (size_t i = changes->count; i-- > 0;) {
        const struct change *change = changes->items[i];
        if (change->before.kind != ENTRY_ABSENT && change_alters(change) &&
            (r = stage_one(tree, change, true)) < 0)
            return trouble(warden, r, "in the view, cannot remove ", change->path);
    }
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        if (change_makes(change) && (r = stage_one(tree, change, false)) < 0)
            return trouble(warden, r, "in the view, cannot make ", change->path);
    }
    return 0;
}

/* Watching */

/* Returns whether there may be more. */
static bool read_output(struct warden *warden)
{
    struct view_report *report = warden->report;
    size_t limit = warden->job->rules->limits.output_bytes, head_size = limit / 2;
    char block[16 * KIB];

    ssize_t len = warden->output < 0 ? -1 : read(warden->output, block, sizeof(block));
    if (len == 0)
        closep(&warden->output);
    for (ssize_t i = 0; i < len; i++) {
        uint64_t at = report->output_bytes++;
        report->output[at < limit ? at : head_size + (at - head_size) % (limit - head_size)] =
            block[i];
    }
    return len > 0;
}

static enum view_ending watch(struct warden *warden)
{
    const struct preview_limits *limits = &warden->job->rules->limits;
    struct view_usage usage;

    for (uint64_t measure_at_ns = 0; ms_left(warden);) {
        struct pollfd events[] = { { .fd = warden->bwrap_fd, .events = POLLIN },
                                   { .fd = warden->output, .events = POLLIN } };
        poll(events, ARRAY_SIZE(events), MEASURE_EVERY_MS);
        read_output(warden);
        if (monotonic_ns() < measure_at_ns && !events[0].revents)
            continue;
        measure_at_ns = monotonic_ns() + MEASURE_EVERY_MS * NS_PER_MS;
        int r = view_measure(&warden->meters, &usage);
        if (r < 0) {
            trouble(warden, r, "cannot measure the view", "");
            return VIEW_BROKEN;
        }
        if (usage.bytes > limits->memory_bytes)
            return VIEW_OUT_OF_MEMORY;
        if (usage.threads > limits->processes)
            return VIEW_OUT_OF_PROCESSES;
        if (events[0].revents)
            return VIEW_EXITED;
    }
    return VIEW_OUT_OF_TIME;
}

static enum view_ending run(struct warden *warden)
{
    pid_t shell = await_shell(warden);

    if (shell == -ETIME)
        return VIEW_OUT_OF_TIME;
    if (shell < 0) {
        snprintf(warden->report->trouble, sizeof(warden->report->trouble),
                 "no view was made; that takes bubblewrap 0.11 or later, and user namespaces");
        return VIEW_BROKEN;
    }
    int r = take_hold(warden, shell);
    if (r < 0)
        trouble(warden, r, "cannot reach into the view", "");
    if (r < 0 || stage(warden, warden->meters.stores[0]) < 0)
        return VIEW_BROKEN;
    if (send(warden->channel, "\n", 1, MSG_NOSIGNAL) != 1) {
        trouble(warden, -errno, "cannot start the command", "");
        return VIEW_BROKEN;
    }
    return watch(warden);
}

/* Leaves no process behind. Returns bubblewrap's status, which is the command's. */
static int finish(struct warden *warden)
{
    int status = 0;

    if (warden->init_fd >= 0) {
        pidfd_send_signal(warden->init_fd, SIGKILL, NULL, 0);
        poll(&(struct pollfd){ .fd = warden->init_fd, .events = POLLIN }, 1, GRACE_S * 1000);
    }
    kill(warden->bwrap, SIGKILL);
    if (waitpid(warden->bwrap, &status, 0) < 0)
        return -1;
    while (read_output(warden))
        continue;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void view_warden(const struct view_job *job, pid_t parent, struct view_report *report)
{
    struct warden warden = { .job = job, .report = report, .init_fd = -1, .output = -1 };

    int r = detach(job, parent) ?: start(&warden);
    if (r < 0) {
        trouble(&warden, r, "cannot start bubblewrap", "");
        return;
    }
    enum view_ending ending = run(&warden);
    report->status = finish(&warden);
    /* Last, so that a warden that is killed has not reported success. */
    report->ending = ending;
}
