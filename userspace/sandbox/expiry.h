/* A thread that removes the tasks whose time is up, and those that a crash left half made. */
#pragma once

#include <pthread.h>

#include "sandbox/containers.h"
#include "sandbox/premises.h"

/* Set the first two members, and leave the rest zero. */
struct expiry {
    const struct containers *containers;
    const struct premises *premises;
    pthread_t thread;
    bool is_started;
    int wake_fd;
    atomic_bool stopping;
};

int expiry_start(struct expiry *expiry);
void expiry_stop(struct expiry *expiry);

/* Call it when there is a new task. For any thread. */
void expiry_wake(const struct expiry *expiry);
