/* Which workloads publish which tool names, in the order in which they first did. Private to this
 * folder. */
#pragma once

#include "base/table.h"

/* All zeroes is an empty set. It is empty again once every claim has been released. */
struct claims {
    struct table by_skeleton;
    size_t count;
};

/* One workload's hold on a name and on all that look like it. */
struct claim;

/* NULL if the set is full, or without memory. */
struct claim *claim_acquire(struct claims *claims, struct text name, const char *workload);

/* Both accept NULL. */
void claim_release(struct claims *claims, struct claim *claim);

/* A workload that had the name first and has it now, or NULL. */
const char *claim_earlier_owner(const struct claim *claim);
