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

struct queue;

/* Every item offered, even a dropped one, takes the next number from `*counter`, which must outlive
 * the last push. NULL counts from 1. */
struct queue *queue_new(struct queue_limits limits, uint64_t *counter);
void queue_free(struct queue *queue);

/* Returns whether the item was queued. If not, it is counted as dropped. */
bool queue_push(struct queue *queue, struct text bytes, enum queue_claim claim);

/* Asks the consumer to finish by `deadline_ns` on the monotonic clock. */
void queue_close(struct queue *queue, uint64_t deadline_ns);

/* QUEUE_NO_DEADLINE while the queue is open. */
uint64_t queue_close_deadline(const struct queue *queue);

/* The rest is for the consumer. */

/* Sleeps until `count` items wait, the queue is half full or closed, or the deadline has passed.
 * Returns how many items wait. */
size_t queue_wait(struct queue *queue, size_t count, uint64_t deadline_ns);

/* Sleeps until `deadline_ns` whatever is added. Returns false, at once, when the queue is closed
 * and that is too late for it. */
bool queue_pause(struct queue *queue, uint64_t deadline_ns);

/* Replaces `batch` with up to `limit` of the oldest items and returns their number. They are gone
 * from the queue even if `batch` has failed. */
size_t queue_take(struct queue *queue, size_t limit, struct buf *batch);

/* Splits the first item off a batch that is not empty. */
struct queue_item queue_next_item(struct text *batch);

/* How many items were dropped since the last call. */
uint64_t queue_take_dropped(struct queue *queue);

/* While it is stuck, nobody waits for room. */
void queue_set_stuck(struct queue *queue, bool stuck);
