#include "base/packet.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(PACKET_FDS * sizeof(int))];
};

int packet_send(int socket, struct text bytes, const int fds[PACKET_FDS], int flags)
{
    union rights rights = { .room = { 0 } };
    struct iovec vector = { (void *)bytes.ptr, bytes.len };
    struct msghdr message = { .msg_iov = &vector, .msg_iovlen = 1 };
    size_t count = 0;

    while (fds && count < PACKET_FDS && fds[count] >= 0)
        count++;
    if (count) {
        rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.room + CMSG_LEN(0), fds, count * sizeof(int));
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t packet_receive(int socket, void *bytes, size_t capacity, int fds[PACKET_FDS], int flags)
{
    union rights rights = { .room = { 0 } };
    struct iovec vector = { bytes, capacity };
    struct msghdr message = { .msg_iov = &vector,
                              .msg_iovlen = 1,
                              .msg_control = &rights,
                              .msg_controllen = sizeof(rights) };

    for (int i = 0; i < PACKET_FDS; i++)
        fds[i] = -1;
    ssize_t len = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
    if (len < 0)
        return -errno;
    if (message.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, rights.room + CMSG_LEN(0), rights.header.cmsg_len - CMSG_LEN(0));
    return len;
}

int packet_pair(int *one, int *other)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    *one = ends[0];
    *other = ends[1];
    return 0;
}

bool packet_await_byte(int socket, int timeout_ms)
{
    struct pollfd source = { .fd = socket, .events = POLLIN };
    char byte;

    return TEMP_FAILURE_RETRY(poll(&source, 1, timeout_ms)) > 0 && read(socket, &byte, 1) == 1;
}

struct sockaddr_un packet_address(int directory, const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%.32s", directory, name);
    return address;
}
