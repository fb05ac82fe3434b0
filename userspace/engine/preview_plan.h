/* From the judge's question about a write to a proposal, and from its outcome to the answer; see
 * policy/preview_guard.h. All of it blocks. */
#pragma once

#include "mcp/digest.h"
#include "preview/preview.h"

/* Start with zeroes. */
struct preview_plan {
    const struct preview_rules *rules;
    char *repository;  /* as we see it, without links */
    const char *state; /* the gate's directory, or NULL; for the caller to set */
    struct buf caller;
    struct buf roles;
    struct buf proposal;
    struct digest key; /* the same for the same change by the same caller */
};

void preview_plan_free(struct preview_plan *plan);

/* `root_fd` is the server's. If it returns false, it has added the answer, which is a refusal. */
bool preview_plan_make(struct preview_plan *plan, const struct policy *policy, int root_fd,
                       struct text question, struct buf *answer);

/* Runs the checks and adds the answer. `store` may be -1, and `id` empty. */
void preview_plan_try(const struct preview_plan *plan, int store, const char *id,
                      struct preview_outcome *outcome, struct buf *answer);

void preview_add_refusal(struct buf *answer, const char *rule, const char *id, const char *reason,
                         struct text advice);
