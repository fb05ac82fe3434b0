/* Finds the file that a path names for some process, without opening it. */
#pragma once

#include "base/buf.h"

/* How that process sees the file system. */
struct path_view {
    int root_fd;
    const char *cwd;  /* absolute, under that root; NULL if unknown */
    const char *home; /* likewise */
};

/* Adds the absolute path, free of symbolic links, `.` and `..`, and following a leading `~`. Parts
 * that do not exist yet are taken as written. With `clean_first`, each `..` cancels the part before
 * it before any link is followed, as Node's path.resolve() does. Returns 0 or a negative errno. */
int path_resolve(const struct path_view *view, struct text path, bool clean_first, struct buf *out);

/* Writes `path` to `out` as if it were absolute, without `.`, `..` or repeated slashes, and looks
 * at no file. `out` needs `path.len + 1` bytes and is not terminated. Returns the length. */
size_t path_clean(struct text path, char *out);
