/* The guard `preview`: a write passes only once it has been tried on a view of the repository.
 *
 * It asks for a FACT_PREVIEW, whose subject is
 *
 *     {"policy": HASH, "server": NAME, "caller": NAME, "roles": [...], "turn": N,
 *      "operations": [...]}
 *
 * with the paths as the client wrote them. The answer is
 *
 *     {"allowed": BOOL, "rule": ID, "id": ID, "proposal": ID, "reason": TEXT, "advice": TEXT}
 *
 * of which only the advice may quote a value. */
#pragma once

#include "policy/guard.h"

void preview_guard_check(const void *data, struct call *call);
void preview_guard_commit(const void *data, struct call *call);
int preview_guard_verify(const struct guard *guard, struct policy *policy,
                         struct policy_server *server);

bool guard_is_preview(const struct guard *guard);

/* The one that counts for the call's target. NULL if none does, or the entry has no repository. */
const struct guard *preview_guard_of(const struct call *call);
