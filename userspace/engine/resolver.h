/* A helper that resolves paths for one server, with that server's user and root. The engine cannot
 * see those files, and the supervisor must neither read a client's paths nor wait on a file system.
 */
#pragma once

#include <limits.h>

#include "engine/confine.h"

#define RESOLVER_PATH_BYTES (2 * (size_t)PATH_MAX)
#define RESOLVER_ITEM_BYTES (sizeof(struct resolver_item) + RESOLVER_PATH_BYTES)
#define RESOLVER_QUESTION_BYTES ((size_t)64 * 1024)

/* Followed by `len` bytes of a path. Each answer is a packet of its own, straight to the engine. */
struct resolver_item {
    uint64_t tag;
    uint32_t len;
    int16_t error;
    uint16_t clean_first;
};

/* From the supervisor, with the server's root as a descriptor. The engine's items follow. */
struct resolver_request {
    char cwd[PATH_MAX]; /* empty if unknown */
};

struct resolver_setup {
    const struct credentials *credentials;
    int requests_fd;
    int answers_fd;
    int environment_fd; /* the server's, for HOME; may be -1 */
};

/* Gives up all else, and answers until the requests end. Returns an exit status. */
int resolver_run(const struct resolver_setup *setup);
