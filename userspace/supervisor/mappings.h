/* The code that a process has mapped from files. */
#pragma once

#include <stdio.h>

#include "supervisor/probes.h"

struct mapping {
    uint64_t from, to;
    uint64_t inode;
    bool can_be_probed;
    struct location location; /* of its first byte */
};

struct mappings {
    pid_t tid;
    FILE *file;
    char *line;
    size_t capacity;
};

/* -ESRCH if the thread has gone. */
int mappings_open(struct mappings *mappings, pid_t tid);
bool mappings_next(struct mappings *mappings, struct mapping *ret);
void mappings_close(struct mappings *mappings);

/* -ENOTSUP if no probe can be placed there. */
int mappings_locate(pid_t tid, uint64_t address, struct location *ret);
