/* The two ends of a stream. */
#pragma once

#include "workload/identity.h"

struct party {
    /* Names the program, and is the same for its replicas and from one version to the next. */
    char workload[256];
    /* The client: the nearest ancestor that does not share the server's stdin, so not a launcher.
     * Its `pid` is 0 if it is unknown. */
    struct identity caller;
};

/* The executable's path or, for an interpreter, the script or module that it runs. */
void party_name_workload(struct party *party, const struct identity *server);

/* Searches upwards from the server's `parent`. */
void party_find_caller(struct party *party, pid_t parent, uint64_t stdin_inode_number);
