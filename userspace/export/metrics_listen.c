/* From --listen to a socket. */
#include <arpa/inet.h>
#include <errno.h>
#include <sys/socket.h>

#include "base/log.h"
#include "export/metrics.h"

#define BACKLOG 128

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static bool parse_port(const char *text, in_port_t *ret)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long port = strtoul(text, NULL, 10);

    *ret = htons((uint16_t)port);
    return digits && !text[digits] && port <= UINT16_MAX;
}

static bool parse_host(struct text host, in_port_t port, union address *ret)
{
    bool is_v6 = host.len >= 2 && host.ptr[0] == '[' && host.ptr[host.len - 1] == ']';
    char numeric[INET6_ADDRSTRLEN];

    if (is_v6)
        host = (struct text){ host.ptr + 1, host.len - 2 };
    else if (text_is(host, "localhost"))
        host = TEXT("127.0.0.1");
    if (snprintf(numeric, sizeof(numeric), "%.*s", TEXT_ARGS(host)) >= (int)sizeof(numeric))
        return false;
    if (is_v6) {
        ret->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = port };
        return inet_pton(AF_INET6, numeric, &ret->v6.sin6_addr) == 1;
    }
    ret->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
    return inet_pton(AF_INET, numeric, &ret->v4.sin_addr) == 1;
}

static int listen_on(struct text host, in_port_t port)
{
    union address address;

    if (!parse_host(host, port, &address))
        return -EINVAL;
    AUTO(closep)
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (address.any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    if (bind(fd, &address.any, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0)
        return -errno;
    return MOVE_FD(fd);
}

static int listen_everywhere(in_port_t port)
{
    int fd = listen_on(TEXT("[::]"), port);

    return fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL ? listen_on(TEXT("0.0.0.0"), port) : fd;
}

static void announce_port(int fd)
{
    union address bound = { 0 };

    /* The port has the same place in both families. */
    if (getsockname(fd, &bound.any, &(socklen_t){ sizeof(bound) }) == 0)
        log_info("listening on port %u", ntohs(bound.v4.sin_port));
}

int metrics_listen(const char *address)
{
    const char *colon = strrchr(address, ':');
    in_port_t port = 0;
    int fd = -EINVAL;

    if (colon && parse_port(colon + 1, &port))
        fd = colon == address ? listen_everywhere(port)
                              : listen_on((struct text){ address, colon - address }, port);
    if (fd == -EINVAL)
        return log_error(fd,
                         "--listen %s: give an address and a port, such as 127.0.0.1:9464, "
                         "[::1]:9464, or :9464 for every address",
                         address);
    if (fd < 0)
        return log_errno(fd, "cannot listen on %s", address);
    if (port == 0)
        announce_port(fd);
    return fd;
}
