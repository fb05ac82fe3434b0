/* Rules about who calls, when, how often and after what, and the memory that they need. */
#pragma once

#include "policy/guard.h"

/* Keys of the file. Each takes the struct policy. */
int read_roles(const struct field *field, void *policy);
int read_approvers(const struct field *field, void *policy);
int read_grants(const struct field *field, void *policy);
int read_decision_service(const struct field *field, void *policy);

/* What has happened on this node. It outlives a policy, and holds no pointer into one. */
struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

/* Forgets what has expired. Called about once a second, so it must be quick. */
void ledger_sweep(struct ledger *ledger, struct moment now);

/* For every call that will run, whether or not it met a guard, after its guards' commits. */
void history_note_call(struct call *call);

/* Does what `callgate approve` asks, and says how it went. */
void history_serve_approvals(struct ledger *ledger, const struct judge_host *host,
                             struct moment now, struct text request, struct buf *reply);
