/* A connection to --listen, with TLS if it begins so. Nothing here waits. */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include "base/text.h"

/* Set `fd`, and zero the rest. */
struct caller {
    int fd;
    bool has_begun;
    SSL *tls;
    short awaited; /* after -EAGAIN: POLLIN or POLLOUT */
};

/* Both return a length, -EAGAIN, or another negative errno once it is of no more use. `tls` is
 * NULL if none is offered. */
ssize_t caller_receive(struct caller *caller, SSL_CTX *tls, char *bytes, size_t capacity);
ssize_t caller_send(struct caller *caller, struct text bytes);

/* Says that no more will be sent. What is received from then on has no meaning. */
void caller_finish(struct caller *caller);

void caller_close(struct caller *caller);
