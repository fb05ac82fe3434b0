/* A bounded queue of byte strings for one consuming thread. Adding takes no allocation, and no
 * syscall unless it is the addition that the consumer is asleep for. */
#pragma once

#include "base/buf.h"

#define QUEUE_NO_DEADLINE UINT64_MAX

struct queue_limits {
    size_t items;
    size_t bytes;
};

enum queue_claim {
    QUEUE_ROUTINE,   /* dropped first: may not use the last eighth */
    QUEUE_IMPORTANT, /* dropped only when all is full */
    QUEUE_PATIENT,   /* waits for routine room, unless the queue is stuck */
};

struct queue_item {
    uint64_t number;
    struct text bytes;
};

struct queue_receipt {
    uint64_t number;
    bool queued; /* if not, it is counted as dropped */
};

struct queue;

/* Every item offered, even a dropped one, takes the next number from `*counter`, which must outlive
 * the last push. NULL counts from 1. */
struct queue *queue_new(struct queue_limits limits, uint64_t *counter);
void queue_free(struct queue *queue);

/* An item that has a number from another queue keeps it, and takes none from the counter. */
struct queue_receipt queue_offer(struct queue *queue, struct queue_item item,
                                 enum queue_claim claim);

static inline bool queue_push(struct queue *queue, struct text bytes, enum queue_claim claim)
{
    return queue_offer(queue, (struct queue_item){ .bytes = bytes }, claim).queued;
}

/* Tells queue_wait() of `count` more items, which the consumer takes from somewhere else. */
void queue_set_outside(struct queue *queue, size_t count);

/* Asks the consumer to finish by `deadline_ns` on the monotonic clock. */
void queue_close(struct queue *queue, uint64_t deadline_ns);

/* QUEUE_NO_DEADLINE while the queue is open. */
uint64_t queue_close_deadline(const struct queue *queue);

/* The rest is for the consumer. */

/* Sleeps until `count` items wait, the queue is half full or closed, or the deadline has passed.
 * Returns how many items wait. */
size_t queue_wait(struct queue *queue, size_t count, uint64_t deadline_ns);

/* Not counting those outside. */
size_t queue_count(struct queue *queue);

/* Sleeps until `deadline_ns` whatever is added. Returns false, at once, when the queue is closed
 * and that is too late for it. */
bool queue_pause(struct queue *queue, uint64_t deadline_ns);

/* Replaces `batch` with up to `limit` of the oldest items and returns their number. They are gone
 * from the queue even if `batch` has failed. */
size_t queue_take(struct queue *queue, size_t limit, struct buf *batch);

/* Likewise, and stops after the item that reaches `limits.bytes`. */
size_t queue_take_within(struct queue *queue, struct queue_limits limits, struct buf *batch);

/* Splits the first item off a batch that is not empty. */
struct queue_item queue_next_item(struct text *batch);

/* How many items were dropped since the last call. */
uint64_t queue_take_dropped(struct queue *queue);

/* While it is stuck, nobody waits for room. */
void queue_set_stuck(struct queue *queue, bool stuck);
