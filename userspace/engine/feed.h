/* Anything that the probes send reads from: a server's stdin, or a connection. */
#pragma once

#include "engine/inquiry.h"
#include "engine/reads.h"

struct feed_kind {
    /* Returns whether the read may go. If not, it is called again at `piece->retry_ns`. */
    bool (*judge)(struct feed *feed, struct piece *piece, enum patience patience);
    void (*take_write)(struct feed *feed, const struct event *event, struct text bytes);
    /* A read was dropped. May be NULL. */
    void (*note_loss)(struct feed *feed);
};

struct feed {
    const struct feed_kind *kind;
    struct engine *engine;
    uint32_t id;
    uint32_t stream; /* by which the supervisor knows its reader */
    pid_t pid;       /* of its latest reader */
    bool closed;
    struct reads reads;
    struct inquiry inquiry;
};
