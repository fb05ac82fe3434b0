/* A YAML or JSON file as a tree, with aliases and merge keys resolved. */
#pragma once

#include "base/arena.h"
#include "base/macro.h"

enum tree_kind {
    TREE_NULL,
    TREE_SCALAR,
    TREE_SEQUENCE,
    TREE_MAPPING,
};

struct tree_item {
    struct tree_item *next;
    const struct tree *key; /* a scalar; NULL in a sequence */
    const struct tree *value;
};

struct tree {
    enum tree_kind kind;
    unsigned line;
    const char *text; /* of a null or a scalar; "" otherwise */
    bool plain;       /* written without quotes */
    struct tree_item *items;
    size_t count;
    size_t weight; /* nodes that a walk would visit, following every alias */
};

/* Builds the tree in `arena`. Logs the cause and returns a negative errno on failure. */
int tree_parse(const char *path, struct text source, struct arena *arena, const struct tree **ret);

/* Logs "PATH:LINE: ..." and returns -EINVAL. */
PRINTF(3) int tree_error(const char *path, unsigned line, const char *format, ...);
