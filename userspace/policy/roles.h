/* The `roles` guard: only some callers may make a call. */
#pragma once

#include "policy/guard.h"

int roles_read(const struct field *field, void **ret);
void roles_check(const void *data, struct call *call);
int roles_verify(const struct guard *guard, struct policy *policy, struct policy_server *server);

/* Logs, as an error at that line, that the policy has no such role. */
int roles_verify_name(const struct policy *policy, const char *name, const char *path,
                      unsigned line);

/* Adds a JSON array of the roles that the call's party has. */
void roles_add_held(struct buf *out, const struct call *call);

/* Checks, once all is read, that each holder could match some caller. */
int roles_verify_holders(const struct policy *policy);
