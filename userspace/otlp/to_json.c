#include "otlp/to_json.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>

enum form {
    STRING,
    HEX,
    BOOL,
    NUMBER, /* an enum, or 32 bits */
    INT64,
    FIXED32,
    FIXED64,
    DOUBLE,
    MESSAGE,
};

/* A message is a list of these that ends in zeroes. None contains itself, which bounds the
 * recursion. */
struct member {
    unsigned number;
    enum form form;
    const char *name;
    const struct member *message;
    bool repeated;
};

// clang-format off
#define VALUE(number, name, form) { number, form, name, NULL, false }
#define PACKED(number, name, form) { number, form, name, NULL, true }
#define ONE(number, name, message) { number, MESSAGE, name, message, false }
#define MANY(number, name, message) { number, MESSAGE, name, message, true }
#define DEFINE_MESSAGE(name, ...) static const struct member name[] = { __VA_ARGS__, { 0 } }

DEFINE_MESSAGE(any_value,
    VALUE(1, "stringValue", STRING), VALUE(2, "boolValue", BOOL), VALUE(3, "intValue", INT64),
    VALUE(4, "doubleValue", DOUBLE));
DEFINE_MESSAGE(key_value, VALUE(1, "key", STRING), ONE(2, "value", any_value));
DEFINE_MESSAGE(resource, MANY(1, "attributes", key_value));
DEFINE_MESSAGE(scope, VALUE(1, "name", STRING), VALUE(2, "version", STRING));

DEFINE_MESSAGE(span_link, VALUE(1, "traceId", HEX), VALUE(2, "spanId", HEX));
DEFINE_MESSAGE(span_status, VALUE(2, "message", STRING), VALUE(3, "code", NUMBER));
DEFINE_MESSAGE(span,
    VALUE(1, "traceId", HEX), VALUE(2, "spanId", HEX), VALUE(3, "traceState", STRING),
    VALUE(4, "parentSpanId", HEX), VALUE(5, "name", STRING), VALUE(6, "kind", NUMBER),
    VALUE(7, "startTimeUnixNano", FIXED64), VALUE(8, "endTimeUnixNano", FIXED64),
    MANY(9, "attributes", key_value), MANY(13, "links", span_link),
    VALUE(14, "droppedLinksCount", NUMBER), ONE(15, "status", span_status),
    VALUE(16, "flags", FIXED32));
DEFINE_MESSAGE(scope_spans, ONE(1, "scope", scope), MANY(2, "spans", span));
DEFINE_MESSAGE(resource_spans, ONE(1, "resource", resource), MANY(2, "scopeSpans", scope_spans));
DEFINE_MESSAGE(traces_request, MANY(1, "resourceSpans", resource_spans));

DEFINE_MESSAGE(log_record,
    VALUE(1, "timeUnixNano", FIXED64), VALUE(2, "severityNumber", NUMBER),
    VALUE(3, "severityText", STRING), ONE(5, "body", any_value), MANY(6, "attributes", key_value),
    VALUE(8, "flags", FIXED32), VALUE(9, "traceId", HEX), VALUE(10, "spanId", HEX),
    VALUE(11, "observedTimeUnixNano", FIXED64), VALUE(12, "eventName", STRING));
DEFINE_MESSAGE(scope_logs, ONE(1, "scope", scope), MANY(2, "logRecords", log_record));
DEFINE_MESSAGE(resource_logs, ONE(1, "resource", resource), MANY(2, "scopeLogs", scope_logs));
DEFINE_MESSAGE(logs_request, MANY(1, "resourceLogs", resource_logs));

DEFINE_MESSAGE(number_point,
    VALUE(2, "startTimeUnixNano", FIXED64), VALUE(3, "timeUnixNano", FIXED64),
    VALUE(4, "asDouble", DOUBLE), MANY(7, "attributes", key_value));
DEFINE_MESSAGE(histogram_point,
    VALUE(2, "startTimeUnixNano", FIXED64), VALUE(3, "timeUnixNano", FIXED64),
    VALUE(4, "count", FIXED64), VALUE(5, "sum", DOUBLE), PACKED(6, "bucketCounts", FIXED64),
    PACKED(7, "explicitBounds", DOUBLE), MANY(9, "attributes", key_value));
DEFINE_MESSAGE(gauge, MANY(1, "dataPoints", number_point));
DEFINE_MESSAGE(sum,
    MANY(1, "dataPoints", number_point), VALUE(2, "aggregationTemporality", NUMBER),
    VALUE(3, "isMonotonic", BOOL));
DEFINE_MESSAGE(histogram,
    MANY(1, "dataPoints", histogram_point), VALUE(2, "aggregationTemporality", NUMBER));
DEFINE_MESSAGE(metric,
    VALUE(1, "name", STRING), VALUE(2, "description", STRING), VALUE(3, "unit", STRING),
    ONE(5, "gauge", gauge), ONE(7, "sum", sum), ONE(9, "histogram", histogram));
DEFINE_MESSAGE(scope_metrics, ONE(1, "scope", scope), MANY(2, "metrics", metric));
DEFINE_MESSAGE(resource_metrics,
    ONE(1, "resource", resource), MANY(2, "scopeMetrics", scope_metrics));
DEFINE_MESSAGE(metrics_request, MANY(1, "resourceMetrics", resource_metrics));
// clang-format on

static void add_message(struct buf *out, const struct member *members, struct text message);

/* Of its first eight bytes at most. */
static uint64_t little_endian(struct text bytes)
{
    uint64_t bits = 0;

    if (bytes.len)
        memcpy(&bits, bytes.ptr, MIN(bytes.len, sizeof(bits)));
    return le64toh(bits);
}

static void add_hex(struct buf *out, struct text bytes)
{
    buf_add_char(out, '"');
    for (size_t i = 0; i < bytes.len; i++) {
        buf_add_char(out, "0123456789abcdef"[(uint8_t)bytes.ptr[i] >> 4]);
        buf_add_char(out, "0123456789abcdef"[bytes.ptr[i] & 0xf]);
    }
    buf_add_char(out, '"');
}

static void add_double(struct buf *out, uint64_t bits)
{
    double value;

    memcpy(&value, &bits, sizeof(value));
    if (isfinite(value))
        buf_printf(out, "%.17g", value);
    else
        buf_add_string(out, isnan(value) ? "\"NaN\""
                            : value > 0  ? "\"Infinity\""
                                         : "\"-Infinity\"");
}

static void add_value(struct buf *out, const struct member *member, const struct proto_field *field)
{
    switch (member->form) {
    case STRING:
        buf_add_json_string(out, field->bytes);
        break;
    case HEX:
        add_hex(out, field->bytes);
        break;
    case BOOL:
        buf_add_string(out, field->varint ? "true" : "false");
        break;
    case NUMBER:
        buf_add_uint(out, field->varint);
        break;
    case INT64:
        buf_printf(out, "\"%" PRId64 "\"", (int64_t)field->varint);
        break;
    case FIXED32:
        buf_add_uint(out, little_endian(field->bytes));
        break;
    case FIXED64:
        buf_printf(out, "\"%" PRIu64 "\"", little_endian(field->bytes));
        break;
    case DOUBLE:
        add_double(out, little_endian(field->bytes));
        break;
    case MESSAGE:
        add_message(out, member->message, field->bytes);
        break;
    }
}

static void separate(struct buf *out)
{
    if (!out->failed && !strchr("[{", out->ptr[out->len - 1]))
        buf_add_char(out, ',');
}

static void add_elements(struct buf *out, const struct member *member, struct proto_field field)
{
    if (member->form == MESSAGE) {
        separate(out);
        add_value(out, member, &field);
        return;
    }
    for (; field.bytes.len >= sizeof(uint64_t);
         field.bytes = text_skip(field.bytes, sizeof(uint64_t))) {
        separate(out);
        add_value(out, member, &field);
    }
}

/* The elements of a list need not be neighbours, so each member has a pass of its own. */
static void add_member(struct buf *out, const struct member *member, struct text message)
{
    bool begun = false;

    for (struct proto_field field; proto_next(&message, &field);) {
        if (field.number != member->number)
            continue;
        if (!begun) {
            separate(out);
            buf_add_json_string(out, text_of(member->name));
            buf_add_string(out, member->repeated ? ":[" : ":");
            begun = true;
        }
        if (!member->repeated) {
            add_value(out, member, &field);
            return;
        }
        add_elements(out, member, field);
    }
    if (begun)
        buf_add_char(out, ']');
}

static void add_message(struct buf *out, const struct member *members, struct text message)
{
    buf_add_char(out, '{');
    for (; members->name; members++)
        add_member(out, members, message);
    buf_add_char(out, '}');
}

void otlp_add_json(struct buf *out, enum otlp_signal signal, struct text request)
{
    static const struct member *const requests[] = {
        [OTLP_TRACES] = traces_request,
        [OTLP_LOGS] = logs_request,
        [OTLP_METRICS] = metrics_request,
    };

    add_message(out, requests[signal], request);
}
