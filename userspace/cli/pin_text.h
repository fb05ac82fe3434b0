/* Definitions as people read them. No character in what these add is hidden, and a lack of memory
 * shows as a failure of `out`. */
#pragma once

#include "policy/versions.h"

/* "sha256:" and twelve digits, which is also the least that names a version. */
#define PIN_SHORT_HASH_LEN 19

/* A heading with `label`, the name and the hash; then every difference from `old`, which may be
 * NULL, and any poison. */
void pin_text_add_change(struct buf *out, const char *label, const struct contract *old,
                         const struct contract *new);

/* The heading alone. */
void pin_text_add_heading(struct buf *out, const char *label, const struct contract *contract);

/* A tools file that depends only on which definitions are in the set. */
void pin_text_add_export(struct buf *out, const struct versions *versions);
