/* Puts a stream's reads together from their chunks and has them judged in order. A read that must
 * wait for something is put off, so that no other server waits with it. */
#pragma once

#include "base/buf.h"
#include "bpf/gate.h"

struct channel;

/* The bytes of one read. */
struct piece {
    struct piece *next;
    struct event event; /* of its first chunk */
    struct text bytes;
    struct buf storage; /* unless `bytes` are still in the ring */
    bool was_held;
    uint64_t writes_before;
    uint64_t retry_ns;

    /* How far judging has got. */
    bool started;
    size_t framed;
    size_t late_frames;
    size_t peeked_len;
    uint64_t first_look_ns;
    uint64_t last_growth_ns;
};

static inline bool piece_is_held(const struct piece *piece)
{
    return piece->event.flags & EVENT_HELD;
}

void piece_release(struct channel *channel, struct piece *piece);

struct reads {
    struct piece *arriving; /* chunks of concurrent reads can interleave */
    struct piece *first, *last;
    size_t queued;
    uint32_t losses;
};

void reads_take_chunk(struct channel *channel, const struct event *event, struct text bytes);

/* Output goes to outbound.c, but not ahead of the requests that it answers. */
void reads_take_write(struct channel *channel, const struct event *event, struct text bytes);

/* Carries on with reads that were put off. With `hurry`, waits for nothing. */
void reads_retry(struct channel *channel, bool hurry);

/* Gives up reads whose other chunks never came. */
void reads_expire(struct channel *channel, uint64_t now_ns);

bool reads_has_ticket(const struct channel *channel, uint64_t ticket);
void reads_free(struct channel *channel);
