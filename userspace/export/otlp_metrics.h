/* Every metric in OTLP's terms, under the name that /metrics gives it. */
#pragma once

#include "export/metrics.h"

/* Adds an OTLP_ITEM field for each family that has points, and returns the number of those. */
size_t otlp_metrics_add(struct buf *out, const struct metrics *metrics, uint64_t start_unix_ns);
