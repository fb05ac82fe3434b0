/* The standard OTEL_* variables; docs/export.md lists them. */
#pragma once

#include "base/arena.h"
#include "otlp/message.h"
#include "otlp/sampler.h"

enum otlp_protocol {
    OTLP_HTTP_PROTOBUF,
    OTLP_HTTP_JSON,
    OTLP_GRPC,
};

/* Where one signal goes, and how. A timeout of 0 is unlimited. */
struct otlp_target {
    enum otlp_signal signal;
    const char *url; /* NULL if the signal is off */
    enum otlp_protocol protocol;
    struct table headers; /* lower-case name to value, both safe to put in a request */
    struct text certificate;
    struct text client_certificate;
    struct text client_key;
    bool gzip;
    uint32_t request_timeout_ms;
    uint32_t export_timeout_ms; /* for a batch, retries included */
    uint32_t delay_ms;          /* for a batch to fill; between two exports of metrics */
    uint32_t queue_items;
    uint32_t batch_items;
};

/* All zeroes is export switched off. */
struct otlp_config {
    struct otlp_target targets[OTLP_SIGNAL_COUNT];
    struct table resource; /* attribute name to value */
    struct otlp_sampler sampler;
    size_t spool_bytes; /* for each signal */
    struct arena arena;
};

/* Fills a zeroed `config`, which needs freeing even on failure. Logs the cause. While a signal is
 * off its other variables are not looked at, since they may be meant for the server. */
int otlp_config_load(struct otlp_config *config);
bool otlp_config_is_on(const struct otlp_config *config);
void otlp_config_free(struct otlp_config *config);
