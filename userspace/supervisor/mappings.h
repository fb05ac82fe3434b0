/* The code that a process has mapped from files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>
#include <sys/uio.h>

/* The mapped file itself: a path could name another file by now, or in our mount namespace. */
struct location {
    char path[80];
    uint64_t offset;
};

/* -ENOTSUP if no probe can be placed there, and -ESRCH if the thread has gone. */
int mappings_locate(pid_t tid, uint64_t address, struct location *ret);

/* Opens each file that has code which can be probed, until `visit` fails. */
int mappings_each_file(pid_t tid, int (*visit)(void *context, int fd, const char *path),
                       void *context);

/* Whether a file or another process would see a change to any of that memory, or we cannot tell. */
bool mappings_are_shared(pid_t tid, const struct iovec *ranges, size_t count);
