/* Finds the name that a misspelt one was probably meant to be. */
#pragma once

#include "base/text.h"

struct spelling {
    struct text wrong;
    struct text nearest; /* borrowed from a candidate; NULL `ptr` until one was considered */
    size_t distance;
};

/* Start with `{ .wrong = name }` and offer each valid name. Case is ignored. */
void spelling_consider(struct spelling *spelling, struct text candidate);

/* Whether the nearest candidate is near enough to suggest unasked. */
bool spelling_is_close(const struct spelling *spelling);
