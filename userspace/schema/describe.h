/* Puts parts of a schema into words. Each function adds a bounded amount, however large the schema,
 * and makes what it quotes safe to print. */
#pragma once

#include "schema/program.h"

/* A list stops growing once its buffer is this long. */
#define FULL_LIST_BYTES 400
#define MAX_CONJUNCTS 32

/* Subschemas that all hold for one value; the first few, if there are many. */
struct conjuncts {
    const struct subschema *list[MAX_CONJUNCTS];
    size_t count;
};

/* Adds `subschema` and those that it brings in through $ref and allOf. */
void schema_gather_conjuncts(struct conjuncts *conjuncts, const struct subschema *subschema);

/* The first subschema that any of them gives for the property `name`, or NULL. */
const struct subschema *schema_conjuncts_property(const struct conjuncts *conjuncts,
                                                  struct text name);

void schema_describe_name(struct buf *out, struct text name);
void schema_describe_literal(struct buf *out, struct text json);

/* "string or null" */
void schema_describe_types(struct buf *out, unsigned types);

/* The values of a const or an enum: `one of "asc", "desc"`. */
void schema_describe_values(struct buf *out, const struct op *op);

/* The branches of an anyOf or a oneOf: `null; or object with "id"`. */
void schema_describe_branches(struct buf *out, const struct op *op);

/* What a subschema wants, in outline: `array, each item string`. */
void schema_describe(struct buf *out, const struct subschema *subschema);

/* The properties that they declare: `"path", "head"`. */
void schema_describe_declared(struct buf *out, const struct conjuncts *conjuncts);
