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

/* The session has ended. Frees its `review`. */
void definitions_forget(struct registry *registry, struct session *session);
