/* Tool definitions by name, with several versions of each. */
#pragma once

#include "mcp/contract.h"

#define MAX_VERSIONS 16 /* of one tool */
#define VERSIONS_MAX_BYTES (16 * MIB)

/* Never empty, and oldest first. */
struct tool_versions {
    size_t count;
    struct contract *items[MAX_VERSIONS];
};

/* All zeroes is an empty set. */
struct versions {
    struct table by_name; /* struct tool_versions */
    size_t count;
    size_t bytes;
};

/* Runs the statement that follows for each version of each tool. It must not change the set, and
 * `break` does not leave the loop. */
#define VERSIONS_EACH(contract, versions)                                                          \
    TABLE_EACH(tool_, &(versions)->by_name)                                                        \
        for (struct contract **at_ = ((struct tool_versions *)tool_->value)->items, *(contract);   \
             ((contract) = versions_item(tool_->value, at_)); at_++)

static inline struct contract *versions_item(const struct tool_versions *tool,
                                             struct contract *const *at)
{
    return at < tool->items + tool->count ? *at : NULL;
}

void versions_free(struct versions *versions);

/* NULL if there is none. In both, `versions` may be NULL. */
const struct tool_versions *versions_of(const struct versions *versions, struct text name);
bool versions_have(const struct versions *versions, const struct contract *contract);

bool versions_equal(const struct versions *a, const struct versions *b);

/* Each adds copies of what is new. Returns 0, -E2BIG if the set or the tool's list is full, or
 * -ENOMEM; and for JSON that is not a definition, or an array of them, -EINVAL. */
int versions_add(struct versions *versions, const struct contract *contract);
int versions_add_all(struct versions *versions, const struct versions *others);
int versions_add_definition(struct versions *versions, const struct json_node *definition);
int versions_add_array(struct versions *versions, const struct json_node *definitions);

/* `contract` may be the set's own, which is then freed. */
void versions_remove(struct versions *versions, const struct contract *contract);

/* Adds a JSON array of the definitions. */
void versions_write(const struct versions *versions, struct buf *out);
