#include "supervisor/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/macro.h"

#define MAX_FILES 1024

struct mapping {
    uint64_t from, to;
    uint64_t inode;
    bool can_be_probed;
    bool is_shared;
    struct location location; /* of its first byte */
};

struct mappings {
    pid_t tid;
    FILE *file;
    char *line;
    size_t capacity;
};

static int mappings_open(struct mappings *mappings, pid_t tid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/maps", tid);
    *mappings = (struct mappings){ .tid = tid, .file = fopen(path, "re") };
    return mappings->file ? 0 : errno == ENOENT ? -ESRCH : -errno;
}

static bool mappings_next(struct mappings *mappings, struct mapping *ret)
{
    char *rest; /* "from-to rwxp offset device inode ..." */

    if (getline(&mappings->line, &mappings->capacity, mappings->file) <= 0)
        return false;
    ret->from = strtoull(mappings->line, &rest, 16);
    ret->to = strtoull(rest + 1, &rest, 16);
    /* The kernel accepts a uprobe on code that is writable or shared, but never inserts it. */
    bool is_code = strncmp(rest, " r-xp ", 6) == 0 || strncmp(rest, " --xp ", 6) == 0;
    ret->is_shared = rest[strlen(" rwx")] == 's';
    ret->location.offset = strtoull(rest + 6, &rest, 16);
    ret->inode = strtoull(strchrnul(rest + 1, ' '), NULL, 10);
    ret->can_be_probed = is_code && ret->inode;
    snprintf(ret->location.path, sizeof(ret->location.path),
             "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mappings->tid, ret->from, ret->to);
    return true;
}

static void mappings_close(struct mappings *mappings)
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

int mappings_each_file(pid_t tid, int (*visit)(void *context, int fd, const char *path),
                       void *context)
{
    AUTO(mappings_close) struct mappings mappings = { 0 };
    struct mapping mapping;
    uint64_t inodes[MAX_FILES];
    size_t count = 0;

    int r = mappings_open(&mappings, tid);
    while (r == 0 && count < MAX_FILES && mappings_next(&mappings, &mapping)) {
        size_t seen = 0;
        while (seen < count && inodes[seen] != mapping.inode)
            seen++;
        if (!mapping.can_be_probed || seen < count)
            continue;
        inodes[count++] = mapping.inode;
        /* If one that cannot be opened matters, the probes notice what gets past them. */
        AUTO(closep) int fd = open(mapping.location.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        r = fd < 0 ? 0 : visit(context, fd, mapping.location.path);
    }
    return r;
}

bool mappings_are_shared(pid_t tid, const struct iovec *ranges, size_t count)
{
    AUTO(mappings_close) struct mappings mappings = { 0 };
    struct mapping mapping;

    if (mappings_open(&mappings, tid) < 0)
        return true;
    while (mappings_next(&mappings, &mapping))
        for (size_t i = 0; mapping.is_shared && i < count; i++)
            if (ranges[i].iov_len && (uintptr_t)ranges[i].iov_base < mapping.to &&
                (uintptr_t)ranges[i].iov_base + ranges[i].iov_len > mapping.from)
                return true;
    return false;
}
