/* The repository as a proposal would leave it, kept in memory. Nothing here writes to a disk. Each
 * function returns 0, or says why not in the outcome and returns REFUSED. */
#pragma once

#include "base/table.h"
#include "preview/changes.h"
#include "preview/outcome.h"

/* Fill in the first five; the rest starts as zeroes. */
struct draft {
    const struct repository *repository;
    struct preview_outcome *outcome;
    bool by_server;
    /* Asked before a path is read or changed, so that a refusal tells nothing of what is there. A
     * directory is `implied` if it is made only to hold something. May be NULL. */
    int (*admit)(const void *context, const char *path, bool implied);
    const void *context;

    struct arena arena;
    struct table seen; /* struct change, by path */
    size_t touched_count;
    size_t read_bytes;
    size_t work_bytes;
};

void draft_free(struct draft *draft);

/* Counts bytes that are searched, so that a small proposal cannot take long. */
int draft_spend(struct draft *draft, size_t bytes);

/* Finds a path that the proposal names, and counts it as touched. */
int draft_touch(struct draft *draft, struct text path, struct change **ret);

/* Refuses anything but a file. */
int draft_expect_file(struct draft *draft, const struct change *change);

/* Copies `content`. Makes the file and its directories if need be. */
int draft_write(struct draft *draft, struct change *change, struct text content);
int draft_edit(struct draft *draft, struct change *change, struct text old, struct text new);
int draft_move(struct draft *draft, struct change *from, struct change *to);
int draft_delete(struct draft *draft, struct change *change);
int draft_make_directory(struct draft *draft, struct text path);

/* The paths that were touched. They last as long as the draft. */
int draft_finish(struct draft *draft, struct changes *ret);
