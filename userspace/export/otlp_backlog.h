/* One signal's spool, between the thread that fills it and the one that sends. Each item is kept
 * encoded and with its origin, so a later callgate sends it as this one would have. */
#pragma once

#include <pthread.h>

#include "export/metrics.h"
#include "export/queue.h"
#include "otlp/message.h"
#include "otlp/spool.h"

struct backlog {
    /* Set by the owner. The queue and the metrics, if any, are told how many items wait. */
    enum otlp_signal signal;
    struct queue *queue;
    struct metrics *metrics;

    pthread_mutex_t lock;
    struct spool spool;
    uint64_t limit_bytes;
    bool usable;
    bool unsynced;
    bool warned;
    struct buf written; /* the filler's own */
    struct buf read;    /* the sender's own */
};

/* The oldest items, in a request. */
struct backlog_parcel {
    struct spool_place end;
    size_t count;
    uint64_t damaged;
};

/* Needs the right to create files. With no path, a limit of 0, or after a warning, there is no
 * spool, and the backlog stays empty. */
void backlog_open(struct backlog *backlog, const char *state_path, uint64_t limit_bytes);
void backlog_close(struct backlog *backlog);

/* The filler's. False while the engine of a gate that was killed still has the file. */
bool backlog_begin(struct backlog *backlog);

/* Returns whether the item is in the spool. Only a refusal may use the second half of it. */
bool backlog_add(struct backlog *backlog, struct otlp_origin origin, struct text item,
                 bool is_refusal);

/* The sender's. */
uint64_t backlog_count(struct backlog *backlog);
struct backlog_parcel backlog_peek(struct backlog *backlog, struct queue_limits limits,
                                   struct buf *request);
void backlog_remove(struct backlog *backlog, struct backlog_parcel parcel);
void backlog_sync(struct backlog *backlog);
