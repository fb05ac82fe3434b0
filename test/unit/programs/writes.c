/* Writes to a socket in every way that has a site, before and after it has a second thread. */
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* With "c", glibc writes through its variant that cannot be cancelled. */
static int write_through_stdio(int fd, const char *mode)
{
    FILE *stream = fdopen(dup(fd), mode);

    if (!stream)
        return 0;
    fputs("x", stream);
    return fclose(stream) == 0;
}

static int write_every_way(int fd)
{
    char byte = 'x';
    struct iovec piece = { &byte, 1 };
    struct msghdr message = { .msg_iov = &piece, .msg_iovlen = 1 };

    return write(fd, &byte, 1) == 1 && writev(fd, &piece, 1) == 1 && send(fd, &byte, 1, 0) == 1 &&
           sendto(fd, &byte, 1, 0, NULL, 0) == 1 && sendmsg(fd, &message, MSG_NOSIGNAL) == 1 &&
#ifdef __GLIBC__
           pwritev2(fd, &piece, 1, -1, 0) == 1 &&
#else
           syscall(SYS_pwritev2, fd, &piece, 1, -1L, -1L, 0) == 1 &&
#endif
           syscall(SYS_write, fd, &byte, 1) == 1 && write_through_stdio(fd, "w") &&
           write_through_stdio(fd, "wc");
}

static void *do_nothing(void *argument)
{
    return argument;
}

int main(void)
{
    pthread_t thread;
    int ends[2];

    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || !write_every_way(ends[0]) ||
           pthread_create(&thread, NULL, do_nothing, NULL) != 0 || !write_every_way(ends[0]);
}
