#include "export/outlet.h"

#include <fcntl.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/macro.h"

#define LONGEST_WAIT_MS 100
#define FIRST_PAUSE_NS (100 * NS_PER_US)
#define MAX_DOUBLINGS 9

static bool is_stderr(const struct stat *status)
{
    struct stat other;

    return fstat(STDERR_FILENO, &other) == 0 && other.st_dev == status->st_dev &&
           other.st_ino == status->st_ino;
}

struct outlet outlet_of(int fd, bool spare_stderr)
{
    struct stat status = { 0 };
    bool shared = fstat(fd, &status) == 0 && spare_stderr && is_stderr(&status);

    if (shared && S_ISFIFO(status.st_mode))
        return (struct outlet){ fd, OUTLET_SHARED_PIPE };
    if (shared && S_ISSOCK(status.st_mode))
        return (struct outlet){ fd, OUTLET_SHARED_SOCKET };
    return (struct outlet){ fd, S_ISREG(status.st_mode) ? OUTLET_FILE : OUTLET_STREAM };
}

/* A pipe holds pages, and a write that does not fit the last one starts another. So they may be
 * only half used, and a quarter of the bytes can be half of the pipe. */
static bool pipe_has_share(int fd, size_t len)
{
    int capacity = fcntl(fd, F_GETPIPE_SZ), unread = 0;

    return capacity < 0 || ioctl(fd, FIONREAD, &unread) < 0 || unread == 0 ||
           (size_t)unread + len <= (size_t)capacity / 4;
}

/* The kernel charges a socket for its bookkeeping too, which can double the cost of a write. */
static bool socket_has_share(int fd, size_t len)
{
    uint32_t memory[SK_MEMINFO_VARS] = { 0 };
    socklen_t size = sizeof(memory);

    if (getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &size) < 0)
        return true;
    size_t used = MAX(memory[SK_MEMINFO_WMEM_ALLOC], memory[SK_MEMINFO_WMEM_QUEUED]);
    return used == 0 || used + 2 * len + KIB <= memory[SK_MEMINFO_SNDBUF] / 2;
}

static bool has_share(const struct outlet *outlet, size_t len)
{
    if (outlet->kind == OUTLET_SHARED_PIPE)
        return pipe_has_share(outlet->fd, len);
    return outlet->kind != OUTLET_SHARED_SOCKET || socket_has_share(outlet->fd, len);
}

bool outlet_wait(const struct outlet *outlet, size_t len, unsigned attempt)
{
    struct pollfd stream = { .fd = outlet->fd, .events = POLLOUT };

    if (outlet->kind == OUTLET_FILE)
        return true;
    if (has_share(outlet, len))
        return poll(&stream, 1, LONGEST_WAIT_MS) != 0;

    /* No event says that it has drained so far, but one says that its reader has gone. */
    struct timespec pause = timespec_of(FIRST_PAUSE_NS << MIN(attempt, MAX_DOUBLINGS));
    stream.events = 0;
    return ppoll(&stream, 1, &pause, NULL) > 0;
}

bool outlet_is_writable(const struct outlet *outlet)
{
    /* A local socket polls as full at a quarter. */
    if (outlet->kind == OUTLET_SHARED_SOCKET && socket_has_share(outlet->fd, KIB))
        return true;
    return poll(&(struct pollfd){ .fd = outlet->fd, .events = POLLOUT }, 1, 0) == 1;
}
