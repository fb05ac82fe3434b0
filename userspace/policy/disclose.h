/* A call as it is shown to someone who decides on it: an operator, or a decision service. */
#pragma once

#include "policy/guard.h"

/* Adds the JSON members `server`, `workload`, `caller`, and `tool` or `prompt` if it is to one. */
void disclose_parties(struct buf *out, const struct call *call);

/* The arguments, or for a resource its URI as a string. */
const struct json_node *disclosed_arguments(const struct call *call);

/* Adds `value` as JSON with its secrets masked. Returns whether any were. */
bool disclose_masked(struct buf *out, const struct json_node *value);
