/* The `after` and `not_after` guards: what a client must, or must not, have called before. */
#pragma once

#include "policy/guard.h"

int order_read(const struct field *field, void **ret);
void after_check(const void *data, struct call *call);
void not_after_check(const void *data, struct call *call);
int after_verify(const struct guard *guard, struct policy *policy, struct policy_server *server);
int not_after_verify(const struct guard *guard, struct policy *policy,
                     struct policy_server *server);

/* Marks the client for each selector that picks this call. Refuses the call if it cannot, and a
 * `not_after` would have needed the mark. */
void order_note_call(struct call *call);
