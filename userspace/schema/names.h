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

/* The position of `name` in the list, or NAME_ABSENT. */
size_t schema_names_find(const struct names *names, struct text name);
