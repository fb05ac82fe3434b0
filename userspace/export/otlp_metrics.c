#include "export/otlp_metrics.h"

#include "base/clock.h"
#include "export/metrics_walk.h"
#include "otlp/message.h"

/* Field numbers of opentelemetry-proto, named for message and field. Data is a Gauge, a Sum or a
 * Histogram. */
enum {
    METRIC_NAME = 1,
    METRIC_DESCRIPTION = 2,
    METRIC_UNIT = 3,
    DATA_POINTS = 1,
    DATA_TEMPORALITY = 2,
    SUM_IS_MONOTONIC = 3,
    POINT_START_TIME = 2,
    POINT_TIME = 3,
    NUMBER_AS_DOUBLE = 4,
    NUMBER_ATTRIBUTES = 7,
    HISTOGRAM_COUNT = 4,
    HISTOGRAM_SUM = 5,
    HISTOGRAM_BUCKET_COUNTS = 6,
    HISTOGRAM_BOUNDS = 7,
    HISTOGRAM_ATTRIBUTES = 9,
};

static const unsigned data_fields[] = {
    [METRIC_GAUGE] = 5,
    [METRIC_COUNTER] = 7,
    [METRIC_HISTOGRAM] = 9,
};

#define TEMPORALITY_CUMULATIVE 2

struct encoder {
    struct buf *out;
    uint64_t start_unix_ns, now_unix_ns;
    size_t metric_mark, data_mark; /* 0 until the family's first point */
    size_t points;
};

static void open_metric(struct encoder *encoder, const struct metric_family *family)
{
    struct buf *out = encoder->out;

    encoder->metric_mark = proto_open(out, OTLP_ITEM);
    proto_add_string(out, METRIC_NAME, text_of(family->name));
    proto_add_string(out, METRIC_DESCRIPTION, text_of(family->help));
    proto_add_string(out, METRIC_UNIT, text_of(family->unit));
    encoder->data_mark = proto_open(out, data_fields[family->type]);
    if (family->type != METRIC_GAUGE)
        proto_add_varint(out, DATA_TEMPORALITY, TEMPORALITY_CUMULATIVE);
    if (family->type == METRIC_COUNTER)
        proto_add_varint(out, SUM_IS_MONOTONIC, true);
}

static void close_metric(void *context, UNUSED const struct metric_family *next)
{
    struct encoder *encoder = context;

    if (!encoder->metric_mark)
        return;
    proto_close(encoder->out, encoder->data_mark);
    proto_close(encoder->out, encoder->metric_mark);
    encoder->metric_mark = 0;
}

static void add_distribution(struct buf *out, const struct metric_family *family,
                             const struct metric_point *point)
{
    size_t list = proto_open(out, HISTOGRAM_BUCKET_COUNTS);
    uint64_t count = 0;

    for (size_t i = 0; i <= family->bound_count; i++) {
        proto_pack_fixed64(out, point->buckets[i]);
        count += point->buckets[i];
    }
    proto_close(out, list);
    list = proto_open(out, HISTOGRAM_BOUNDS);
    for (size_t i = 0; i < family->bound_count; i++)
        proto_pack_double(out, family->bounds[i]);
    proto_close(out, list);
    proto_add_fixed64(out, HISTOGRAM_COUNT, count);
    proto_add_double(out, HISTOGRAM_SUM, point->value);
}

static void add_point(void *context, const struct metric_family *family,
                      const struct metric_point *point)
{
    struct encoder *encoder = context;
    struct buf *out = encoder->out;
    bool is_histogram = family->type == METRIC_HISTOGRAM;

    if (!encoder->metric_mark)
        open_metric(encoder, family);
    size_t mark = proto_open(out, DATA_POINTS);
    if (family->type != METRIC_GAUGE)
        proto_add_fixed64(out, POINT_START_TIME, encoder->start_unix_ns);
    proto_add_fixed64(out, POINT_TIME, encoder->now_unix_ns);
    /* To Prometheus an empty label is an absent one. */
    for (size_t i = 0; i < point->label_count; i++)
        if (point->labels[i].value.len)
            otlp_add_string_attribute(out, is_histogram ? HISTOGRAM_ATTRIBUTES : NUMBER_ATTRIBUTES,
                                      text_of(point->labels[i].name), point->labels[i].value);
    if (is_histogram)
        add_distribution(out, family, point);
    else
        proto_add_double(out, NUMBER_AS_DOUBLE, point->value);
    proto_close(out, mark);
    encoder->points++;
}

size_t otlp_metrics_add(struct buf *out, const struct metrics *metrics, uint64_t start_unix_ns)
{
    struct encoder encoder = { .out = out,
                               .start_unix_ns = start_unix_ns,
                               .now_unix_ns = unix_ns() };

    metrics_walk(metrics, &(struct metrics_visitor){ &encoder, close_metric, add_point });
    close_metric(&encoder, NULL);
    return encoder.points;
}
