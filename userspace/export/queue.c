#include "export/queue.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

#define NOT_WAITING SIZE_MAX

struct item_head {
    uint64_t number;
    uint64_t len;
};

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    pthread_cond_t drained;
    struct queue_limits limits;
    char *ring;
    size_t first; /* offset of the oldest item */
    size_t used;
    size_t count;
    size_t outside_count;
    size_t awaited_count;
    uint64_t *counter;
    uint64_t own_counter;
    uint64_t dropped;
    _Atomic uint64_t close_deadline_ns;
    bool stuck;
};

struct queue *queue_new(struct queue_limits limits, uint64_t *counter)
{
    AUTO(freep) struct queue *queue = malloc(sizeof(*queue));
    AUTO(freep) char *ring = malloc(limits.bytes);
    if (!queue || !ring)
        return NULL;
    *queue = (struct queue){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .filled = PTHREAD_COND_INITIALIZER,
        .drained = PTHREAD_COND_INITIALIZER,
        .limits = limits,
        .ring = MOVE(ring),
        .awaited_count = NOT_WAITING,
        .counter = counter ? counter : &queue->own_counter,
        .close_deadline_ns = QUEUE_NO_DEADLINE,
    };
    return MOVE(queue);
}

void queue_free(struct queue *queue)
{
    if (queue)
        free(queue->ring);
    free(queue);
}

static void ring_append(struct queue *queue, const void *bytes, size_t len)
{
    size_t at = (queue->first + queue->used) % queue->limits.bytes;
    size_t before_wrap = MIN(len, queue->limits.bytes - at);

    memcpy(queue->ring + at, bytes, before_wrap);
    memcpy(queue->ring, (const char *)bytes + before_wrap, len - before_wrap);
    queue->used += len;
}

static void ring_read(const struct queue *queue, size_t at, void *bytes, size_t len)
{
    at %= queue->limits.bytes;
    size_t before_wrap = MIN(len, queue->limits.bytes - at);

    memcpy(bytes, queue->ring + at, before_wrap);
    memcpy((char *)bytes + before_wrap, queue->ring, len - before_wrap);
}

static bool has_room(const struct queue *queue, size_t len, enum queue_claim claim)
{
    struct queue_limits limits = queue->limits;

    if (claim != QUEUE_IMPORTANT) {
        limits.items -= limits.items / 8;
        limits.bytes -= limits.bytes / 8;
    }
    return queue->count < limits.items && queue->used + len <= limits.bytes;
}

static bool is_worth_taking(const struct queue *queue, size_t count)
{
    return queue->count + queue->outside_count >= count || queue->count > queue->limits.items / 2 ||
           queue->used > queue->limits.bytes / 2;
}

static void unlock_and_wake(struct queue *queue)
{
    bool wake = queue->awaited_count != NOT_WAITING && is_worth_taking(queue, queue->awaited_count);

    if (wake)
        queue->awaited_count = NOT_WAITING;
    pthread_mutex_unlock(&queue->lock);
    if (wake)
        pthread_cond_signal(&queue->filled);
}

struct queue_receipt queue_offer(struct queue *queue, struct queue_item item,
                                 enum queue_claim claim)
{
    size_t len = sizeof(struct item_head) + item.bytes.len;

    pthread_mutex_lock(&queue->lock);
    while (claim == QUEUE_PATIENT && queue->count && !queue->stuck && !has_room(queue, len, claim))
        pthread_cond_wait(&queue->drained, &queue->lock);

    struct item_head head = { item.number ? item.number : ++*queue->counter, item.bytes.len };
    bool fits = has_room(queue, len, claim);
    if (fits) {
        ring_append(queue, &head, sizeof(head));
        ring_append(queue, item.bytes.ptr, item.bytes.len);
        queue->count++;
    } else {
        queue->dropped++;
    }
    unlock_and_wake(queue);
    return (struct queue_receipt){ head.number, fits };
}

void queue_set_outside(struct queue *queue, size_t count)
{
    pthread_mutex_lock(&queue->lock);
    queue->outside_count = count;
    unlock_and_wake(queue);
}

void queue_close(struct queue *queue, uint64_t deadline_ns)
{
    pthread_mutex_lock(&queue->lock);
    queue->close_deadline_ns = deadline_ns;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

uint64_t queue_close_deadline(const struct queue *queue)
{
    return queue->close_deadline_ns;
}

/* Returns false once the deadline has passed. */
static bool sleep_until_signalled(struct queue *queue, uint64_t deadline_ns)
{
    struct timespec deadline = timespec_of(deadline_ns);

    if (deadline_ns == QUEUE_NO_DEADLINE)
        return pthread_cond_wait(&queue->filled, &queue->lock) == 0;
    return pthread_cond_clockwait(&queue->filled, &queue->lock, CLOCK_MONOTONIC, &deadline) == 0;
}

size_t queue_wait(struct queue *queue, size_t count, uint64_t deadline_ns)
{
    pthread_mutex_lock(&queue->lock);
    while (!is_worth_taking(queue, count) && queue->close_deadline_ns == QUEUE_NO_DEADLINE) {
        queue->awaited_count = count;
        if (!sleep_until_signalled(queue, deadline_ns))
            break;
    }
    queue->awaited_count = NOT_WAITING;
    size_t waiting = queue->count + queue->outside_count;
    pthread_mutex_unlock(&queue->lock);
    return waiting;
}

size_t queue_count(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    size_t count = queue->count;
    pthread_mutex_unlock(&queue->lock);
    return count;
}

bool queue_pause(struct queue *queue, uint64_t deadline_ns)
{
    pthread_mutex_lock(&queue->lock);
    while (deadline_ns < queue->close_deadline_ns && monotonic_ns() < deadline_ns)
        sleep_until_signalled(queue, deadline_ns);
    bool in_time = MAX(deadline_ns, monotonic_ns()) < queue->close_deadline_ns;
    pthread_mutex_unlock(&queue->lock);
    return in_time;
}

size_t queue_take(struct queue *queue, size_t limit, struct buf *batch)
{
    return queue_take_within(queue, (struct queue_limits){ limit, SIZE_MAX }, batch);
}

size_t queue_take_within(struct queue *queue, struct queue_limits limits, struct buf *batch)
{
    pthread_mutex_lock(&queue->lock);
    size_t most = MIN(queue->count, limits.items);
    size_t first = queue->first;
    pthread_mutex_unlock(&queue->lock);

    /* Producers only append, so the copying need not keep them out. */
    size_t count = 0, len = 0;
    for (; count < most && len < limits.bytes; count++) {
        struct item_head head;
        ring_read(queue, first + len, &head, sizeof(head));
        len += sizeof(head) + head.len;
    }
    buf_clear(batch);
    char *room = buf_extend(batch, len);
    if (room)
        ring_read(queue, first, room, len);

    pthread_mutex_lock(&queue->lock);
    queue->count -= count;
    queue->used -= len;
    /* Starting over keeps the pages that only a backlog needs untouched. */
    queue->first = queue->count ? (first + len) % queue->limits.bytes : 0;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->drained);
    return count;
}

struct queue_item queue_next_item(struct text *batch)
{
    struct item_head head;

    memcpy(&head, batch->ptr, sizeof(head));
    struct queue_item item = { head.number, { batch->ptr + sizeof(head), head.len } };
    *batch = text_skip(*batch, sizeof(head) + head.len);
    return item;
}

uint64_t queue_take_dropped(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    uint64_t dropped = queue->dropped;
    queue->dropped = 0;
    pthread_mutex_unlock(&queue->lock);
    return dropped;
}

void queue_set_stuck(struct queue *queue, bool stuck)
{
    pthread_mutex_lock(&queue->lock);
    queue->stuck = stuck;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->drained);
}
