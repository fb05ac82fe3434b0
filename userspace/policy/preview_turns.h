/* Writes to a repository take turns: a preview says nothing of a tree that an earlier write has yet
 * to change. A turn lasts until the server has answered. Private to this folder. */
#pragma once

#include "policy/guard.h"

/* How many writes the call's repository has been given. */
uint64_t turns_count(const struct call *call);

bool turns_is_taken(const struct call *call);

/* For a write that will run. Returns false if memory has run out. */
bool turns_take(struct call *call);

/* For every request that will reach the server, once the session follows it. */
void turns_note_request(struct ledger *ledger, const struct policy_server *server);

void turns_forget_session(struct ledger *ledger, const struct session *session);
void turns_sweep(struct ledger *ledger, struct moment now);
void turns_free(struct ledger *ledger);
