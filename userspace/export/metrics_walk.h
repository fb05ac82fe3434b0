/* Every metric, for whatever formats them. */
#pragma once

#include "export/metrics.h"

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM,
};

struct metric_family {
    const char *name; /* as Prometheus has it */
    const char *help;
    const char *unit; /* UCUM, or "" */
    enum metric_type type;
    const double *bounds; /* of a histogram, upper and inclusive */
    size_t bound_count;
};

struct metric_label {
    const char *name;
    struct text value; /* valid UTF-8 */
};

struct metric_point {
    const struct metric_label *labels;
    size_t label_count;
    double value;            /* of a histogram, its sum */
    const uint64_t *buckets; /* not cumulative; one more than the bounds */
};

/* A family comes before its points, of which it may have none. */
struct metrics_visitor {
    void *context;
    void (*family)(void *context, const struct metric_family *family);
    void (*point)(void *context, const struct metric_family *family,
                  const struct metric_point *point);
};

/* For any thread of the engine. What the visitor is given lasts until it returns; a family, until
 * the next begins. */
void metrics_walk(const struct metrics *metrics, const struct metrics_visitor *visitor);
