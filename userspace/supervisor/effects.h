/* Puts each server in a domain, and keeps the domain under its entry's `effects`. The entry is
 * chosen here, from our own copy of the policy: the engine can only point out a server. Functions
 * log the cause of a failure. */
#pragma once

#include "supervisor/context.h"

/* Once the named processes are enrolled, and before `run`'s is released. */
int effects_begin(struct supervisor *supervisor);

/* The process, which must use that stream, is a server. Returns its domain or a negative errno. */
int effects_adopt(struct supervisor *supervisor, uint32_t stream, pid_t pid);

/* For a server that has already gone, as one that is only audited can have. Returns the domain
 * that a named stream began in, or -ESRCH. */
int effects_named_domain(const struct supervisor *supervisor, uint32_t stream);

/* Fails if the policy has a list that cannot be enforced and is not best effort. */
int effects_check(struct supervisor *supervisor, const struct policy *policy);

/* The rulebook has a new policy. */
void effects_follow_policy(struct supervisor *supervisor);

/* The atlas has changed. */
void effects_follow_pods(struct supervisor *supervisor);

void effects_tick(struct supervisor *supervisor);
void effects_free(struct supervisor *supervisor);
