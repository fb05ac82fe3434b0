/* The text format of Prometheus. */
#include "export/metrics_walk.h"

/* Doubles hold every integer up to this. */
#define EXACT_LIMIT 0x1p53

static void add_family(void *out, const struct metric_family *family)
{
    static const char *const types[] = {
        [METRIC_COUNTER] = "counter", [METRIC_GAUGE] = "gauge", [METRIC_HISTOGRAM] = "histogram"
    };

    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name,
               types[family->type]);
}

static void add_number(struct buf *out, double number)
{
    if (number >= 0 && number < EXACT_LIMIT && number == (double)(uint64_t)number)
        buf_add_uint(out, (uint64_t)number);
    else
        buf_printf(out, "%.15g", number);
}

static void add_label(struct buf *out, const struct metric_label *label)
{
    buf_printf(out, "%s=\"", label->name);
    for (size_t i = 0; i < label->value.len; i++) {
        char byte = label->value.ptr[i];
        if (byte == '"' || byte == '\\' || byte == '\n')
            buf_add_char(out, '\\');
        buf_add(out, byte == '\n' ? "n" : &byte, 1);
    }
    buf_add_char(out, '"');
}

/* `bound` is that of a bucket, or NULL. */
static void add_sample(struct buf *out, const struct metric_family *family, const char *suffix,
                       const struct metric_point *point, const char *bound, double value)
{
    buf_printf(out, "%s%s", family->name, suffix);
    for (size_t i = 0; i < point->label_count; i++) {
        buf_add_char(out, i ? ',' : '{');
        add_label(out, &point->labels[i]);
    }
    if (bound)
        buf_printf(out, "%sle=\"%s\"", point->label_count ? "," : "{", bound);
    buf_add_string(out, point->label_count || bound ? "} " : " ");
    add_number(out, value);
    buf_add_char(out, '\n');
}

static void add_histogram(struct buf *out, const struct metric_family *family,
                          const struct metric_point *point)
{
    double count = 0;

    for (size_t i = 0; i <= family->bound_count; i++) {
        char bound[32] = "+Inf";
        if (i < family->bound_count)
            snprintf(bound, sizeof(bound), "%g", family->bounds[i]);
        count += (double)point->buckets[i];
        add_sample(out, family, "_bucket", point, bound, count);
    }
    add_sample(out, family, "_sum", point, NULL, point->value);
    add_sample(out, family, "_count", point, NULL, count);
}

static void add_point(void *out, const struct metric_family *family,
                      const struct metric_point *point)
{
    if (family->type == METRIC_HISTOGRAM)
        add_histogram(out, family, point);
    else
        add_sample(out, family, "", point, NULL, point->value);
}

void metrics_add_text(const struct metrics *metrics, struct buf *out)
{
    metrics_walk(metrics, &(struct metrics_visitor){ out, add_family, add_point });
}
