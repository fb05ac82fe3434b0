/* Finds the values in a tool's result that could be handles, and those in a call that would make
 * them mere echoes. */
#pragma once

#include "base/table.h"
#include "policy/values.h"

#define HARVEST_MAX_VALUES 32768 /* looked at in one result, or one call */

/* A JSON Pointer in which `*` is any member or element, and `**` any depth. */
struct result_pattern {
    struct text *steps;
    size_t count;
};

int result_pattern_read(const struct field *field, struct result_pattern *ret);

/* What a string or number is compared by. 42, 42.0 and "42" are the same handle, since text has no
 * types. `scratch` is cleared first. */
struct text handle_spelling(const struct json_node *value, struct buf *scratch);

/* Hands over each candidate in `result`. With a NULL `pattern`, the words of plain text too. */
void harvest_result(const struct json_node *result, const struct result_pattern *pattern,
                    void (*take)(void *context, struct text value), void *context);

/* Hashes of all that a call sent. All zeroes is an empty set. */
struct echoes {
    struct buf hashes; /* sorted */
    bool incomplete;   /* so that any value might be one */
};

void echoes_gather(struct echoes *echoes, const struct json_node *params);
bool echoes_hold(const struct echoes *echoes, struct text value);
