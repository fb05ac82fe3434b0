#include "supervisor/waker.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/packet.h"
#include "engine/confine.h"
#include "supervisor/spawn.h"

#define PATIENCE_MS 30000
#define SETTLE_MS 20 /* for a probe that was between its stop and its notice */

static int continue_if_stopped(UNUSED void *context, void *data, UNUSED size_t size)
{
    const struct notice *notice = data;

    if ((notice->kind == NOTICE_CONTACT && notice->stopped) || notice->kind == NOTICE_MIRROR)
        kill((pid_t)notice->pid, SIGCONT);
    return 0;
}

static int wait_and_wake(int lifeline_fd, int notices_fd)
{
    int kept[] = { lifeline_fd, notices_fd };
    char byte;

    prctl(PR_SET_NAME, "callgate-waker");
    if (spawn_isolate(kept, ARRAY_SIZE(kept), NULL) < 0)
        return EXIT_FAILURE;
    struct ring_buffer *notices = ring_buffer__new(notices_fd, continue_if_stopped, NULL, NULL);
    if (!notices || confine_waker() < 0 || packet_send(lifeline_fd, TEXT("!"), NULL, 0) < 0)
        return EXIT_FAILURE;
    close(STDERR_FILENO); /* nobody should wait for us to see its end */

    bool dismissed = TEMP_FAILURE_RETRY(read(lifeline_fd, &byte, 1)) == 1;
    ring_buffer__consume(notices);
    if (!dismissed) {
        poll(NULL, 0, SETTLE_MS);
        ring_buffer__consume(notices);
    }
    return EXIT_SUCCESS;
}

int waker_start(struct supervisor *supervisor)
{
    AUTO(closep) int ours = -1, theirs = -1;

    if (supervisor->waker_fd >= 0)
        return 0;
    pid_t pid = packet_pair(&ours, &theirs) < 0 ? -1 : fork();
    if (pid < 0)
        return log_errno(-errno, "cannot start the waker");
    /* Not our child, so that killing us with our children spares it. */
    if (pid == 0)
        _exit(fork() == 0 ? wait_and_wake(theirs, supervisor->probes.notices_fd) : EXIT_SUCCESS);
    closep(&theirs);
    waitpid(pid, NULL, 0);
    if (!packet_await_byte(ours, PATIENCE_MS))
        return log_error(-ECHILD, "the waker did not start");
    supervisor->waker_fd = MOVE_FD(ours);
    return 0;
}

void waker_stop(struct supervisor *supervisor)
{
    if (supervisor->waker_fd >= 0 && packet_send(supervisor->waker_fd, TEXT("!"), NULL, 0) == 0)
        packet_await_byte(supervisor->waker_fd, PATIENCE_MS); /* its end */
    closep(&supervisor->waker_fd);
}
