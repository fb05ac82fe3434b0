/* STATE/sandbox: what servers that share a state directory have in common. */
#pragma once

#include <stdatomic.h>

#include "base/macro.h"

#define PREMISES_OWNER_LEN 32

struct premises {
    int directory;
    int events;                         /* see task_events.h */
    int replays;                        /* see replays.h */
    char owner[PREMISES_OWNER_LEN + 1]; /* marks their containers */
};

#define PREMISES_CLOSED                                                                            \
    {                                                                                              \
        .directory = -1, .events = -1, .replays = -1                                               \
    }

/* Makes whatever is missing. Logs the cause of a failure. */
int premises_open(struct premises *premises, const char *state);
void premises_close(struct premises *premises);

/* Takes the lock of that name from all other threads and servers, until the descriptor that it
 * returns is closed. -EWOULDBLOCK once `patience_ms` is over or `cancelled`, if any, is set. */
int premises_lock(const struct premises *premises, const char *name, unsigned patience_ms,
                  const atomic_bool *cancelled);

/* Held while a task is half made, and so while tasks are counted or strays removed. */
#define PREMISES_TASKS_LOCK "tasks"
