#include "supervisor/waker.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/packet.h"
#include "engine/confine.h"
#include "supervisor/detacher.h"
#include "supervisor/spawn.h"

#define PATIENCE_MS 30000
#define SETTLE_MS 20 /* for a probe that was between its stop and its notice */

/* Silence is counted in waits and not by the clock, since we may have been frozen as well. */
#define WAIT_MS 1000
#define WAITS_TO_CONTINUE 2
#define WAITS_TO_KILL 60

#define BEAT "."
#define FAREWELL "!"

static int continue_if_stopped(UNUSED void *context, void *data, UNUSED size_t size)
{
    const struct notice *notice = data;

    if (!notice->closed &&
        ((notice->kind == NOTICE_CONTACT && notice->stopped) || notice->kind == NOTICE_MIRROR))
        kill((pid_t)notice->pid, SIGCONT);
    return 0;
}

/* Until the supervisor ends. Returns whether it did so in good order. */
static bool keep_watch(int lifeline_fd, int supervisor_pidfd)
{
    struct pollfd lifeline = { .fd = lifeline_fd, .events = POLLIN };
    unsigned silent_waits = 0;
    int timeout_ms = -1; /* while it starts */
    char byte = *BEAT;

    while (byte == *BEAT) {
        int ready = poll(&lifeline, 1, timeout_ms);
        if (ready > 0 && read(lifeline_fd, &byte, 1) != 1)
            return false;
        silent_waits = ready ? 0 : silent_waits + 1;
        timeout_ms = WAIT_MS;
        if (silent_waits >= WAITS_TO_CONTINUE)
            pidfd_send_signal(supervisor_pidfd, silent_waits < WAITS_TO_KILL ? SIGCONT : SIGKILL,
                              NULL, 0);
    }
    return true;
}

static int wait_and_wake(int lifeline_fd, int notices_fd, int supervisor_pidfd)
{
    int kept[] = { lifeline_fd, notices_fd, supervisor_pidfd };

    prctl(PR_SET_NAME, "callgate-waker");
    if (spawn_isolate(kept, ARRAY_SIZE(kept), NULL) < 0)
        return EXIT_FAILURE;
    struct ring_buffer *notices = ring_buffer__new(notices_fd, continue_if_stopped, NULL, NULL);
    if (!notices || confine_waker(supervisor_pidfd) < 0 ||
        packet_send(lifeline_fd, TEXT("!"), NULL, 0) < 0)
        return EXIT_FAILURE;
    close(STDERR_FILENO); /* nobody should wait for us to see its end */

    bool dismissed = keep_watch(lifeline_fd, supervisor_pidfd);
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
    AUTO(closep) int self = pidfd_open(getpid(), 0);
    pid_t pid = self < 0 || packet_pair(&ours, &theirs) < 0 ? -1 : fork();
    if (pid < 0)
        return log_errno(-errno, "cannot start the waker");
    /* Not our child, so that killing us with our children spares it. */
    if (pid == 0)
        _exit(fork() == 0 ? wait_and_wake(theirs, supervisor->probes.notices_fd, self)
                          : EXIT_SUCCESS);
    closep(&theirs);
    waitpid(pid, NULL, 0);
    if (!packet_await_byte(ours, PATIENCE_MS))
        return log_error(-ECHILD, "the waker did not start");
    supervisor->waker_fd = MOVE_FD(ours);
    return 0;
}

void waker_reassure(struct supervisor *supervisor)
{
    int r = supervisor->waker_fd < 0
                ? 0
                : packet_send(supervisor->waker_fd, TEXT(BEAT), NULL, MSG_DONTWAIT);
    if (r != -EPIPE && r != -ECONNRESET)
        return;

    log_warning("the waker died; starting another");
    closep(&supervisor->waker_fd);
    detacher_pause();
    waker_start(supervisor);
    detacher_resume();
}

void waker_stop(struct supervisor *supervisor)
{
    if (supervisor->waker_fd >= 0 &&
        packet_send(supervisor->waker_fd, TEXT(FAREWELL), NULL, MSG_DONTWAIT) == 0)
        packet_await_byte(supervisor->waker_fd, PATIENCE_MS); /* its end */
    closep(&supervisor->waker_fd);
}
