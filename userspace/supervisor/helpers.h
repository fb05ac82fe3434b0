/* Starts a path resolver or a previewer for each server that needs one, and passes it the engine's
 * questions unread. One for each, so that a server on a hung file system delays no other. */
#pragma once

#include "supervisor/context.h"

/* `pid` must be a user of the stream. Returns 0 or a negative errno. */
int helpers_resolve(struct supervisor *supervisor, uint32_t stream, pid_t pid, struct text items,
                    bool restart);
int helpers_preview(struct supervisor *supervisor, uint32_t stream, pid_t pid, struct text question,
                    bool restart);

void helpers_note_closed(struct supervisor *supervisor, uint32_t stream);

/* For any child that has been waited for. */
void helpers_note_exit(struct supervisor *supervisor, pid_t pid);

/* Ends those that have been idle for long. */
void helpers_tick(struct supervisor *supervisor);

void helpers_free(struct supervisor *supervisor);
