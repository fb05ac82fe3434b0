/* The standard OTEL_* variables; docs/export.md lists them. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

/* All zeroes is export switched off. A timeout of 0 is unlimited. */
struct otlp_config {
    const char *url;
    struct table headers;  /* lower-case name to value, both safe to put in a request */
    struct table resource; /* attribute name to value */
    struct text certificate;
    struct text client_certificate;
    struct text client_key;
    bool gzip;
    uint32_t request_timeout_ms;
    uint32_t export_timeout_ms;
    uint32_t schedule_delay_ms;
    uint32_t queue_spans;
    uint32_t batch_spans;
    struct arena arena;
};

/* Fills a zeroed `config`, which needs freeing even on failure. Logs the cause. While export is off
 * no other variable is looked at, since they may be meant for the server. */
int otlp_config_load(struct otlp_config *config);
void otlp_config_free(struct otlp_config *config);
