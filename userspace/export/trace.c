#include "export/trace.h"

#include <errno.h>
#include <sys/random.h>

#include "base/table.h"

/* version "-" trace id "-" parent id "-" flags */
enum {
    TRACE_ID_AT = 3,
    PARENT_ID_AT = 36,
    FLAGS_AT = 53,
    TRACEPARENT_LEN = 55,
};

int trace_random_seed(struct trace_random *random)
{
    return getrandom(random->seed, sizeof(random->seed), 0) < 0 ? -errno : 0;
}

/* A keyed hash of a counter, so that ids already seen say nothing about the next. */
uint64_t trace_random_next(struct trace_random *random)
{
    random->counter++;
    return table_hash(TABLE_KEY(*random));
}

static bool is_zero(const uint8_t *id, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (id[i])
            return false;
    return true;
}

static void make_id(struct trace_random *random, uint8_t *id, size_t len)
{
    do {
        for (size_t at = 0; at < len; at += sizeof(uint64_t))
            memcpy(id + at, &(uint64_t){ trace_random_next(random) }, sizeof(uint64_t));
    } while (is_zero(id, len));
}

static int lowercase_hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static bool read_hex(const char *digits, uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        int high = lowercase_hex_value(digits[2 * i]);
        int low = lowercase_hex_value(digits[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

static bool read_id(const char *digits, uint8_t *id, size_t len)
{
    return read_hex(digits, id, len) && !is_zero(id, len);
}

static bool read_traceparent(struct text text, struct trace_context *trace)
{
    uint8_t version;

    if (text.len < TRACEPARENT_LEN || !read_hex(text.ptr, &version, 1) || version == 0xff)
        return false;
    /* A later version may add fields. */
    if (text.len > TRACEPARENT_LEN && (version == 0 || text.ptr[TRACEPARENT_LEN] != '-'))
        return false;
    return text.ptr[TRACE_ID_AT - 1] == '-' && text.ptr[PARENT_ID_AT - 1] == '-' &&
           text.ptr[FLAGS_AT - 1] == '-' &&
           read_id(text.ptr + TRACE_ID_AT, trace->trace_id, sizeof(trace->trace_id)) &&
           read_id(text.ptr + PARENT_ID_AT, trace->parent_id, sizeof(trace->parent_id)) &&
           read_hex(text.ptr + FLAGS_AT, &trace->flags, 1);
}

struct trace_context trace_start_span(struct trace_random *random, struct text traceparent)
{
    struct trace_context trace = { 0 };

    if (!read_traceparent(traceparent, &trace)) {
        trace = (struct trace_context){ .flags = TRACE_FLAG_RANDOM };
        make_id(random, trace.trace_id, sizeof(trace.trace_id));
    }
    make_id(random, trace.span_id, sizeof(trace.span_id));
    /* A caller must not be able to hide a refusal by asking not to be sampled. */
    trace.flags = (trace.flags & TRACE_FLAG_RANDOM) | TRACE_FLAG_SAMPLED;
    return trace;
}

struct trace_context trace_of_decision(struct trace_random *random, const struct decision *decision)
{
    struct trace_random of_call = { .seed = { random->seed[0], decision->call_serial } };

    if (!decision->call_serial)
        return trace_start_span(random, decision->traceparent);
    struct trace_context trace = trace_start_span(&of_call, decision->traceparent);
    if (decision->output.from_server) {
        memcpy(trace.parent_id, trace.span_id, sizeof(trace.parent_id));
        make_id(random, trace.span_id, sizeof(trace.span_id));
    }
    return trace;
}

enum otlp_parent trace_parent_of(struct text traceparent)
{
    struct trace_context parent;

    if (!read_traceparent(traceparent, &parent))
        return OTLP_NO_PARENT;
    return parent.flags & TRACE_FLAG_SAMPLED ? OTLP_PARENT_SAMPLED : OTLP_PARENT_UNSAMPLED;
}

bool trace_has_parent(const struct trace_context *trace)
{
    return !is_zero(trace->parent_id, sizeof(trace->parent_id));
}

bool trace_state_is_usable(struct text tracestate)
{
    if (tracestate.len > TRACE_STATE_MAX)
        return false;
    for (size_t i = 0; i < tracestate.len; i++)
        if (tracestate.ptr[i] < ' ' || tracestate.ptr[i] > '~')
            return false;
    return true;
}
