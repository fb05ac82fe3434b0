/* What --listen answers to each request. No answer changes anything. */
#pragma once

#include "export/access.h"
#include "export/metrics.h"

struct site {
    const struct metrics *metrics;
    struct access_view access;
    int door_fd; /* see metrics_serve() */
};

enum response {
    RESPONSE_WHOLE,
    RESPONSE_INVENTORY,         /* just a head; the body ends when the connection does */
    RESPONSE_INVENTORY_CHUNKED, /* just a head */
};

/* Adds the response to a request's head. */
enum response site_respond(const struct site *site, struct text head, bool over_tls,
                           struct buf *out);

void site_add_too_large(struct buf *out);
void site_add_busy(struct buf *out);
