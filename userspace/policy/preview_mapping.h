/* A tool's `preview`: which operation a call stands for, and where its parts are in the arguments.
 * Private to this folder. */
#pragma once

#include "policy/guard.h"

struct preview_mapping;

/* `preview: false` gives NULL. */
int preview_mapping_read(const struct field *field, void **ret);

/* Whether the arguments say that nothing is to be written. */
bool preview_mapping_is_dry_run(const struct preview_mapping *mapping,
                                const struct json_node *arguments);

/* Why arguments do not amount to operations. */
struct mapping_fault {
    const char *reason;
    const char *mend;
    const struct json_node *where;
};

/* Adds the JSON list of operations, as preview/preview.h has them, and returns whether it could. */
bool preview_mapping_apply(const struct preview_mapping *mapping, const struct json_node *arguments,
                           struct buf *out, struct mapping_fault *fault);
