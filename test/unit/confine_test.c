/* What an attacker who had taken the engine over would try next. */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/macro.h"
#include "engine/confine.h"

/* Each is harmless if it is let through, and then gives something other than EPERM. */
static const struct attempt {
    long number;
    long arguments[4];
} attempts[] = {
    { SYS_bpf, { -1 } },
    { SYS_execve, { 0 } },
    { SYS_kill, { INT32_MAX, SIGCONT } },
    { SYS_tgkill, { INT32_MAX, INT32_MAX, SIGCONT } },
    { SYS_pidfd_open, { -1 } },
    { SYS_pidfd_getfd, { -1 } },
    { SYS_process_vm_writev, { 0 } },
    { SYS_ptrace, { -1, INT32_MAX } },
    { SYS_openat, { -1, 0, O_WRONLY } },
    { SYS_openat, { -1, 0, O_RDONLY | O_CREAT } },
    { SYS_unlinkat, { -1 } },
    { SYS_socket, { AF_UNIX, -1 } },
    { SYS_fcntl, { -1, F_SETOWN } },
    { SYS_unshare, { -1 } },
    { SYS_setns, { -1 } },
};

static int count_refusals(bool confined)
{
    pid_t pid = fork();
    int status = 0;

    if (pid == 0) {
        if (confined && confine_engine() < 0)
            syscall(SYS_exit_group, 100);
        for (const struct attempt *try = attempts; try < attempts + ARRAY_SIZE(attempts); try++)
            status += syscall(try->number, try->arguments[0], try->arguments[1], try->arguments[2],
                              try->arguments[3], 0, 0) < 0 &&
                      errno == EPERM;
        syscall(SYS_exit_group, status); /* the sanitizers cannot finish in there */
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void the_engine_can_reach_no_process_and_write_no_file(UNUSED void **state)
{
    /* A container may forbid bpf(), unshare() and the like to anybody. */
    assert_in_range(count_refusals(false), 0, 6);
    assert_int_equal(count_refusals(true), ARRAY_SIZE(attempts));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_engine_can_reach_no_process_and_write_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
