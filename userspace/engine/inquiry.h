/* Finds the facts that a feed's current message needs, while other feeds go on. */
#pragma once

#include "engine/context.h"

struct feed;

struct inquiry {
    struct facts facts;
    uint32_t round; /* tells this message's answers from late ones */
    size_t in_flight;
    bool resolver_stuck; /* it left the last inquiry unanswered */
};

/* Sends what questions it can. Some may be answered on return, with an error. */
void inquiry_send(struct feed *feed);

/* Gives up on the open questions. */
void inquiry_expire(struct feed *feed);

void inquiry_end(struct feed *feed);

/* Takes the answers that have come, and wakes the reads that have all of theirs. */
void inquiry_collect(struct engine *engine);
