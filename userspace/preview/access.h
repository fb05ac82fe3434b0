/* Which paths a caller may change. */
#pragma once

#include "preview/outcome.h"
#include "preview/repository.h"

struct access {
    const struct preview_rules *rules;
    struct preview_outcome *outcome;
    bool holds[PREVIEW_MAX_ITEMS]; /* the role of each entitlement */
    /* What the policy, the state and the links to them are called in the repository. Each name
     * has its NUL. */
    struct buf own;
};

void access_init(struct access *access, const struct preview_request *request,
                 const struct repository *repository, struct preview_outcome *outcome);
void access_free(struct access *access);

/* A draft's `admit`, with a struct access as its context. */
int access_admit(const void *context, const char *path, bool implied);

/* The first glob that matches the path or a directory above it, or NULL. */
const char *access_match(const struct string_list *globs, const char *path);
