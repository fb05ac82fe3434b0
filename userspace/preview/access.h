/* Which paths a caller may change. */
#pragma once

#include "preview/outcome.h"
#include "preview/repository.h"

#define ACCESS_MAX_OWN 4

struct access {
    const struct preview_rules *rules;
    struct preview_outcome *outcome;
    bool holds[PREVIEW_MAX_ITEMS]; /* the role of each entitlement */
    /* Where the policy and the proposals are, if that is in the repository. */
    char own[ACCESS_MAX_OWN][REPOSITORY_MAX_PATH];
    size_t own_count;
};

void access_init(struct access *access, const struct preview_request *request,
                 const struct repository *repository, struct preview_outcome *outcome);

/* A draft's `admit`, with a struct access as its context. */
int access_admit(const void *context, const char *path, bool implied);

/* The first glob that matches the path or a directory above it, or NULL. */
const char *access_match(const struct string_list *globs, const char *path);
