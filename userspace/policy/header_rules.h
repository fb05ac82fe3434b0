/* `http.headers`: rules on arguments, put to the values of named fields. Private to this folder. */
#pragma once

#include "policy/guard.h"

struct header_rule;

int header_rules_read(const struct field *field, const struct header_rule **ret);
void header_rules_check(const struct header_rule *rules, struct call *call);

/* Checks a field's name, in which `*` may stand, and gives it in lower case. */
int header_read_name(const struct field *field, const char *written, const char **ret);
