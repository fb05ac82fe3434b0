#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

int file_read_fd(int fd, size_t limit, struct buf *content)
{
    char block[16 * KIB];

    for (size_t total = 0;;) {
        ssize_t len = read(fd, block, sizeof(block));
        if (len < 0 && errno == EINTR)
            continue;
        if (len <= 0)
            return len < 0 ? -errno : 0;
        buf_add(content, block, MIN((size_t)len, limit - total));
        if (content->failed)
            return -ENOMEM;
        total += len;
        if (total > limit)
            return -EFBIG;
    }
}

int file_read_at(int directory, const char *path, size_t limit, struct buf *content)
{
    AUTO(closep) int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : file_read_fd(fd, limit, content);
}

int file_read(const char *path, size_t limit, struct buf *content)
{
    return file_read_at(AT_FDCWD, path, limit, content);
}

int file_write_all(int fd, struct text bytes)
{
    while (bytes.len) {
        ssize_t len = write(fd, bytes.ptr, bytes.len);
        if (len >= 0)
            bytes = text_skip(bytes, len);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int file_replace_at(int directory, const char *name, struct text content, bool durable)
{
    char temporary[NAME_MAX + 1];

    snprintf(temporary, sizeof(temporary), "%.200s.%d", name, getpid());
    unlinkat(directory, temporary, 0);
    AUTO(closep)
    int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int r = file_write_all(fd, content);
    if (r == 0 &&
        ((durable && fsync(fd) < 0) || renameat(directory, temporary, directory, name) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(directory, temporary, 0);
    return r;
}

int file_open_directory(const char *parent, const char *name)
{
    AUTO(buf_free) struct buf path = { 0 };

    buf_printf(&path, "%s/%s", parent, name);
    if (path.failed)
        return -ENOMEM;
    for (char *slash = path.ptr; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.ptr, 0700); /* the last one tells whether these worked */
        *slash = '/';
    }
    if (mkdir(path.ptr, 0700) < 0 && errno != EEXIST)
        return -errno;
    int fd = open(path.ptr, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

const char *file_usual_state(struct buf *path)
{
    const char *xdg = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    if (xdg && xdg[0] == '/')
        buf_printf(path, "%s/callgate", xdg);
    else if (home && home[0] == '/')
        buf_printf(path, "%s/.local/state/callgate", home);
    return path->failed ? NULL : path->ptr;
}
