#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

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
