/* The `hours` guard: a call is allowed only within weekly windows of local time. */
#pragma once

#include "policy/guard.h"

int hours_read(const struct field *field, void **ret);
void hours_check(const void *data, struct call *call);
