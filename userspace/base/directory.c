#include "base/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define MAX_DEPTH 4

int directory_open(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int directory_lock(int parent, const char *name)
{
    AUTO(closep) int fd = directory_open(parent, name);
    struct stat status;

    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0)
        return -errno;
    return status.st_nlink ? MOVE_FD(fd) : -ENOENT; /* its last holder removed it */
}

int directory_list(int directory, struct buf *names)
{
    int fd = directory_open(directory, ".");
    AUTO(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing)
        return fd < 0 ? fd : -errno;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            buf_add(names, entry->d_name, strlen(entry->d_name) + 1);
    return names->failed ? -ENOMEM : 0;
}

static int remove_tree(int parent, const char *name, unsigned depth)
{
    AUTO(buf_free) struct buf names = { 0 };

    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR || depth == MAX_DEPTH)
        return -errno;
    AUTO(closep) int directory = directory_open(parent, name);
    int r = directory < 0 ? directory : directory_list(directory, &names);
    DIRECTORY_EACH(inner, &names)
        r = remove_tree(directory, inner, depth + 1) ?: r;
    return r == 0 && unlinkat(parent, name, AT_REMOVEDIR) < 0 ? -errno : r;
}

int directory_remove(int parent, const char *name)
{
    return remove_tree(parent, name, 0);
}
