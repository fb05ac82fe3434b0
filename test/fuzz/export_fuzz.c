/* Requests to --listen, trace context, and the OTEL_* variables. Input: which of those, then its
 * text. */
#include <ctype.h>

#include "export/metrics_routes.h"
#include "export/trace.h"
#include "otlp/config.h"
#include "test/fuzz/fuzz.h"

#define TOKEN "sesame"

static bool contains(struct text text, struct text part)
{
    return text.len && memmem(text.ptr, text.len, part.ptr, part.len);
}

/* The parts: a request's head, and a file of tokens. */
static void check_listener(struct text input)
{
    static struct metrics *metrics;
    AUTO(buf_free) struct buf response = { 0 };
    ISOLATED(head, take_part(&input));
    struct access_tokens tokens;

    assert_true(!access_read_tokens(input, &tokens) == (tokens.count > 0));
    assert_false(access_admits(&tokens, TEXT("")));

    metrics = metrics ?: calloc(1, metrics_size());
    struct site site = { .metrics = metrics };
    assert_null(access_read_tokens(TEXT(TOKEN), &site.access.tokens));
    if (site_respond(&site, head, false, &response) != RESPONSE_WHOLE)
        assert_true(text_starts_with(head, TEXT("GET")) && contains(head, TEXT(TOKEN)));
    assert_true(text_starts_with(buf_text(&response), TEXT("HTTP/1.1 ")));
    assert_true(contains(buf_text(&response), TEXT("\r\n\r\n")));
}

static void check_trace(struct text header)
{
    AUTO(buf_free) struct buf ids = { 0 };
    struct trace_context trace = trace_start_span(&(struct trace_random){ 0 }, header);

    if (trace_state_is_usable(header))
        assert_printable(header);
    assert_true(trace.flags & TRACE_FLAG_SAMPLED);
    assert_true(trace_has_parent(&trace) == (trace_parent_of(header) != OTLP_NO_PARENT));
    if (!trace_has_parent(&trace))
        return;
    for (size_t i = 0; i < sizeof(trace.trace_id); i++)
        buf_printf(&ids, "%02x", trace.trace_id[i]);
    buf_add_char(&ids, '-');
    for (size_t i = 0; i < sizeof(trace.parent_id); i++)
        buf_printf(&ids, "%02x", trace.parent_id[i]);
    assert_true(text_starts_with(text_skip(header, strlen("00-")), buf_text(&ids)));
}

/* Nothing may break out of its line of the request. */
static void check_target(const struct otlp_target *target)
{
    assert_true(strncasecmp(target->url, "http", 4) == 0 && !strpbrk(target->url, " \r\n"));
    TABLE_EACH(header, &target->headers) {
        assert_null(strpbrk(header->value, "\r\n"));
        for (size_t i = 0; i < header->key_len; i++)
            assert_true(isgraph((uint8_t)header->key[i]) && header->key[i] != ':');
    }
}

/* Each part is the value of one variable. None of these names a file. */
static void check_variables(struct text input)
{
    static const char *const names[] = {
        "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_HEADERS",
        "OTEL_RESOURCE_ATTRIBUTES",    "OTEL_TRACES_SAMPLER",         "OTEL_TRACES_SAMPLER_ARG",
        "OTEL_LOGS_EXPORTER",          "OTEL_BSP_MAX_QUEUE_SIZE",
    };
    AUTO(otlp_config_free) struct otlp_config config = { 0 };
    struct buf settings[ARRAY_SIZE(names)] = { 0 };
    char *variables[ARRAY_SIZE(names) + 1] = { 0 }, **real = environ;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        buf_printf(&settings[i], "%s=", names[i]);
        buf_add_text(&settings[i], take_part(&input));
        variables[i] = settings[i].ptr;
    }
    environ = variables;
    int r = otlp_config_load(&config);
    environ = real;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        buf_free(&settings[i]);
    for (size_t signal = 0; r == 0 && signal < OTLP_SIGNAL_COUNT; signal++)
        if (config.targets[signal].url)
            check_target(&config.targets[signal]);
    assert_true(config.sampler.threshold <= UINT64_C(1) << 56);
}

void fuzz_export(struct text input)
{
    static void (*const checks[])(struct text) = { check_listener, check_trace, check_variables };
    unsigned check = take_choice(&input, ARRAY_SIZE(checks));

    checks[check](input);
}
