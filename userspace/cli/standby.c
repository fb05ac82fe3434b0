#include "cli/standby.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

#define LOOK_MS 50

int standby_until_stopped(const char *state_path, uint64_t grace_ns, bool *ret_relieved)
{
    sigset_t stops;
    int received;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);

    AUTO(closep) int post = file_open_directory(state_path, "standby");
    if (post < 0 || flock(post, LOCK_SH) < 0)
        return log_errno(post < 0 ? post : -errno, "cannot stand by in %s", state_path);
    log_info("standing by");
    sigwait(&stops, &received);
    sigprocmask(SIG_UNBLOCK, &stops, NULL);

    flock(post, LOCK_UN);
    for (uint64_t until_ns = monotonic_ns() + grace_ns;;) {
        *ret_relieved = flock(post, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
        if (*ret_relieved || monotonic_ns() >= until_ns)
            return 0;
        flock(post, LOCK_UN);
        poll(NULL, 0, LOOK_MS);
    }
}
