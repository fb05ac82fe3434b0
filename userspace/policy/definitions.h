/* Whether a tool's definition can be trusted: is it one that was accepted, and is it free of
 * hidden text, of instructions to the model and of another server's name. */
#pragma once

#include "policy/guard.h"

/* `contracts`. Takes the struct policy_server. */
int read_contracts(const struct field *field, void *server);

/* The definitions that this node has seen and accepted. It outlives a policy, and holds no pointer
 * into one. */
struct registry *registry_new(void);
void registry_free(struct registry *registry);

/* The policy or the accepted pins may have changed. */
void registry_refresh(struct registry *registry);

/* The session's contracts, or its entry, may have changed: reports what is new about them. */
void definitions_review(struct registry *registry, const struct judge_host *host,
                        struct session *session, const struct policy *policy,
                        const struct policy_server *server);

/* Differs from one review to the next, of any session. 0 before its first. */
uint64_t definitions_review_number(const struct session *session);

/* Visits the tools whose definitions that review did not accept. `kind` is static. */
void definitions_each_drift(const struct session *session,
                            void (*visit)(void *context, struct text tool, const char *kind),
                            void *context);

/* Whether `on_drift` is `deny` for that tool. */
bool definitions_refuse_drift(const struct session *session, const struct policy_server *server,
                              struct text tool);

/* Whether the operator has given contracts for a server whose list was not seen. */
bool definitions_have_stand_ins(const struct policy *policy, const struct policy_server *server);

/* The session has ended. Frees its `review`. */
void definitions_forget(struct registry *registry, struct session *session);
