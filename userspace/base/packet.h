/* Messages with descriptors attached, on sequenced-packet sockets. Neither function waits unless
 * `flags` lets it. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "base/text.h"

#define PACKET_FDS 2

/* Descriptors are sent up to the first negative one; `fds` may be NULL. Returns 0 or a negative
 * errno. */
int packet_send(int socket, struct text bytes, const int fds[PACKET_FDS], int flags);

/* Fills the rest of `fds` with -1. Returns the length, 0 at the end, or a negative errno. */
ssize_t packet_receive(int socket, void *bytes, size_t capacity, int fds[PACKET_FDS], int flags);

/* Whether a byte comes in that time. */
bool packet_await_byte(int socket, int timeout_ms);

/* Of a socket in that directory, whose own path may be too long for one. */
struct sockaddr_un packet_address(int directory, const char *name);

/* Returns 0 or a negative errno. */
int packet_pair(int *one, int *other);
