/* A unary gRPC call is an HTTP/2 POST of one framed message, with its status in the trailers. */
#pragma once

#include "otlp/reply.h"

/* All zeroes is a call that has no status yet. */
struct grpc_status {
    bool known;
    unsigned long code;
    bool has_retry_info;
    uint64_t retry_after_ms;
    char message[256];
};

/* Returns whether it worked. */
bool grpc_add_frame(struct buf *out, struct text message, bool gzip);

/* Takes any header or trailer, as "name: value". */
void grpc_note_header(struct grpc_status *status, struct text line);

/* For a status that is known. */
struct otlp_reply grpc_reply(const struct grpc_status *status, struct text body);
