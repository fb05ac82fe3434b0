/* JSON as people keep it: with comments and trailing commas, or written as YAML. Private to this
 * folder. */
#pragma once

#include "json/json.h"

/* All zeroes is an empty one. */
struct loose_json {
    struct json_doc doc;
    struct buf rewritten;
    const char *path;
    struct text text; /* strict JSON, with each value on the line that it has in the file */
};

/* `source` must outlive the result. Logs the cause and returns NULL on failure. */
const struct json_node *loose_json_read(struct loose_json *json, const char *path,
                                        struct text source);

unsigned loose_json_line(const struct loose_json *json, const char *position);
void loose_json_free(struct loose_json *json);
