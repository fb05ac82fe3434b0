#include "engine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/log.h"

#define NOBODY 65534

static const char *const always_allowed[] = {
    /* memory and threads */
    "brk",
    "mmap",
    "mprotect",
    "mremap",
    "munmap",
    "madvise",
    "futex",
    "rseq",
    "set_robust_list",
    "sched_yield",
    "sched_getaffinity",
    "exit",
    "exit_group",
    "restart_syscall",
    "rt_sigaction",
    "rt_sigprocmask",
    "rt_sigreturn",
    "rt_sigtimedwait",
    "sigaltstack",
    /* descriptors that we have */
    "read",
    "pread64",
    "write",
    "writev",
    "lseek",
    "close",
    "fcntl",
    "pipe",
    "pipe2",
    "eventfd2",
    "poll",
    "ppoll",
    "select",
    "pselect6",
    /* name resolution and certificates */
    "access",
    "fstat",
    "newfstatat",
    "statx",
    "getdents64",
    "uname",
    "sysinfo",
    /* the supervisor and the collector */
    "socketpair",
    "connect",
    "sendto",
    "sendmsg",
    "sendmmsg",
    "recvfrom",
    "recvmsg",
    "shutdown",
    "getsockopt",
    "setsockopt",
    "getsockname",
    "getpeername",
    /* facts */
    "clock_gettime",
    "clock_nanosleep",
    "gettimeofday",
    "getrandom",
    "getpid",
    "gettid",
    "getuid",
    "geteuid",
    "getgid",
    "getegid",
};

static int drop_capabilities(void)
{
    /* Without CAP_SETUID we keep our user, but nothing else. Likewise the bounding set, which
     * cannot matter once no program can be run. */
    for (cap_value_t capability = 0; capability < (cap_value_t)cap_max_bits(); capability++)
        cap_drop_bound(capability);
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
        setresuid(NOBODY, NOBODY, NOBODY) < 0 && errno != EPERM)
        return -errno;

    cap_t none = cap_init();
    int r = none && cap_set_proc(none) == 0 ? 0 : -errno;
    cap_free(none);
    /* Our memory holds every server's arguments: no core file, no ptrace by our new peers. */
    return r == 0 && prctl(PR_SET_DUMPABLE, 0) < 0 ? -errno : r;
}

static int add_rules(scmp_filter_ctx filter)
{
    const struct {
        int syscall;
        struct scmp_arg_cmp condition;
    } conditional[] = {
        { SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY) },
        { SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) },
        { SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET) },
        { SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET6) },
        { SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONREAD) },
        { SCMP_SYS(prctl), SCMP_A0(SCMP_CMP_EQ, PR_SET_NAME) },
        { SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()) },
    };
    /* Its flags cannot be filtered; this answer sends the C library back to clone(). */
    int r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(always_allowed); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
                             seccomp_syscall_resolve_name(always_allowed[i]), 0);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(conditional); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, conditional[i].syscall, 1,
                             conditional[i].condition);
    return r;
}

int confine_engine(void)
{
    int r = drop_capabilities();
    if (r < 0)
        return log_errno(r, "the engine cannot give up its privileges");

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    r = filter ? add_rules(filter) : -ENOMEM;
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r < 0 ? log_errno(r, "the engine cannot install its seccomp filter") : 0;
}
