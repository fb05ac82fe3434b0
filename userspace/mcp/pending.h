/* The requests that await an answer, kept so that we know a tool list when we see one.
 *
 * The client chooses the ids, so it can repeat one or flood us with them. Hence an answer is taken
 * for a list only if it has the id of a tools/list and a shape that no other MCP answer has; no
 * other answer closes a list's entry; and lists, foreign methods and all other requests each have
 * room of their own. */
#pragma once

#include "base/table.h"
#include "json/json.h"

#define PENDING_MAX_RECENT 64
#define PENDING_MAX_IDS 1024 /* of lists, and again of foreign methods */

/* One value for all the spellings that a server might give an id. Never 0. */
uint64_t pending_key(const struct json_node *id, struct buf *scratch);

/* All zeroes is an empty one. */
struct pending {
    uint64_t recent[PENDING_MAX_RECENT]; /* ordinary requests; the oldest gives way */
    size_t next_recent;
    struct table lists;
    struct table foreign;
    size_t awaited_lists;
    uint64_t untracked_lists; /* asked for while `lists` was full */
};

void pending_free(struct pending *pending);

/* Allocates nothing. */
void pending_add_ordinary(struct pending *pending, uint64_t key);
void pending_add_list(struct pending *pending, uint64_t key, uint64_t page);
void pending_add_foreign(struct pending *pending, uint64_t key);

/* Each closes one request of its kind, and returns whether there was one. */
bool pending_take_ordinary(struct pending *pending, uint64_t key);
bool pending_take_foreign(struct pending *pending, uint64_t key);
bool pending_take_list(struct pending *pending, uint64_t key, uint64_t *page);

bool pending_has_ordinary(const struct pending *pending);
bool pending_has_foreign(const struct pending *pending, uint64_t key);

/* Stops waiting for a list, though it will still be known if it comes. Returns whether one was
 * awaited. */
bool pending_give_up_list(struct pending *pending, uint64_t key);
void pending_give_up_lists(struct pending *pending);

/* Forgets the lists that were given up. */
void pending_prune_lists(struct pending *pending);
