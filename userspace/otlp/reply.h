/* What the specification makes of a collector's response. */
#pragma once

#include "base/buf.h"

enum otlp_outcome {
    OTLP_DELIVERED,
    OTLP_RETRY,
    OTLP_UNSENT, /* it never left, and will not until somebody mends a certificate or the like */
    OTLP_UNSUPPORTED, /* the collector has no such service */
    OTLP_FAILED,
};

struct otlp_reply {
    enum otlp_outcome outcome;
    uint64_t rejected;       /* items of a delivered request */
    uint64_t retry_after_ms; /* 0 if the collector named no time */
    char message[320];       /* why not delivered, or what the collector had to say */
};

/* At most one of the two is not empty. */
struct otlp_response {
    struct text protobuf;
    struct text json;
};

struct otlp_reply otlp_reply_of_success(struct otlp_response response);
struct otlp_reply otlp_reply_of_http_error(long status, struct otlp_response response);

/* The message is `what`, and then the start of the collector's `remark` if there is one. */
struct otlp_reply otlp_reply_saying(enum otlp_outcome outcome, const char *what,
                                    struct text remark);
