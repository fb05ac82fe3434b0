/* How a drafted entry is named, and how it finds its processes. */
#pragma once

#include "cli/learn_usage.h"

/* Whether a `match` can name its place, and no other. */
bool learn_can_match(const struct learn_server *server);

/* Orders table entries of servers so that no `match` takes the processes of a later one. */
int learn_compare_servers(const void *a, const void *b);

/* Adds a quoted name that is not yet a key of `taken`, and makes it one. */
void learn_add_name(struct buf *out, const struct learn_server *server, struct table *taken);

/* Adds the line of `match`, or a comment if the records do not allow one. */
void learn_add_match(struct buf *out, const struct learn_server *server);
