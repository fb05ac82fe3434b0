/* Most schemas only give types, items, properties and `required`, and most calls are right. For
 * those, one walk that remembers nothing is enough. It can only accept: what it does not accept is
 * evaluated in full, so it decides no refusal and words none. */
#pragma once

#include "schema/compiler.h"
#include "schema/validator.h"

/* Fills in the `outline` of every subschema, once all are compiled. */
void schema_draw_outlines(struct compiler *c);

/* True only if evaluating `instance` would find it valid, with no unknown member and within the
 * budget. Leaves the budget and the visits changed. */
bool schema_fits_outline(struct schema_validator *v, const struct schema *schema,
                         const struct json_node *instance);
