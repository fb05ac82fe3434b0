/* When calls were made, for counting those in any window that ends now. All zeroes is an empty one.
 *
 * It is exact up to TALLY_EXACT calls. Beyond that, calls that are close together for their age are
 * all dated as the last of them, by under 1/64 of that age: a count can be too high, never too low.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TALLY_EXACT 1024

struct tally_mark {
    uint64_t at_ns;
    uint64_t total; /* calls up to and including these */
};

struct tally {
    struct tally_mark *marks; /* oldest first */
    size_t count, capacity;
    uint64_t total;
    uint64_t forgotten; /* calls before the first mark */
    uint64_t keep_ns;   /* the longest window that it has been asked about */
};

void tally_free(struct tally *tally);

/* How long until fewer than `limit` calls are within the window; 0 if that is so now. */
uint64_t tally_wait_ns(struct tally *tally, uint64_t limit, uint64_t window_ns, uint64_t now_ns);

/* Makes room for one more call, in at most `spare_bytes` more memory, if it can. */
void tally_reserve(struct tally *tally, uint64_t now_ns, size_t spare_bytes);

/* Without room, dates the last calls as now instead. There must have been room once. */
void tally_add(struct tally *tally, uint64_t now_ns);

bool tally_has_lapsed(const struct tally *tally, uint64_t now_ns);

static inline size_t tally_bytes(const struct tally *tally)
{
    return tally->capacity * sizeof(*tally->marks);
}
