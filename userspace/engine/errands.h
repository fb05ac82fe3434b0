/* Sends documents to those who asked for them, between verdicts. Each goes in packets on a socket
 * of its own, which is then closed; only a whole one ends in a line feed. */
#pragma once

#include "engine/status.h"

#define ERRANDS_MAX 32
#define ERRAND_PACKET_BYTES (96 * KIB)

struct errand {
    int fd;
    uint64_t start_ns;
    struct status_writer writer;
};

struct errands {
    struct errand items[ERRANDS_MAX];
    size_t count;
    size_t turn;
    int door_fd; /* where requests for GET /inventory arrive, or -1 */
    uint64_t next_ns;
    uint64_t pause_ns; /* grows while none gets anywhere */
};

/* Also starts the thread that serves --listen, if that was given. */
int errands_start(struct engine *engine);

/* Takes over the descriptor, unless there is no room. */
bool errands_add(struct errands *errands, enum document document, int *fd);

/* Call when `door_fd` is readable. */
void errands_answer_door(struct errands *errands);

/* Works for a fraction of a millisecond. Returns when to call again, at the latest `limit_ns`. */
uint64_t errands_work(struct engine *engine, uint64_t limit_ns);
