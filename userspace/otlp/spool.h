/* A bounded queue of byte strings in one file, which outlasts the process. It only reads and
 * writes a descriptor, as a confined engine can. For one thread at a time. */
#pragma once

#include "base/buf.h"

#define SPOOL_ITEM_MAX (256 * KIB)

/* Where an item begins, and its number. Numbers only rise. */
struct spool_place {
    uint64_t offset;
    uint64_t number;
};

struct spool {
    int fd; /* borrowed */
    struct spool_place head, tail;
};

/* Reads the state of `spool->fd`, which may be empty or damaged. -EPROTONOSUPPORT if it is of
 * another version, and must be left alone. */
int spool_load(struct spool *spool);

/* Damaged items count until they are removed. */
static inline uint64_t spool_count(const struct spool *spool)
{
    return spool->tail.number - spool->head.number;
}

/* -EFBIG if the item would end beyond `limit` bytes. A failure leaves the spool as it was. */
int spool_append(struct spool *spool, struct text item, uint64_t limit);

/* Adds `count` items that read as damaged, to carry a loss over from another spool. */
int spool_append_losses(struct spool *spool, uint64_t count);

/* Replaces `item` with the first intact one from `*at`, which starts as `head`, and moves past it.
 * False at the end. The numbers tell how many damaged ones were passed. */
bool spool_read(const struct spool *spool, struct spool_place *at, struct buf *item);

/* Removes all that precedes `at`. The room is free again once the spool is empty. */
void spool_remove(struct spool *spool, struct spool_place at);
