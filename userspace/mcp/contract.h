/* Tool definitions, by name. */
#pragma once

#include "base/table.h"
#include "mcp/bounds.h"
#include "mcp/digest.h"
#include "schema/schema.h"

/* Of all the definitions in one set. */
#define CONTRACT_SET_MAX_BYTES (64 * MIB)

/* What a tool's annotations claim, with the protocol's defaults. */
enum contract_hints {
    HINT_READ_ONLY = 1 << 0,
    HINT_WRITES = 1 << 1,
    HINT_DESTRUCTIVE = 1 << 2,
    HINT_OPEN_WORLD = 1 << 3,
    HINTS_UNSTATED = HINT_WRITES | HINT_DESTRUCTIVE | HINT_OPEN_WORLD,
};

/* There is one for each text in the process, however many servers publish it, so all of them belong
 * to one thread. Others may read the texts and the hash, which never change. */
struct contract {
    struct text name;
    struct text definition;   /* as published */
    struct text input_schema; /* part of the definition; empty if it has none */
    struct digest hash;       /* of the whole definition's canonical form */
    unsigned hints;

    /* For whoever scans the definition: a set of kinds of poison, once `scanned`. */
    bool scanned;
    unsigned poisons;

    size_t owners;
    size_t sets;       /* the owners that are sets */
    uint64_t pool_key; /* 0 if it is not in the pool */
    struct schema *compiled;
    struct buf why_invalid;
    size_t excess; /* of the schema over the limit, when it was last asked for */
    char storage[];
};

/* Copies a definition, or shares the copy that there is. Returns 0, -EINVAL if it has no name that
 * a call could use, or -ENOMEM. */
int contract_read(const struct json_node *definition, struct contract **ret);

/* Makes the caller one more owner. Each owner calls contract_free(). */
struct contract *contract_share(const struct contract *contract);

void contract_free(struct contract *contract);
DEFINE_AUTO(struct contract *, contract_free)

static inline bool contract_equal(const struct contract *a, const struct contract *b)
{
    return strcmp(a->hash.text, b->hash.text) == 0;
}

/* Compiles the input schema on first use. NULL, with the cause in `why`, if that cannot be done. */
const struct schema *contract_schema(struct contract *contract, const struct mcp_limits *limits,
                                     struct text *why);

/* For compiling on another thread, from a copy of `input_schema`. Only the second may run there. */
bool contract_awaits_compiling(const struct contract *contract, const struct mcp_limits *limits);
int contract_compile_schema(struct text input_schema, struct schema **ret, struct buf *why);
void contract_adopt_schema(struct contract *contract, struct schema *compiled);

/* All zeroes is an empty set. */
struct contract_set {
    struct table by_name;
    size_t bytes;
};

void contract_set_free(struct contract_set *set);

static inline struct contract *contract_set_get(const struct contract_set *set, struct text name)
{
    return table_get(&set->by_name, name);
}

enum contract_change {
    CONTRACT_SAME,
    CONTRACT_ADDED,
    CONTRACT_REPLACED,
};

/* Copies a definition into the set. Returns a contract_change, -EINVAL if it has no name that a
 * call could use, -E2BIG if the set is full, or -ENOMEM. */
int contract_set_put(struct contract_set *set, const struct json_node *definition, size_t max_count,
                     struct contract **ret);

void contract_set_remove(struct contract_set *set, struct contract *contract);

/* How deeply a document that holds definitions may nest. A low limit on calls must not make a
 * server's list unreadable. */
static inline unsigned contract_nesting(const struct mcp_limits *limits)
{
    return MAX(limits->nesting, JSON_DEFAULT_DEPTH) + 8;
}
