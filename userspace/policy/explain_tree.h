/* Part of a policy, written out again on one line. Private to this folder. */
#pragma once

#include "base/buf.h"
#include "policy/yaml_tree.h"

void explain_add_tree(struct buf *out, const struct tree *tree);

/* Whether `key: word` or `key: [..., word, ...]` is anywhere in it. */
bool explain_tree_has(const struct tree *tree, const char *key, const char *word);
