/* The compiled `outputSchema`s of the definitions in recent use. Private to this folder. */
#pragma once

#include "mcp/contract.h"

struct output_schema {
    bool is_declared;
    struct schema *compiled; /* NULL if it is not declared, or cannot be used */
    size_t bytes;
};

/* All zeroes is an empty one. */
struct output_schemas {
    struct table by_contract_hash;
    size_t bytes;
};

/* Valid until the next call. NULL without memory. */
const struct output_schema *output_schema_of(struct output_schemas *schemas,
                                             const struct contract *contract,
                                             const struct mcp_limits *limits);

/* Leaves an empty one. */
void output_schemas_free(struct output_schemas *schemas);
