/* `http`: the rules for what comes with any message over HTTP. Private to this folder. */
#pragma once

#include "policy/guard.h"

/* Takes a struct policy_server. */
int read_http(const struct field *field, void *target);

/* Does nothing on stdio. For a message that is no call, the target has no name. */
void head_rules_check(struct call *call);

/* `decoy: method`, for a server that would run a tool whatever its name. */
bool head_rules_forbid_named_decoys(const struct policy *policy,
                                    const struct policy_server *server);
