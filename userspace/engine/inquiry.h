/* Finds the facts that a feed's current message needs, while other feeds go on. */
#pragma once

#include "engine/context.h"

struct feed;
struct piece;

struct inquiry {
    struct facts facts;
    uint32_t round; /* tells this message's answers from late ones */
    size_t in_flight;
    bool resolver_stuck;      /* it left the last inquiry unanswered */
    unsigned missed_previews; /* in a row */
    struct labourer *labourer;
    uint64_t hired_ns;
};

/* Sends what questions it can, or from `deadline_ns` gives up on them. Returns whether all have an
 * answer, if only an error; otherwise sets when to retry the piece. From the first call to
 * inquiry_end(), `message` must not be changed or freed. */
bool inquiry_advance(struct feed *feed, struct piece *piece, const struct buf *message,
                     uint64_t deadline_ns);

/* May take the message's memory, and leave it empty. */
void inquiry_end(struct feed *feed, struct buf *message);

/* Takes the answers that have come, and wakes the reads that have all of theirs. */
void inquiry_collect(struct engine *engine);
