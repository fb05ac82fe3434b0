/* Who a process is. Plain data of a fixed size, so that it can cross between our two processes. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct identity {
    pid_t pid;
    pid_t parent_pid;
    uid_t uid;            /* effective */
    uint64_t start_ticks; /* since boot: with the pid, names one process for good */
    char name[16];        /* the kernel's `comm` */
    char exe[1024];
    char cmdline[8192]; /* arguments joined by spaces */
};

/* Reads it from /proc. Returns 0 or a negative errno. */
int identity_read(pid_t pid, struct identity *ret);

/* Only the pids, the name and the start time, which is much quicker. */
int identity_read_stat(pid_t pid, struct identity *ret);

/* Its directory in /proc, or a negative errno. */
int identity_open_process(pid_t pid);
