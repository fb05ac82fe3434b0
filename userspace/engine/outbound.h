/* Reads a server's output line by line, for its contracts and its first answer. */
#pragma once

#include "base/buf.h"
#include "bpf/gate.h"

struct channel;

struct outbound {
    struct buf line; /* unfinished */
    bool skipping;   /* the rest of this line */
    uint32_t losses;
};

void outbound_take_chunk(struct channel *channel, const struct event *event, struct text bytes);
void outbound_reset(struct channel *channel);
void outbound_free(struct channel *channel);
