/* Each function adds one source or more to a fleet. One that cannot be read is added too, with its
 * problem. A path of "-" is standard input. */
#pragma once

#include "audit/fetch.h"
#include "audit/fleet.h"

void sources_add_tools_file(struct fleet *fleet, const char *path);
void sources_add_command(struct fleet *fleet, char *const *command,
                         const struct fetch_options *options);
void sources_add_url(struct fleet *fleet, const char *url, const struct fetch_options *options);

/* A file of one inventory, or of one a line; or a directory of such .json and .jsonl files. */
void sources_add_inventories(struct fleet *fleet, const char *path);

/* As file_read(), or from standard input. */
int sources_read_file(const char *path, size_t limit, struct buf *content);
