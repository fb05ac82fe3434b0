/* Turns a stream's reads into messages, has each judged, and alters what the server is about to
 * see. A message is judged no later than the read that completes it. */
#pragma once

#include "engine/ahead.h"
#include "engine/reads.h"
#include "wire/framer.h"

struct channel;

struct inbound {
    struct framer framer;
    struct buf frame; /* the open frame so far, unless `overflowed` */
    size_t released;  /* how much of it went with earlier reads */
    bool overflowed;
    bool judged;    /* it is junk, and was refused before its end */
    bool blanking;  /* and so the rest of it must not reach the server either */
    bool inquiring; /* it has ended, and waits for facts */
    size_t inquiry_offset;
    uint64_t inquiry_deadline_ns;
    struct ahead ahead;
    struct framer scout; /* lenient; used until the stream is proven */
};

/* Returns whether the read may go. If not, call again at `piece->retry_ns`. */
bool inbound_judge(struct channel *channel, struct piece *piece, enum patience patience);

/* Accounts for a message that the end of the stream cut short. */
void inbound_finish(struct channel *channel);

/* Starts afresh after a gap in the input. */
void inbound_reset(struct channel *channel);
void inbound_free(struct channel *channel);
