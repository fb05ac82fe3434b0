/* What a process costs. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct process_usage {
    pid_t parent;
    double cpu_seconds;
    uint64_t resident_bytes;
};

/* A `pid` of 0 is the caller. Returns 0 or a negative errno. */
int process_usage_read(pid_t pid, struct process_usage *ret);
