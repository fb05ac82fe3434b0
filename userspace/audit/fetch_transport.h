/* How the audit's client exchanges messages with a server. Each call ends by the deadline, and one
 * that fails returns a negative errno and adds the cause to `why`. */
#pragma once

#include "audit/fetch.h"

#define FETCH_MAX_BYTES (64 * MIB) /* of all that a server sends */
#define FETCH_MAX_VERSION_BYTES 40

struct transport {
    /* `method` is that of a request, and NULL for a message that expects no answer. */
    int (*send)(struct transport *transport, struct text message, const char *method);
    /* Replaces `message` with the next that the server has sent. It need not be JSON. */
    int (*receive)(struct transport *transport, struct buf *message);

    struct buf *why;
    uint64_t deadline_ns;
    size_t received;
    char version[FETCH_MAX_VERSION_BYTES + 1]; /* of the protocol; empty until it is settled */
};

struct transport transport_begin(const struct fetch_options *options, struct buf *why);

/* Adds to `why`, and returns `error`. */
PRINTF(3) int transport_fail(struct transport *transport, int error, const char *format, ...);

/* Adds the start of what a server said to `why`, made safe to print. */
void transport_quote(struct transport *transport, struct text said);

/* Milliseconds to the deadline, or -ETIMEDOUT. */
int transport_time_left(struct transport *transport);

/* Counts bytes against FETCH_MAX_BYTES. */
int transport_count(struct transport *transport, size_t len);

/* Whether it is 1 to `limit` bytes of visible ASCII, and so can be repeated in a header. */
bool is_header_token(struct text text, size_t limit);

/* Shakes hands and lists the tools. */
int fetch_over(struct transport *transport, struct fetched *ret);
