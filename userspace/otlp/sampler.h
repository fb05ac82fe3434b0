/* OTEL_TRACES_SAMPLER: which traces keep the spans of their allowed calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum otlp_parent {
    OTLP_NO_PARENT,
    OTLP_PARENT_SAMPLED,
    OTLP_PARENT_UNSAMPLED,
};

/* All zeroes keeps everything. */
struct otlp_sampler {
    uint64_t threshold; /* a trace is kept if the last 56 bits of its id reach this */
    bool follows_parent;
};

/* Warns of a value that it cannot use, and then keeps more rather than less. */
struct otlp_sampler otlp_sampler_load(void);

bool otlp_sampler_keeps(const struct otlp_sampler *sampler, const uint8_t trace_id[16],
                        enum otlp_parent parent);
