/* A fixed set of byte strings that remembers their order. */
#pragma once

#include "base/text.h"

#define NAME_ABSENT SIZE_MAX

struct names {
    struct text *list;
    const struct text **sorted;
    size_t count;
};

/* Given `list`, `count` and room in `sorted`, drops repeats and builds the index. */
void schema_names_index(struct names *names);

/* What a search costs, in steps, beyond reading the name. A small set stays in the cache. */
static inline unsigned schema_names_steps(const struct names *names)
{
    return 63 - __builtin_clzll(names->count / 32 + 1);
}

/* The position of `name` in the list, or NAME_ABSENT. */
size_t schema_names_find(const struct names *names, struct text name);
