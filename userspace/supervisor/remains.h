/* The pinned probes of a gate that has gone, seen through what all builds agree on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "bpf/gate.h"

/* A directory that is being filled or emptied has this prefix, and means nothing. */
#define REMAINS_UNFINISHED "unfinished"

struct remains {
    int directory_fd;
    struct charter *charter;
    __u64 *verdicts;
    struct holds *holds;
    int streams_fd, processes_fd, contacts_fd, openings_fd, threads_fd;
};

/* -EPROTO if they are in a format that this build does not know. */
int remains_open(int parent, const char *name, struct remains *ret);
void remains_close(struct remains *remains);

uint64_t own_pid_namespace(void);

/* Whether they follow no process at all. */
bool remains_are_idle(const struct remains *remains);

/* Their engine may outlive their supervisor, and must be gone before another reads the ring. */
void remains_end_engine(const struct remains *remains);

/* Disarms them and continues what they stopped. Returns how many reads and writes were waiting, or
 * -EXDEV if those are in another pid namespace. */
int remains_let_go(struct remains *remains);

/* Unpins one build's probes. */
int remains_remove(int parent, const char *name);
