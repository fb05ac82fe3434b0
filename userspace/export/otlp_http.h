/* One attempt at an OTLP/HTTP request, and what the specification makes of its outcome. */
#pragma once

#include "base/buf.h"
#include "export/otlp_config.h"

enum otlp_outcome {
    OTLP_DELIVERED,
    OTLP_RETRY,
    OTLP_FAILED,
};

struct otlp_reply {
    enum otlp_outcome outcome;
    uint64_t rejected_spans; /* of a delivered request */
    uint64_t retry_after_s;  /* 0 if the collector named no time */
    char message[320];       /* why not delivered, or what the collector had to say */
};

/* Asked about once a second during a request. */
typedef bool otlp_abandon_fn(void *context);

struct otlp_http;

/* Initialises libcurl, so do not fork afterwards. Borrows `config`. Logs the cause of a failure. */
int otlp_http_new(const struct otlp_config *config, otlp_abandon_fn *abandon, void *context,
                  struct otlp_http **ret);
void otlp_http_free(struct otlp_http *http);

/* A `timeout_ms` of 0 is unlimited. */
struct otlp_reply otlp_http_post(struct otlp_http *http, struct text request, uint64_t timeout_ms);
