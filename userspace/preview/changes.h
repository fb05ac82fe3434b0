/* What a proposal comes to: for each path that it touches, what was there and what will be. */
#pragma once

#include "base/arena.h"
#include "preview/repository.h"
#include "json/json.h"

struct change {
    const char *path; /* clean */
    struct entry before, after;
    struct fingerprint before_print, after_print;
    /* The path whose file `after` descends from, if that was moved here. */
    const struct change *origin;
    bool is_touched; /* and not just looked at */
};

/* Sorted by path, so a directory comes before all that is in it. */
struct changes {
    struct change **items;
    size_t count;
};

static inline bool change_alters(const struct change *change)
{
    return !fingerprint_equal(&change->before_print, &change->after_print);
}

/* Whether what was there has to go before anything can take its place. */
static inline bool change_removes(const struct change *change)
{
    return change->before.kind != ENTRY_ABSENT && change->before.kind != change->after.kind;
}

static inline bool change_makes(const struct change *change)
{
    return change->after.kind != ENTRY_ABSENT && change_alters(change);
}

void changes_sort(struct changes *changes);

/* Whether the file that was at that path is now at another. */
bool changes_moved_away(const struct changes *changes, const struct change *change);

void changes_add_json(struct buf *out, const struct changes *changes);

/* Gives each entry its kind and mode, but no content. Returns 0, -EINVAL or -ENOMEM. */
int changes_from_json(const struct json_node *array, struct arena *arena, struct changes *ret);

/* Returns 0, or -ESTALE or another negative errno and the path that is no longer as it was. */
int changes_verify(const struct changes *changes, int root, const char **path);
