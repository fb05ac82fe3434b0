/* Rules that a JSON Schema decides. Private to this folder. */
#pragma once

#include "policy/argument_rule.h"

/* Adds the JSON that a YAML value stands for. A scalar without quotes is a boolean or a number if
 * JSON would read it as one, and otherwise a string. Returns its kind. */
enum json_kind argument_add_json(struct buf *out, const struct tree *value);

/* Makes data for argument_schema_check(), which will object under `rule`. The policy owns it. */
int argument_schema_compile(const struct field *field, const struct buf *json, const char *rule,
                            void **ret);

/* The same, from a schema that is written out in the field. */
int argument_schema_read(const struct field *field, void **ret);

void argument_schema_check(const void *data, struct inspection *inspection);
