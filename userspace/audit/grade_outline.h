/* An input schema read as a list of parameters, through $ref and the combinators. The work is
 * bounded by a multiple of the schema's size. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "json/json.h"

#define MAX_DECLARATIONS 4

struct parameter {
    struct parameter *next;   /* a parent comes before its members */
    struct parameter *parent; /* NULL at the top level */
    struct text name;
    const char *label; /* "edits[].path", shortened if long */
    /* Subschemas that all hold for it. One in each branch of an anyOf makes a parameter each. */
    const struct json_node *declarations[MAX_DECLARATIONS];
    size_t declaration_count;
    bool in_branch;
    const struct json_node *description; /* or NULL */
    bool has_described_member;
};

struct outline {
    const struct json_node *root;
    struct parameter *parameters;
    bool incomplete; /* a bound was reached, so answers may be too kind */
    bool failed;     /* out of memory */

    struct parameter **tail;
    size_t count;
    uint64_t steps_left;
    bool *visited; /* for each node under the root */
    struct table by_name;
    struct arena memory;
};

#define EACH_PARAMETER(each, outline)                                                              \
    for (const struct parameter *(each) = (outline)->parameters; (each); (each) = (each)->next)

void outline_read(const struct json_node *schema, struct outline *ret);
void outline_free(struct outline *outline);

/* A question about one subschema's own keywords. It may be given a boolean schema. */
typedef bool keyword_test(struct outline *outline, const struct json_node *schema, void *context);

/* Whether each value that `schema` accepts has met a subschema that passes: itself, its $ref, one
 * of its allOf, or every branch of its anyOf or oneOf. What cannot be followed passes. */
bool outline_ensures(struct outline *outline, const struct json_node *schema, keyword_test *test,
                     void *context);
bool parameter_ensures(struct outline *outline, const struct parameter *parameter,
                       keyword_test *test, void *context);

/* The first value of `keyword` in the schema or in any that it brings in, or NULL. */
const struct json_node *outline_find(struct outline *outline, const struct json_node *schema,
                                     const char *keyword);
const struct json_node *parameter_find(struct outline *outline, const struct parameter *parameter,
                                       const char *keyword);

/* Whether a subschema's own keywords rule out values of `type`, or list all that are allowed. */
bool subschema_settles(const struct json_node *schema, const char *type);

/* Whether it accepts values of `type` beyond any that it lists. */
bool parameter_takes(struct outline *outline, const struct parameter *parameter, const char *type);

/* Whether `node` is a string with more than white space in it. */
bool is_prose(const struct json_node *node);
