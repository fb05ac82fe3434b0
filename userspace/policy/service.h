/* The `ask` guard: a service that speaks OPA's data API decides. */
#pragma once

#include "policy/guard.h"

int ask_read(const struct field *field, void **ret);
void ask_check(const void *data, struct call *call);
int ask_verify(const struct guard *guard, struct policy *policy, struct policy_server *server);
