/* A bounded table of numbers that labels tell apart. Plain data, all zeroes to start with. One
 * thread writes and any may read. The writer can die at any instruction, and the next carries on.
 */
#pragma once

#include <stdatomic.h>

#include "base/text.h"

#define SERIES_ROWS 1024
#define SERIES_VALUES 10
#define SERIES_KEY_BYTES 256
#define SERIES_LABEL_BYTES 63 /* as long as the name of a namespace can be */

/* Label values, each with a NUL after it. All zeroes is one without labels. */
struct series_key {
    size_t len;
    char bytes[SERIES_KEY_BYTES];
};

struct series_row {
    struct series_key key;
    _Atomic uint64_t values[SERIES_VALUES];
};

struct series {
    _Atomic uint32_t count;
    uint16_t slots[2 * SERIES_ROWS]; /* by hash: 0, or a row's position and 1 */
    struct series_row rows[SERIES_ROWS];
};

/* Cuts the value to fit, and writes `_` for each control character and byte of bad UTF-8. */
void series_key_add(struct series_key *key, struct text value);

/* Takes the first label off `rest`, which began as series_key_text(). Empty if there is none. */
struct text series_next_label(struct text *rest);
struct text series_key_text(const struct series_key *key);

size_t series_count(const struct series *series);

/* Adds the row if it is new and there are fewer than `limit`. Else NULL for a new one. */
struct series_row *series_find(struct series *series, const struct series_key *key, size_t limit);

/* Not while it is being read. */
void series_clear(struct series *series);

/* With one writer there is no need for a locked instruction. */
static inline void series_add(_Atomic uint64_t *value, uint64_t amount)
{
    atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}
