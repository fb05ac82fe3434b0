#include <errno.h>

#include "native.h"

#ifdef WITHOUT_IO_URING

ssize_t io_read_through_ring(char *buffer, size_t size)
{
    (void)buffer;
    (void)size;
    errno = ENOSYS;
    return -1;
}

#else

#include <err.h>
#include <linux/io_uring.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One request is in flight at a time, and only io_uring_enter moves the rings. */
static struct {
    int fd;
    struct io_uring_params layout;
    char *queues;
    struct io_uring_sqe *request;
} ring;

static void *map_ring(size_t size, off_t which)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, which);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static void open_ring(void)
{
    ring.fd = syscall(SYS_io_uring_setup, 1, &ring.layout);
    if (ring.fd < 0)
        err(1, "io_uring_setup");
    /* Both queues of so small a ring share one page. */
    ring.queues = map_ring(getpagesize(), IORING_OFF_SQ_RING);
    ring.request = map_ring(sizeof(*ring.request), IORING_OFF_SQES);
}

static _Atomic unsigned *counter(unsigned offset)
{
    return (_Atomic unsigned *)(ring.queues + offset);
}

ssize_t io_read_through_ring(char *buffer, size_t size)
{
    if (!ring.queues)
        open_ring();
    *ring.request = (struct io_uring_sqe){
        .opcode = IORING_OP_READ,
        .fd = options.input_fd,
        .off = UINT64_MAX,
        .addr = (uintptr_t)buffer,
        .len = size,
    };
    ++*counter(ring.layout.sq_off.tail);

    unsigned head = *counter(ring.layout.cq_off.head);
    for (unsigned submit = 1; *counter(ring.layout.cq_off.tail) == head; submit = 0)
        if (syscall(SYS_io_uring_enter, ring.fd, submit, 1, IORING_ENTER_GETEVENTS, NULL, 0) < 0 &&
            errno != EINTR)
            return -1;

    const struct io_uring_cqe *completions = (void *)(ring.queues + ring.layout.cq_off.cqes);
    int result = completions[head % ring.layout.cq_entries].res;
    ++*counter(ring.layout.cq_off.head);
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

#endif
