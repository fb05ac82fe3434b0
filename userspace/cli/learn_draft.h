/* The policy that allows what was used, and no more. */
#pragma once

#include "cli/learn_usage.h"
#include "policy/policy.h"

/* `current` is the policy that the records were made under, or NULL. The same records give the same
 * draft in any order. */
void learn_add_draft(struct buf *out, const struct learn_usage *usage,
                     const struct policy *current);
