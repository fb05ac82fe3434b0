/* Paths and edits that a server might read otherwise than we do, and so do what was not previewed.
 */
#pragma once

#include "base/text.h"

/* False for one that a server might expand or trim. */
bool spellings_path_is_plain(struct text path);

/* For a path that does not exist: -ENOTUNIQ if one does that is the same in Unicode's NFC.
 * Otherwise 0, or another negative errno. */
int spellings_find_twin(int root, const char *path);

/* What is doubtful about an edit, as static words, or NULL. */
const char *spellings_doubt_edit(struct text content, struct text old, struct text new);
