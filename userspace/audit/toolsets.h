/* The distinct sets of tool definitions in an audit. Each is graded once for each protocol version,
 * however many servers publish it. Sets are told apart by their content, never by a hash that an
 * agent claims, so that one node cannot change the grade of another's server. */
#pragma once

#include "audit/grade.h"
#include "base/table.h"
#include "mcp/digest.h"
#include "json/json.h"

struct listed_tool {
    struct text name;
    struct text description; /* its start */
    struct digest digest;    /* `contract_hash` in records */
};

struct tool_list {
    struct digest digest; /* the same for any order of tools and any spelling of the JSON */
    struct text json;
    struct listed_tool *tools; /* by name */
    size_t count;
    struct toolset *toolsets;
};

struct toolset {
    struct toolset *next; /* of the same list */
    const struct tool_list *list;
    struct text protocol_version;

    /* From toolsets_grade() on. */
    size_t index;
    struct grade grade;
    const char *failure; /* why it has no grade, or NULL */
};

/* All zeroes is an empty one. */
struct toolsets {
    struct table by_spelling, by_digest;
    size_t bytes;
    struct toolset **all; /* ordered by toolsets_grade() */
    size_t count;
    struct arena memory;
};

void toolsets_free(struct toolsets *sets);

/* Both return 0, -ENOMEM, or -E2BIG beyond the limits. They copy what they keep. */
int toolsets_find_list(struct toolsets *sets, const struct json_node *array,
                       struct tool_list **ret);
int toolsets_find(struct toolsets *sets, struct tool_list *list, struct text protocol_version,
                  struct toolset **ret);

/* Returns 0 or -ENOMEM. */
int toolsets_grade(struct toolsets *sets);

/* The first of that name, or NULL. */
const struct listed_tool *tool_list_find(const struct tool_list *list, struct text name);

/* Visits each tool that `list` has "added", "removed" or "changed". */
void tool_list_compare(const struct tool_list *base, const struct tool_list *list,
                       void (*visit)(void *context, struct text tool, const char *change),
                       void *context);

/* Bytewise, as strcmp() does. */
int text_order(struct text a, struct text b);
