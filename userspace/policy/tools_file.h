/* Files of tool definitions: those that --tools and `contracts` name. */
#pragma once

#include "policy/policy.h"
#include "policy/versions.h"

/* Adds the definitions of a file that has been read. Logs the cause of a failure. */
int tools_file_add_versions(const char *path, struct text content, struct versions *versions);

/* Adds such a file's array of tools as strict JSON, each value on the line that it has in the file.
 * `has_more` says whether it names a next page. Logs the cause of a failure. */
int tools_file_extract(const char *path, struct text content, struct buf *array, bool *has_more);

/* What the entry's `contracts` hold, or NULL if it has no such key. */
const struct versions *policy_server_contracts(const struct policy_server *server);
