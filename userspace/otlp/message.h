/* What the messages of OTLP's three signals have in common. */
#pragma once

#include "base/table.h"
#include "otlp/proto.h"

enum otlp_signal {
    OTLP_TRACES,
    OTLP_LOGS,
    OTLP_METRICS,
    OTLP_SIGNAL_COUNT,
};

/* Fields of AnyValue. */
enum otlp_any_value {
    ANY_VALUE_STRING = 1,
    ANY_VALUE_BOOL = 2,
    ANY_VALUE_INT = 3,
};

/* The field that holds a span, a log record or a metric in its scope. */
#define OTLP_ITEM 2

/* Who produced some items: an encoded Resource and InstrumentationScope. */
struct otlp_origin {
    struct text resource;
    struct text scope;
};

/* An Export*ServiceRequest in the making. All zeroes, with `out` set, is an empty one. */
struct otlp_request {
    struct buf *out;
    struct otlp_origin origin;
    size_t resource_mark, scope_mark;
};

/* "traces", "logs" or "metrics". */
const char *otlp_signal_name(enum otlp_signal signal);

/* Each adds a KeyValue as `field`. */
void otlp_add_string_attribute(struct buf *out, unsigned field, struct text key, struct text text);
void otlp_add_scalar_attribute(struct buf *out, unsigned field, struct text key,
                               enum otlp_any_value type, uint64_t number);

/* `attributes` maps names to strings. */
void otlp_add_resource(struct buf *out, const struct table *attributes);
void otlp_add_scope(struct buf *out);

/* `items` are OTLP_ITEM fields. Borrows `origin` until the request is finished. */
void otlp_request_add(struct otlp_request *request, struct otlp_origin origin, struct text items);
void otlp_request_finish(struct otlp_request *request);
