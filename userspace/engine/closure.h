/* What the probes are told of `on_failure`, so that they can act on it with no agent there. */
#pragma once

#include "bpf/gate.h"
#include "policy/policy.h"

enum closure closure_of(const struct policy_server *entry, bool proven);

/* For a named stream whose reader is not known yet. */
enum closure closure_at_first(const struct policy *policy, const struct identity *root);

/* Whether some server could be closed, so that the probes must outlive us. */
bool closure_is_possible(const struct policy *policy);
