#include "cli/standby.h"

#include <errno.h>
#include <signal.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/log.h"

int standby_until_stopped(const char *state_path, bool *ret_relieved)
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
    *ret_relieved = flock(post, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    return 0;
}
