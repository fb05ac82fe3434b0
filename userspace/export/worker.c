#include "export/worker.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

int worker_start(pthread_t *thread, void *(*run)(void *), void *context)
{
    sigset_t all, previous;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return -error;
}

bool worker_can_warn(void)
{
    struct pollfd stream = { .fd = STDERR_FILENO, .events = POLLOUT };

    return poll(&stream, 1, 0) == 1 && stream.revents == POLLOUT;
}
