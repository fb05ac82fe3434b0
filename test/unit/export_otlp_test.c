/* The parts of span export that need no collector; test/e2e/test_export.py has one. */
#include "test/unit/unit.h"

#include <netinet/in.h>
#include <sys/mman.h>

#include "base/file.h"
#include "export/reporter.h"
#include "otlp/config.h"
#include "otlp/grpc.h"
#include "otlp/to_json.h"

#define OTLP "OTEL_EXPORTER_OTLP_"
#define ENDPOINT OTLP "ENDPOINT=http://127.0.0.1:1"

#define SET_ENVIRONMENT(...) set_environment((const char *[]){ __VA_ARGS__, NULL })

static void set_environment(const char *const *assignments)
{
    clearenv();
    for (; *assignments; assignments++)
        putenv((char *)*assignments);
}

static void test_scalars_have_their_wire_form(UNUSED void **state)
{
    AUTO(buf_free) struct buf out = { 0 };

    proto_add_varint(&out, 1, 300);
    proto_add_fixed32(&out, 16, 0x01020304);
    proto_add_fixed64(&out, 7, 0x0102030405060708);
    assert_text(buf_text(&out), "\x08\xac\x02"
                                "\x85\x01\x04\x03\x02\x01"
                                "\x39\x08\x07\x06\x05\x04\x03\x02\x01");
}

static void test_nested_lengths_of_every_width(UNUSED void **state)
{
    static const size_t lengths[] = { 0, 125, 126, 127, 128, 16380, 16383, 16384, 20000 };
    static char letters[20000];

    for (size_t i = 0; i < sizeof(letters); i++)
        letters[i] = (char)('a' + i % 26);
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        AUTO(buf_free) struct buf out = { 0 };
        struct text text = { letters, lengths[i] };

        size_t mark = proto_open(&out, 2);
        proto_add_string(&out, 1, text);
        proto_close(&out, mark);
        proto_add_varint(&out, 3, UINT64_MAX);
        assert_true(text_equal(proto_find_bytes(proto_find_bytes(buf_text(&out), 2), 1), text));
        assert_int_equal(proto_find_varint(buf_text(&out), 3), UINT64_MAX);
    }
}

static void test_strings_are_made_valid(UNUSED void **state)
{
    AUTO(buf_free) struct buf out = { 0 };

    proto_add_string(&out, 1, TEXT("é\xff-\xc3"));
    assert_text(proto_find_bytes(buf_text(&out), 1), "é\xef\xbf\xbd-\xef\xbf\xbd");
}

static void test_reader_stays_inside_a_broken_message(UNUSED void **state)
{
    struct text whole = TEXT("\x0d....\x09........\x08\xff\x01\x12\x03xyz");

    for (size_t len = 1; len <= whole.len; len++) {
        AUTO(freep) char *exact = malloc(len);
        memcpy(exact, whole.ptr, len);
        assert_text(proto_find_bytes((struct text){ exact, len }, 2),
                    len == whole.len ? "xyz" : "");
    }
    assert_text(proto_find_bytes(TEXT("\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01x"), 2), "");
    assert_text(proto_find_bytes(TEXT("\x0b\x12\x01x"), 2), "");
}

static void test_nothing_is_checked_while_export_is_off(UNUSED void **state)
{
    AUTO(otlp_config_free) struct otlp_config config = { 0 };

    SET_ENVIRONMENT(OTLP "ENDPOINT=", OTLP "PROTOCOL=grpc", "OTEL_TRACES_EXPORTER=zipkin");
    assert_int_equal(otlp_config_load(&config), 0);
    assert_false(otlp_config_is_on(&config));
}

static void test_only_the_general_endpoint_gets_a_path(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { OTLP "ENDPOINT=http://h:4318", "http://h:4318/v1/traces" },
        { OTLP "ENDPOINT=https://h/a/", "https://h/a/v1/traces" },
        { OTLP "ENDPOINT=HTTP://[::1]/a%20b?q=1", "http://[::1]/a%20b/v1/traces?q=1" },
        { OTLP "TRACES_ENDPOINT=http://h", "http://h/" },
        { OTLP "TRACES_ENDPOINT=http://h/spans", "http://h/spans" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(otlp_config_free) struct otlp_config config = { 0 };

        SET_ENVIRONMENT(ENDPOINT, cases[i][0]);
        assert_int_equal(otlp_config_load(&config), 0);
        assert_string_equal(config.targets[OTLP_TRACES].url, cases[i][1]);
    }
}

static void test_variables_for_traces_win(UNUSED void **state)
{
    AUTO(otlp_config_free) struct otlp_config config = { 0 };

    SET_ENVIRONMENT(ENDPOINT, "OTEL_TRACES_EXPORTER=console, otlp", OTLP "PROTOCOL=grpc",
                    OTLP "TRACES_PROTOCOL=http/protobuf", OTLP "TIMEOUT=1", OTLP "TRACES_TIMEOUT=0",
                    OTLP "COMPRESSION=gzip", OTLP "TRACES_COMPRESSION=", OTLP "HEADERS=a=1",
                    OTLP "TRACES_HEADERS= B = x%20y= ,");
    assert_int_equal(otlp_config_load(&config), 0);
    assert_int_equal(config.targets[OTLP_TRACES].request_timeout_ms, 0);
    assert_true(config.targets[OTLP_TRACES].gzip);
    assert_int_equal(config.targets[OTLP_TRACES].headers.count, 1);
    assert_string_equal(table_get(&config.targets[OTLP_TRACES].headers, TEXT("b")), "x y=");
    assert_string_equal(table_get(&config.resource, TEXT("service.name")), "callgate");
}

static void test_malformed_values_are_errors(UNUSED void **state)
{
    static const char *const assignments[] = {
        OTLP "ENDPOINT=collector:4318",
        OTLP "ENDPOINT=file:///dev/null",
        OTLP "ENDPOINT=http://h:port",
        OTLP "ENDPOINT=http://h/a\r\nb",
        OTLP "PROTOCOL=json",
        OTLP "COMPRESSION=zstd",
        OTLP "TIMEOUT=10s",
        OTLP "TIMEOUT=-1",
        OTLP "TIMEOUT=99999999999999999999999",
        OTLP "HEADERS=a",
        OTLP "HEADERS==1",
        OTLP "HEADERS=a b=1",
        OTLP "HEADERS=a%3a=1",
        OTLP "HEADERS=a=1\nb: 2",
        OTLP "HEADERS=a=1%0d",
        OTLP "HEADERS=a=1%00",
        OTLP "HEADERS=a=1%2",
        OTLP "HEADERS=Content-Length=1",
        OTLP "CERTIFICATE=/dev/null",
        OTLP "CERTIFICATE=/dev/null/absent",
        OTLP "CLIENT_KEY=/dev/null",
        "OTEL_TRACES_EXPORTER=zipkin",
        "OTEL_RESOURCE_ATTRIBUTES=a=1,b",
        "OTEL_BSP_MAX_QUEUE_SIZE=0",
        "CALLGATE_SPOOL_MIB=1G",
    };

    for (size_t i = 0; i < ARRAY_SIZE(assignments); i++) {
        AUTO(otlp_config_free) struct otlp_config config = { 0 };

        SET_ENVIRONMENT(ENDPOINT, assignments[i]);
        if (otlp_config_load(&config) >= 0)
            fail_msg("accepted %s", assignments[i]);
    }
}

static void test_each_signal_has_its_own_variables(UNUSED void **state)
{
    AUTO(otlp_config_free) struct otlp_config config = { 0 };
    const struct otlp_target *logs = &config.targets[OTLP_LOGS];
    const struct otlp_target *metrics = &config.targets[OTLP_METRICS];

    SET_ENVIRONMENT(ENDPOINT, "OTEL_TRACES_EXPORTER=none", OTLP "LOGS_PROTOCOL=http/json",
                    OTLP "METRICS_ENDPOINT=https://m/in", OTLP "HEADERS=a=1",
                    OTLP "LOGS_HEADERS=a=2", "OTEL_BLRP_MAX_QUEUE_SIZE=7",
                    "OTEL_METRIC_EXPORT_INTERVAL=500");
    assert_int_equal(otlp_config_load(&config), 0);
    assert_null(config.targets[OTLP_TRACES].url);
    assert_string_equal(logs->url, "http://127.0.0.1:1/v1/logs");
    assert_string_equal(metrics->url, "https://m/in");
    assert_true(logs->protocol == OTLP_HTTP_JSON && metrics->protocol == OTLP_HTTP_PROTOBUF);
    assert_string_equal(table_get(&logs->headers, TEXT("a")), "2");
    assert_string_equal(table_get(&metrics->headers, TEXT("a")), "1");
    assert_true(logs->queue_items == 7 && logs->delay_ms == 1000 && metrics->delay_ms == 500);
}

static void test_what_is_meant_for_the_server_does_not_stop_traces(UNUSED void **state)
{
    AUTO(otlp_config_free) struct otlp_config config = { 0 };

    SET_ENVIRONMENT(ENDPOINT, "OTEL_METRICS_EXPORTER=prometheus", OTLP "LOGS_COMPRESSION=zstd",
                    "OTEL_TRACES_SAMPLER=parentbased_jaeger_remote");
    assert_int_equal(otlp_config_load(&config), 0);
    assert_non_null(config.targets[OTLP_TRACES].url);
    assert_true(!config.targets[OTLP_LOGS].url && !config.targets[OTLP_METRICS].url);
    assert_true(!config.sampler.follows_parent && config.sampler.threshold == 0);
}

static void test_grpc_endpoints(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { OTLP "ENDPOINT=h:4317", OTLP "INSECURE=no", "https://h:4317" },
        { OTLP "ENDPOINT=[::1]:4317", OTLP "TRACES_INSECURE=True", "http://[::1]:4317" },
        { OTLP "TRACES_ENDPOINT=https://h/v1/traces?q", OTLP "INSECURE=true", "https://h" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(otlp_config_free) struct otlp_config config = { 0 };
        char url[128];

        SET_ENVIRONMENT(OTLP "PROTOCOL=grpc", cases[i][0], cases[i][1]);
        assert_int_equal(otlp_config_load(&config), 0);
        snprintf(url, sizeof(url), "%s/opentelemetry.proto.collector.trace.v1.TraceService/Export",
                 cases[i][2]);
        assert_string_equal(config.targets[OTLP_TRACES].url, url);
    }
}

static void test_odd_grpc_trailers(UNUSED void **state)
{
    static const char *const lines[] = {
        "grpc-status: 17",
        "Grpc-Status:-1\r\n",
        "grpc-status: 0x",
        "grpc-status: 99999999999999",
    };

    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        struct grpc_status status = { 0 };

        grpc_note_header(&status, TEXT("grpc-status: "));
        grpc_note_header(&status, TEXT("grpc-status-details-bin: ="));
        grpc_note_header(&status, TEXT("grpc-status-details-bin: A"));
        grpc_note_header(&status, TEXT("grpc-status-details-bin: \xff!?*"));
        assert_false(status.known || status.has_retry_info);
        grpc_note_header(&status, TEXT("grpc-message: a%20b%"));
        grpc_note_header(&status, text_of(lines[i]));
        assert_string_equal(grpc_reply(&status, TEXT("")).message,
                            "the collector answered UNKNOWN: a b%");
    }
}

static void test_grpc_response_may_be_compressed_or_cut(UNUSED void **state)
{
    const struct grpc_status ok = { .known = true };
    AUTO(buf_free) struct buf body = { 0 };

    assert_true(grpc_add_frame(&body, TEXT("\x0a\x02\x08\x03"), true));
    for (size_t len = 0; len <= body.len; len++) {
        struct otlp_reply reply = grpc_reply(&ok, (struct text){ body.ptr, len });
        assert_int_equal(reply.outcome, OTLP_DELIVERED);
        assert_int_equal(reply.rejected, len == body.len ? 3 : 0);
    }
}

static void test_json_of_a_request(UNUSED void **state)
{
    AUTO(buf_free) struct buf items = { 0 }, request = { 0 }, json = { 0 };
    struct otlp_request builder = { .out = &request };

    size_t span = proto_open(&items, OTLP_ITEM);
    otlp_add_scalar_attribute(&items, 9, TEXT("a"), ANY_VALUE_INT, (uint64_t)-1);
    proto_add_bytes(&items, 2, "\x00\xff", 2);
    proto_add_fixed64(&items, 7, UINT64_MAX);
    otlp_add_string_attribute(&items, 9, TEXT("b"), TEXT("\"["));
    proto_close(&items, span);
    otlp_request_add(&builder, (struct otlp_origin){ 0 }, buf_text(&items));
    otlp_request_finish(&builder);
    otlp_add_json(&json, OTLP_TRACES, buf_text(&request));
    assert_text(buf_text(&json),
                "{\"resourceSpans\":[{\"resource\":{},\"scopeSpans\":[{\"scope\":{},\"spans\":[{"
                "\"spanId\":\"00ff\",\"startTimeUnixNano\":\"18446744073709551615\","
                "\"attributes\":[{\"key\":\"a\",\"value\":{\"intValue\":\"-1\"}},"
                "{\"key\":\"b\",\"value\":{\"stringValue\":\"\\\"[\"}}]}]}]}]}");
}

/* Returns a socket that takes connections and never reads from them. */
static int point_export_at_a_mute_listener(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t len = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char url[64];

    assert_int_equal(bind(listener, (struct sockaddr *)&address, len), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &len), 0);
    snprintf(url, sizeof(url), "http://127.0.0.1:%u", ntohs(address.sin_port));
    clearenv();
    setenv(OTLP "TRACES_ENDPOINT", url, 1);
    return listener;
}

static void test_queue_holds_a_burst_and_exit_accounts_for_it(UNUSED void **state)
{
    enum {
        BURST = 20000
    };
    const struct decision decision = {
        .method = TEXT("tools/call"),
        .tool = TEXT("read_multiple_files"),
        .id = TEXT("\"3f2b8c1e-5d4a-4b6f-9e7d-0a1b2c3d4e5f\""),
        .protocol_version = TEXT("2025-11-25"),
        .contract_hash = TEXT("sha256:0123456789abcdef0123456789abcdef"
                              "0123456789abcdef0123456789abcdef"),
    };
    struct decision_report report = {
        .decision = &decision,
        .source = { .server = "filesystem",
                    .transport = "stdio",
                    .caller = "some-editor",
                    .exe = "/usr/local/bin/node",
                    .pid = 4242 },
    };
    AUTO(closep) int listener = point_export_at_a_mute_listener();
    AUTO(closep) int log_fd = memfd_create("log", MFD_CLOEXEC);
    AUTO(reporter_freep) struct reporter *reporter = NULL;
    AUTO(buf_free) struct buf log = { 0 };
    size_t dropped = 0;

    assert_int_equal(reporter_new(&(struct reporter_options){ .log_fd = log_fd }, &reporter), 0);
    assert_int_equal(reporter_start(reporter), 0);
    for (size_t i = 0; i < BURST; i++)
        reporter_decision(reporter, &report);
    assert_int_equal(reporter_stop(reporter), 0);

    lseek(log_fd, 0, SEEK_SET);
    assert_int_equal(file_read_fd(log_fd, 64 * MIB, &log), 0);
    for (const char *at = buf_string(&log); (at = strstr(at, "\"count\":")); at++)
        dropped += strtoul(strchr(at, ':') + 1, NULL, 10);
    assert_null(strstr(buf_string(&log), "queue was full"));
    assert_int_equal(dropped, BURST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scalars_have_their_wire_form),
        cmocka_unit_test(test_nested_lengths_of_every_width),
        cmocka_unit_test(test_strings_are_made_valid),
        cmocka_unit_test(test_reader_stays_inside_a_broken_message),
        cmocka_unit_test(test_nothing_is_checked_while_export_is_off),
        cmocka_unit_test(test_only_the_general_endpoint_gets_a_path),
        cmocka_unit_test(test_variables_for_traces_win),
        cmocka_unit_test(test_malformed_values_are_errors),
        cmocka_unit_test(test_each_signal_has_its_own_variables),
        cmocka_unit_test(test_what_is_meant_for_the_server_does_not_stop_traces),
        cmocka_unit_test(test_grpc_endpoints),
        cmocka_unit_test(test_odd_grpc_trailers),
        cmocka_unit_test(test_grpc_response_may_be_compressed_or_cut),
        cmocka_unit_test(test_json_of_a_request),
        cmocka_unit_test(test_queue_holds_a_burst_and_exit_accounts_for_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
