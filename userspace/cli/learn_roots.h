/* Sums up any number of directories in a few roots. Directories that start alike form a group,
 * whose root is the deepest that holds them all; so two projects share a root, and two homes do
 * not. */
#pragma once

#include "cli/learn_usage.h"

/* `roots` maps what a group starts with to the struct text of its root. False if `directory` is not
 * a plain absolute path. */
bool learn_roots_add(struct learn_usage *usage, struct table *roots, struct text directory);

/* Whether another of the roots holds this one. */
bool learn_roots_cover(const struct table *roots, struct text root);
