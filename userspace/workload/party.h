/* The two ends of a stream. */
#pragma once

#include <stdbool.h>

#include "workload/identity.h"

/* A client over HTTP. All zeroes on stdio. */
struct remote {
    char name[128]; /* for records: never a token or a whole session id */
    bool verified;  /* the client cannot simply claim another name */
    /* Requests with the same `key` count as one client's, and those with the same `credential` are
     * shown the same tools. Digests, which reveal nothing; `credential` is zero without one. */
    uint8_t key[16];
    uint8_t credential[16];
    char session[17]; /* a digest of the session's id in hex, or empty */
};

struct party {
    /* Names the program, and is the same for its replicas and from one version to the next. */
    char workload[256];
    /* The client: the nearest ancestor that does not share the server's stdin, so not a launcher.
     * Its `pid` is 0 if it is unknown. */
    struct identity caller;
    struct remote remote;
};

static inline bool party_is_remote(const struct party *party)
{
    return party->remote.name[0] != '\0';
}

/* The executable's path or, for an interpreter, the script or module that it runs. */
void party_name_workload(struct party *party, const struct identity *server);

/* Searches upwards from the server's `parent`. */
void party_find_caller(struct party *party, pid_t parent, uint64_t stdin_inode_number);
