/* The `approval` guard: a call waits for an operator, and then passes once.
 *
 * history_serve_approvals() takes "list", or "show", "release", "deny" or "signed" with a space and
 * an id. It replies {"calls":[...],"more":N} with the calls concerned, or {"error":"..."}. Only
 * "show" gives `arguments`, `omitted` (bytes cut from them), `masked` and `digest`. */
#pragma once

#include "policy/guard.h"

#define APPROVAL_ID_LEN 16
#define APPROVALS_MAX 1024
#define APPROVALS_MAX_OF_IDENTITY 64

int approval_read(const struct field *field, void **ret);
void approval_check(const void *data, struct call *call);
void approval_commit(const void *data, struct call *call);
int approval_verify(const struct guard *guard, struct policy *policy, struct policy_server *server);

void approvals_sweep(struct ledger *ledger, struct moment now);
void approvals_free(struct ledger *ledger);
