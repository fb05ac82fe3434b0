/* Opens the --log file, and rotates it. The engine can create and rename nothing, so its writer
 * asks the keeper, a thread of the process that started it, which file to append to. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/macro.h"

#define LOG_SMALLEST_MAX_BYTES (16 * KIB)
#define LOG_DEFAULT_KEPT 10
#define LOG_MOST_KEPT 1000
/* The longest record, after the LF that ends a torn line. A file with less room is full. */
#define LOG_LINE_ROOM (PIPE_BUF + 1)

struct log_rotation {
    uint64_t max_bytes; /* 0: never rotate */
    unsigned keep;      /* how many rotated files; 0: all */
};

/* A request is a token and nothing else. The answer comes with the file that now has the log's
 * name and, while that is empty, with the newest rotated one to read. */
struct log_answer {
    uint64_t token;
    uint64_t max_bytes;
};

struct log_keeper;

/* Returns a descriptor for the records, which the caller owns. If `path` is a regular file, `*ret`
 * is set and the descriptor is the keeper's socket. Logs the cause of a failure. */
int log_keeper_open(const char *path, struct log_rotation rotation, struct log_keeper **ret);

void log_keeper_free(struct log_keeper *keeper);
DEFINE_AUTO(struct log_keeper *, log_keeper_free)
