/* Serves the tools on stdin and stdout. */
#pragma once

#include "sandbox/toolbox.h"
#include "wire/framer.h"

struct admission {
    bool is_admitted;
    bool ends_server;
    struct text message; /* what to act on; it lasts until the next use of the gate */
};

/* What every message passes through, on one thread. */
struct serve_gate {
    void *context;
    size_t message_bytes;
    /* Adds the lines that answer a refusal to `replies`. */
    struct admission (*admit)(void *context, struct frame frame, struct buf *replies);
    /* May change the response, which has no line end. One that it fails for is not sent. */
    int (*release)(void *context, struct buf *response);
};

/* At the end of input the calls in progress finish; on SIGTERM, SIGINT or SIGHUP they are
 * cancelled. Other threads must block those. Returns 0, or logs and returns a negative errno. */
int serve_tools(struct workshop *workshop, struct toolbox *toolbox, const struct serve_gate *gate);
