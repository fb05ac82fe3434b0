/* What the threads that write records and spans have in common. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread with every signal blocked: it takes none meant for the process, and a closed pipe
 * or a file size limit gives it an error instead of SIGPIPE or SIGXFSZ. */
int worker_start(pthread_t *thread, void *(*run)(void *), void *context);

/* Whether a warning would go out without waiting. Stderr may be the very pipe that has stalled. */
bool worker_can_warn(void);
