/* A server may show each credential other tools, so each has a baseline of its own: a view. Views
 * are hashes in memory, and the oldest give way. Private to this folder. */
#pragma once

#include "mcp/catalog.h"

/* All zeroes is none. */
struct views {
    struct table by_key;
    size_t tool_count;
};

void views_free(struct views *views);

/* Adds the tools that the view lacks, until it has had a whole listing. */
void views_observe(struct views *views, uint64_t key, const struct catalog *catalog);

bool views_accept(const struct views *views, uint64_t key, const struct contract *contract);

/* Whether the view is whole, and has no tool of that name. */
bool views_rule_out(const struct views *views, uint64_t key, struct text name);
