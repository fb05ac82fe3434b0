/* Every file that a policy was loaded from. With them it can be loaded again, to the same effect,
 * by a process that may open none. */
#pragma once

#include "base/buf.h"
#include "base/table.h"

/* All zeroes is a set that reads from the disk. */
struct policy_files {
    struct table by_path;
    bool sealed;                         /* it has all that it will ever have */
    const struct policy_files *previous; /* stands in for pipes, which can be read only once */
};

/* `ret` lasts as long as the set, and is followed by a NUL. Returns 0 or a negative errno. */
int policy_files_read(struct policy_files *files, const char *path, size_t limit, struct text *ret);

/* Whether any path now leads to another file, or a changed one, than when it was read. */
bool policy_files_are_stale(const struct policy_files *files);

void policy_files_pack(const struct policy_files *files, struct buf *out);

/* Fills and seals an empty set. */
int policy_files_unpack(struct policy_files *files, struct text packed);

void policy_files_free(struct policy_files *files);
