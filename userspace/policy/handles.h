/* Arguments that must be values which a tool returned earlier. */
#pragma once

#include "policy/guard.h"

/* The `handle` key of an argument, for arguments.c. */
struct handle_rule;
int handle_rule_read(const struct field *field, struct handle_rule **ret);
int handle_rule_verify(const struct handle_rule *rule, const struct guard *guard,
                       struct policy *policy, struct policy_server *server);

/* `value` is a string or a number. Returns whether the call is now refused. */
bool handle_rule_check(const struct handle_rule *rule, struct call *call,
                       const struct json_node *value, struct text pointer);

/* For every request that will reach the server, of any method. `target` is NULL if it has none. */
void handles_note_request(struct session *session, const struct policy_server *server,
                          const struct envelope *request, const struct target *target);

/* For every line that the server writes. */
void handles_note_output(struct ledger *ledger, struct session *session,
                         const struct policy_server *server, struct moment now, struct text line);

/* Whether an answer is still to come that may hold handles, or that frees an id for one. */
bool handles_await_output(const struct session *session);

/* `awaited` may be NULL. It holds no pointer into a policy. */
void awaited_results_free(struct awaited_results *awaited);
