/* The orders in which `top` can list servers. */
#pragma once

#include "cli/top_sample.h"

struct top_order {
    const char *name; /* its first letter is the key that chooses it */
    int (*compare)(const struct top_row *a, const struct top_row *b);
};

/* The default comes first, and one without a name last. */
extern const struct top_order top_orders[];

void top_sort(const struct top_row **rows, size_t count, const struct top_order *order,
              bool reversed);
