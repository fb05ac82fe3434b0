#include "export/caller.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/macro.h"

static ssize_t outcome_of_socket(struct caller *caller, ssize_t len, short awaited)
{
    caller->awaited = awaited;
    return len > 0 ? len : len == 0 ? -EPIPE : -errno;
}

static ssize_t outcome_of_tls(struct caller *caller, int len)
{
    int error = SSL_get_error(caller->tls, len);

    ERR_clear_error();
    caller->awaited = error == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN;
    if (len > 0)
        return len;
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? -EAGAIN : -EPROTO;
}

/* Probes and scrapers go on speaking plain HTTP to the same port. */
static ssize_t begin(struct caller *caller, SSL_CTX *tls)
{
    char first = 0;
    ssize_t r = outcome_of_socket(caller, recv(caller->fd, &first, 1, MSG_PEEK), POLLIN);

    caller->has_begun = r > 0;
    if (r < 0 || first != SSL3_RT_HANDSHAKE)
        return r;
    caller->tls = tls ? SSL_new(tls) : NULL;
    if (!caller->tls || SSL_set_fd(caller->tls, caller->fd) != 1)
        return -EPROTO;
    SSL_set_accept_state(caller->tls);
    return 0;
}

ssize_t caller_receive(struct caller *caller, SSL_CTX *tls, char *bytes, size_t capacity)
{
    ssize_t r = caller->has_begun ? 0 : begin(caller, tls);

    if (r < 0)
        return r;
    if (caller->tls)
        return outcome_of_tls(caller, SSL_read(caller->tls, bytes, (int)capacity));
    return outcome_of_socket(caller, recv(caller->fd, bytes, capacity, 0), POLLIN);
}

ssize_t caller_send(struct caller *caller, struct text bytes)
{
    if (caller->tls)
        return outcome_of_tls(caller, SSL_write(caller->tls, bytes.ptr, (int)MIN(bytes.len, MIB)));
    return outcome_of_socket(caller, send(caller->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL), POLLOUT);
}

void caller_finish(struct caller *caller)
{
    if (caller->tls)
        SSL_shutdown(caller->tls);
    ERR_clear_error();
    SSL_free(MOVE(caller->tls));
    shutdown(caller->fd, SHUT_WR);
    caller->awaited = POLLIN;
}

void caller_close(struct caller *caller)
{
    SSL_free(MOVE(caller->tls));
    closep(&caller->fd);
}
