#include "engine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/log.h"

/* Not `nobody`, whose other processes the engine could then read through /proc. This is the last id
 * below those that programs take for negative, in a range that distributions leave unassigned. */
#define ENGINE_ID 2147483647

struct condition {
    int syscall;
    struct scmp_arg_cmp argument;
};

// clang-format off
static const char *const common_syscalls[] = {
    "brk", "mmap", "mremap", "munmap", "madvise", "exit", "exit_group", "restart_syscall",
    "read", "close", "fstat", "newfstatat", "statx", "recvmsg", "sendmsg", NULL,
};

static const char *const engine_syscalls[] = {
    /* threads */
    "mprotect", "futex", "rseq", "set_robust_list", "sched_yield", "sched_getaffinity",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "rt_sigtimedwait", "sigaltstack",
    /* descriptors that we have */
    "pread64", "write", "writev", "lseek", "pipe", "pipe2", "eventfd2", "poll", "ppoll", "select",
    "pselect6",
    /* the spools */
    "pwrite64", "fdatasync", "flock",
    /* name resolution and certificates */
    "access", "getdents64", "uname", "sysinfo",
    /* the supervisor, the collector, decision services and /metrics */
    "socketpair", "connect", "accept4", "sendto", "sendmmsg", "recvfrom", "shutdown", "getsockopt",
    "setsockopt", "getsockname", "getpeername",
    /* facts */
    "clock_gettime", "clock_nanosleep", "gettimeofday", "getrandom", "getpid", "gettid", "getuid",
    "geteuid", "getgid", "getegid", NULL,
};

static const char *const resolver_syscalls[] = { "readlinkat", "fstatfs", "dup", "getdents64", NULL };
static const char *const waker_syscalls[] = { "poll", NULL };
// clang-format on

static int become(const struct credentials *who)
{
    return setgroups(who->group_count, who->groups) < 0 ||
                   setresgid(who->gid, who->gid, who->gid) < 0 ||
                   setresuid(who->uid, who->uid, who->uid) < 0
               ? -errno
               : 0;
}

/* It cannot matter once no program can be run, so failure is none. */
static void drop_bounding_set(void)
{
    for (cap_value_t capability = 0; capability < (cap_value_t)cap_max_bits(); capability++)
        cap_drop_bound(capability);
}

static int keep_only(const char *capabilities)
{
    cap_t set = cap_from_text(capabilities);
    int r = set && cap_set_proc(set) == 0 ? 0 : -errno;

    cap_free(set);
    /* Our memory holds servers' arguments: no core file, no ptrace by our new peers. */
    return r == 0 && prctl(PR_SET_DUMPABLE, 0) < 0 ? -errno : r;
}

static int allow_all(scmp_filter_ctx filter, const char *const *names)
{
    int r = 0;

    for (; r == 0 && *names; names++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(*names), 0);
    return r;
}

/* Only harmless commands: F_SETOWN with O_ASYNC is a way to signal. */
static int allow_fcntl(scmp_filter_ctx filter)
{
    static const int commands[] = { F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC, F_GETPIPE_SZ };
    int r =
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 2, SCMP_A1(SCMP_CMP_EQ, F_SETFL),
                         SCMP_A2(SCMP_CMP_MASKED_EQ, O_ASYNC, 0));

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(commands); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
                             SCMP_A1(SCMP_CMP_EQ, commands[i]));
    return r;
}

static int install_filter(const char *const *names, const struct condition *conditions,
                          size_t count)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return -ENOMEM;

    /* Its flags cannot be filtered; this answer sends the C library back to clone(). */
    int r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    if (r == 0)
        r = allow_all(filter, common_syscalls);
    if (r == 0)
        r = allow_all(filter, names);
    if (r == 0)
        r = allow_fcntl(filter);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, conditions[i].syscall, 1,
                             conditions[i].argument);
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

int confine_engine(void)
{
    const struct condition conditions[] = {
        { SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY) },
        { SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) },
        { SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET) },
        { SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET6) },
        { SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONREAD) },
        { SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, TIOCOUTQ) },
        { SCMP_SYS(prctl), SCMP_A0(SCMP_CMP_EQ, PR_SET_NAME) },
        { SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()) },
    };

    drop_bounding_set();
    /* Without CAP_SETUID we keep our user, but nothing else. */
    int r = become(&(struct credentials){ .uid = ENGINE_ID, .gid = ENGINE_ID });
    if (r == 0 || r == -EPERM)
        r = keep_only("=");
    if (r < 0)
        return log_errno(r, "the engine cannot give up its privileges");
    prctl(PR_SET_PDEATHSIG, SIGCONT); /* if it is stopped, it must still leave */
    r = install_filter(engine_syscalls, conditions, ARRAY_SIZE(conditions));
    return r < 0 ? log_errno(r, "the engine cannot install its seccomp filter") : 0;
}

int confine_resolver(const struct credentials *credentials)
{
    const struct condition conditions[] = {
        { SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_PATH, O_PATH) },
        { SCMP_SYS(openat), SCMP_A2(SCMP_CMP_EQ, O_RDONLY | O_DIRECTORY | O_CLOEXEC) },
    };

    drop_bounding_set();
    int r = become(credentials);
    if (r == -EPERM && credentials->uid == geteuid())
        r = 0;
    /* A root server can enter any directory, so its paths must resolve there too. */
    if (r == 0 && (credentials->uid != 0 || keep_only("cap_dac_override=ep") < 0))
        r = keep_only("=");
    if (r == 0)
        r = install_filter(resolver_syscalls, conditions, ARRAY_SIZE(conditions));
    return r < 0 ? log_errno(r, "cannot resolve paths as user %u", credentials->uid) : 0;
}

int confine_devices(void)
{
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

    return unshare(CLONE_NEWNS) < 0 ||
                   mount_setattr(AT_FDCWD, "/dev", AT_RECURSIVE, &read_only, sizeof(read_only)) < 0
               ? -errno
               : 0;
}

/* For a root server, checks run as the repository's owner. If that is root too, bubblewrap needs
 * CAP_SETFCAP to map it. */
int confine_previewer(const struct credentials *credentials)
{
    bool is_root = credentials->uid == 0;
    int r = is_root ? confine_devices() : 0;

    for (cap_value_t capability = 0; capability < (cap_value_t)cap_max_bits(); capability++)
        if (!is_root || capability != CAP_SETFCAP)
            cap_drop_bound(capability);
    r = r ?: become(credentials);
    if (r == -EPERM && !is_root && credentials->uid == geteuid())
        r = 0;
    if (r == 0)
        r = keep_only(is_root ? "cap_dac_override,cap_setuid,cap_setgid,cap_setfcap=ep" : "=");
    if (r == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        r = -errno;
    return r < 0 ? log_errno(r, "cannot preview writes as user %u", credentials->uid) : 0;
}

int confine_waker(int supervisor_pidfd)
{
    const struct condition conditions[] = {
        { SCMP_SYS(kill), SCMP_A1(SCMP_CMP_EQ, SIGCONT) },
        { SCMP_SYS(pidfd_send_signal), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)supervisor_pidfd) },
    };

    drop_bounding_set();
    int r = keep_only("cap_kill=ep");
    if (r == 0)
        r = install_filter(waker_syscalls, conditions, ARRAY_SIZE(conditions));
    return r < 0 ? log_errno(r, "the waker cannot give up its privileges") : 0;
}
