/* Puts a feed's reads together from their chunks and has them judged in order. A read that must
 * wait for something is put off, so that no other server waits with it. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "bpf/gate.h"

struct feed;

/* The bytes of one read. */
struct piece {
    struct piece *next;
    struct event event; /* of its first chunk */
    struct text bytes;
    struct buf storage; /* unless `bytes` are still in the ring */
    bool was_held;
    uint64_t writes_before;
    uint64_t retry_ns;
    uint64_t waiting_since_ns;
    uint64_t max_hold_ns;

    /* How far judging has got. */
    bool unplaced; /* it waits to be told whose it is; see tenancy.h */
    bool started;
    size_t framed;
    bool is_plain; /* on a connection: nothing but its requests can keep it held */
    size_t late_frames;
    size_t peeked_len;
    uint64_t first_look_ns;
    uint64_t last_growth_ns;
};

static inline bool piece_is_held(const struct piece *piece)
{
    return piece->event.flags & EVENT_HELD;
}

/* A client must not be able to run out a hold, its own or another's, by keeping us busy. From this
 * age a read waits for nothing and gets little work; what that does not cover is refused. */
static inline uint64_t piece_late_ns(const struct piece *piece)
{
    return (piece_is_held(piece) ? piece->waiting_since_ns : monotonic_ns()) +
           piece->max_hold_ns * 3 / 5;
}

#define LATE_FRAMES 8
/* A read full of messages gives way to other servers' reads this often. */
#define SLICE_NS NS_PER_MS

static inline bool piece_is_late(const struct piece *piece, uint64_t now_ns)
{
    return piece_is_held(piece) && now_ns > piece_late_ns(piece);
}

/* Its requests are refused, where an open hold would have expired. */
static inline bool piece_is_overdue(const struct piece *piece, uint64_t now_ns)
{
    return piece_is_held(piece) && (piece->event.flags & EVENT_CLOSES) &&
           now_ns > piece->waiting_since_ns + piece->max_hold_ns;
}

enum patience {
    PATIENCE_NONE,
    PATIENCE_FACTS,
    PATIENCE_LOOK_AHEAD, /* as well: no later read is known */
};

void piece_release(struct feed *feed, struct piece *piece);

/* The supervisor has died, so the next agent will judge and record it. */
bool piece_awaits_successor(const struct feed *feed, const struct piece *piece);

struct reads {
    struct piece *arriving; /* chunks of concurrent reads can interleave */
    struct piece *first, *last;
    size_t queued;
    uint32_t losses;
    uint64_t writes;      /* that have been delivered whole */
    uint64_t writes_seen; /* and those that are queued */
};

void reads_take_chunk(struct feed *feed, const struct event *event, struct text bytes);

/* Output is delivered at once, but not ahead of the requests that it answers. */
void reads_take_write(struct feed *feed, const struct event *event, struct text bytes);

/* Carries on with reads that were put off. With `hurry`, waits for nothing. */
void reads_retry(struct feed *feed, bool hurry);

/* Gives up reads whose other chunks never came. */
void reads_expire(struct feed *feed, uint64_t now_ns);

bool reads_is_judging(const struct feed *feed, uint64_t ticket);
void reads_free(struct feed *feed);
