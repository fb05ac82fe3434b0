/* Finds the facts that a stream's current message needs, while other streams go on. */
#pragma once

#include "engine/context.h"

struct channel;

struct inquiry {
    struct facts facts;
    uint32_t round; /* tells this message's answers from late ones */
    size_t in_flight;
    bool resolver_stuck; /* it left the last inquiry unanswered */
};

/* Sends what questions it can. Some may be answered on return, with an error. */
void inquiry_send(struct channel *channel);

/* Gives up on the open questions. */
void inquiry_expire(struct channel *channel);

void inquiry_end(struct channel *channel);

/* Takes the answers that have come, and wakes the reads that have all of theirs. */
void inquiry_collect(struct engine *engine);
