#include "supervisor/mappings.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/macro.h"

int mappings_open(struct mappings *mappings, pid_t tid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/maps", tid);
    *mappings = (struct mappings){ .tid = tid, .file = fopen(path, "re") };
    return mappings->file ? 0 : errno == ENOENT ? -ESRCH : -errno;
}

bool mappings_next(struct mappings *mappings, struct mapping *ret)
{
    char *rest; /* "from-to rwxp offset device inode ..." */

    if (getline(&mappings->line, &mappings->capacity, mappings->file) <= 0)
        return false;
    ret->from = strtoull(mappings->line, &rest, 16);
    ret->to = strtoull(rest + 1, &rest, 16);
    /* The kernel accepts a uprobe on code that is writable or shared, but never inserts it. */
    bool is_code = strncmp(rest, " r-xp ", 6) == 0 || strncmp(rest, " --xp ", 6) == 0;
    ret->location.offset = strtoull(rest + 6, &rest, 16);
    ret->inode = strtoull(strchrnul(rest + 1, ' '), NULL, 10);
    ret->can_be_probed = is_code && ret->inode;
    snprintf(ret->location.path, sizeof(ret->location.path),
             "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mappings->tid, ret->from, ret->to);
    return true;
}

void mappings_close(struct mappings *mappings)
{
    fclosep(&mappings->file);
    free(mappings->line);
}

int mappings_locate(pid_t tid, uint64_t address, struct location *ret)
{
    AUTO(mappings_close) struct mappings mappings = { 0 };
    struct mapping mapping;

    int r = mappings_open(&mappings, tid);
    if (r < 0)
        return r;
    while (mappings_next(&mappings, &mapping)) {
        if (address < mapping.from || address >= mapping.to)
            continue;
        *ret = mapping.location;
        ret->offset += address - mapping.from;
        return mapping.can_be_probed ? 0 : -ENOTSUP;
    }
    return -ESRCH;
}
