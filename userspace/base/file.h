/* Whole-file I/O. Each function returns 0 or a negative errno. */
#pragma once

#include "base/buf.h"

/* Appends what is left to read. -EFBIG if that is over `limit` bytes; those are still appended. */
int file_read_fd(int fd, size_t limit, struct buf *content);
int file_read_at(int directory, const char *path, size_t limit, struct buf *content);
int file_read(const char *path, size_t limit, struct buf *content);

/* Waits where needed, also on a descriptor that somebody else has made non-blocking. */
int file_write_all(int fd, struct text bytes);

/* Replaces the file in one step, with mode 0600. With `durable`, it has reached the disk first. */
int file_replace_at(int directory, const char *name, struct text content, bool durable);

/* Opens PARENT/NAME as a directory, creating all that is missing with mode 0700. Returns the
 * descriptor. */
int file_open_directory(const char *parent, const char *name);

/* $XDG_STATE_HOME/callgate or ~/.local/state/callgate, kept in `path`. NULL if neither is known. */
const char *file_usual_state(struct buf *path);
