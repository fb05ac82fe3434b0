/* Records, from the reporter's interface to the bytes in the log. */
#include "test/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/file.h"
#include "export/reporter.h"

#define TRACE_ID "0af7651916cd43dd8448eb211c80319c"
#define PARENT_ID "b7ad6b7169203331"
#define MORE_THAN_A_QUEUE 40000

static const struct decision allowed = { .verdict = VERDICT_ALLOW, .enforced = true };
static const struct decision denied = { .verdict = VERDICT_DENY, .rule = "policy.tool" };

static struct reporter *start(struct reporter_options options)
{
    struct reporter *reporter = NULL;

    assert_int_equal(reporter_new(&options, &reporter), 0);
    assert_int_equal(reporter_start(reporter), 0);
    return reporter;
}

static void report(struct reporter *reporter, const struct decision *decision, size_t times)
{
    while (times--)
        reporter_decision(reporter, &(struct decision_report){ .decision = decision });
}

static void read_log(int fd, struct buf *content)
{
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    assert_int_equal(file_read_fd(fd, 64 * MIB, content), 0);
}

static void log_one(const struct decision_report *decision_report, struct buf *line)
{
    AUTO(closep) int fd = memfd_create("log", MFD_CLOEXEC);
    AUTO(reporter_freep)
    struct reporter *reporter =
        start((struct reporter_options){ .log_fd = fd, .policy_hash = "p0" });

    reporter_decision(reporter, decision_report);
    assert_int_equal(reporter_stop(reporter), 0);
    read_log(fd, line);
}

static json_t *parse(struct text line)
{
    json_t *record = json_loadb(line.ptr, line.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);

    assert_non_null(record);
    return record;
}

static json_t *record_of(const struct decision *decision)
{
    AUTO(buf_free) struct buf line = { 0 };

    log_one(&(struct decision_report){ .decision = decision }, &line);
    assert_in_range(line.len, 1, PIPE_BUF);
    return parse(buf_text(&line));
}

static struct text field(const json_t *record, const char *key)
{
    return text_of(json_string_value(json_object_get(record, key)));
}

static void test_http_source_outlives_its_connection(UNUSED void **state)
{
    AUTO(closep) int fd = memfd_create("log", MFD_CLOEXEC);
    AUTO(buf_free) struct buf line = { 0 };
    AUTO(reporter_freep)
    struct reporter *reporter = start((struct reporter_options){ .log_fd = fd });
    struct peer *peer = malloc(sizeof(*peer));

    *peer = (struct peer){ .family = PEER_IP, .port = 4000, .tls = true, .address[15] = 1 };
    reporter_decision(reporter,
                      &(struct decision_report){
                          .decision = &allowed,
                          .source = { .peer = peer, .http_version = "2", .session = "ab" } });
    free(peer);
    assert_int_equal(reporter_stop(reporter), 0);
    read_log(fd, &line);
    assert_text_contains(buf_text(&line),
                         "\"caller_verified\":false,\"peer\":\"::1\",\"peer_port\":4000,"
                         "\"tls\":true,\"http_version\":\"2\",\"session\":\"ab\"");
}

struct tally {
    size_t allowed, denied, lost, last_seq;
};

static struct tally tally(struct text log)
{
    struct tally tally = { 0 };

    while (log.len) {
        const char *end = memchr(log.ptr, '\n', log.len);
        assert_non_null(end);
        json_auto_t *record = parse((struct text){ log.ptr, end - log.ptr });
        size_t seq = json_integer_value(json_object_get(record, "seq"));

        assert_true(seq > tally.last_seq);
        tally.last_seq = seq;
        tally.allowed += text_is(field(record, "verdict"), "allow");
        tally.denied += text_is(field(record, "verdict"), "deny");
        if (text_is(field(record, "kind"), "record.lost"))
            tally.lost += json_integer_value(json_object_get(record, "count"));
        log = text_skip(log, end + 1 - log.ptr);
    }
    return tally;
}

struct reader {
    int fd;
    struct buf content;
};

static void *read_to_end(void *context)
{
    struct reader *reader = context;

    file_read_fd(reader->fd, 64 * MIB, &reader->content);
    return NULL;
}

static void test_decision_has_every_field(UNUSED void **state)
{
    AUTO(buf_free) struct buf line = { 0 };
    struct decision decision = {
        .verdict = VERDICT_DENY,
        .enforced = true,
        .rule = "schema.type",
        .pointer = TEXT("/head"),
        .reason = TEXT("expected number, got string"),
        .method = TEXT("tools/call"),
        .tool = TEXT("read"),
        .id = TEXT("7.0e0"),
        .traceparent = TEXT("00-" TRACE_ID "-" PARENT_ID "-00"),
        .policy_line = 12,
        .contract_hash = TEXT("c0"),
    };
    struct decision_report full = {
        .decision = &decision,
        .source = { .server = "files",
                    .transport = "stdio",
                    .caller = "editor",
                    .exe = "/bin/node",
                    .pid = 4242 },
        .start_unix_ns = 1767323045678859000,
        .end_unix_ns = 1767323045678901999,
        .server_may_exit = true,
    };

    log_one(&full, &line);
    assert_text_contains(buf_text(&line),
                         "{\"time\":\"2026-01-02T03:04:05.678901Z\",\"verdict\":\"deny\","
                         "\"enforced\":true,\"rule\":\"schema.type\",\"pointer\":\"/head\","
                         "\"reason\":\"expected number, got string\",\"server_may_exit\":true,"
                         "\"method\":\"tools/call\",\"tool\":\"read\",\"id\":7.0e0,"
                         "\"server\":\"files\",\"pid\":4242,\"exe\":\"/bin/node\","
                         "\"transport\":\"stdio\",\"caller\":\"editor\","
                         "\"trace_id\":\"" TRACE_ID "\",\"span_id\":\"");
    assert_text_contains(buf_text(&line),
                         "\",\"hold_us\":42,\"contract_hash\":\"c0\",\"policy_line\":12,"
                         "\"policy_hash\":\"p0\",\"node\":\"node-1\",\"seq\":1,\"v\":1,\"chain\":");
}

static void test_event_has_no_verdict_and_continues_the_count(UNUSED void **state)
{
    AUTO(buf_free) struct buf line = { 0 };
    AUTO(closep) int fd = memfd_create("log", MFD_CLOEXEC);
    uint64_t last_seq = 41;
    AUTO(reporter_freep)
    struct reporter *reporter =
        start((struct reporter_options){ .log_fd = fd, .last_seq = &last_seq });

    reporter_event(reporter,
                   &(struct event_report){ "gap", "ring", "full", .count = 3, .source.pid = 9 });
    assert_int_equal(reporter_stop(reporter), 0);
    read_log(fd, &line);
    assert_text_contains(buf_text(&line),
                         "Z\",\"event\":\"gap\",\"kind\":\"ring\",\"reason\":\"full\",\"count\":3,"
                         "\"pid\":9,\"node\":\"node-1\",\"seq\":42,\"v\":1,\"chain\":");
    assert_int_equal(last_seq, 42);
}

static void test_fields_of_policy_rules(UNUSED void **state)
{
    AUTO(buf_free) struct buf line = { 0 };
    struct decision decision = {
        .verdict = VERDICT_DENY,
        .excused = true,
        .prompt = TEXT("review"),
        .preset = "strict",
        .retry_after_ms = 1500,
        .approval_id = TEXT("a1"),
        .captured = TEXT("{\"hosts\":{\"/url\":[\"example.com\"]}}"),
    };

    log_one(&(struct decision_report){ .decision = &decision, .source.workload = "/srv/a.js" },
            &line);
    assert_text_contains(buf_text(&line),
                         "\"enforced\":false,\"excused\":true,\"retry_after_ms\":1500,"
                         "\"approval_id\":\"a1\",\"prompt\":\"review\","
                         "\"captured\":{\"hosts\":{\"/url\":[\"example.com\"]}},"
                         "\"workload\":\"/srv/a.js\",");
    assert_text_contains(buf_text(&line), "\"preset\":\"strict\"");
}

static void test_captured_is_whole_or_absent(UNUSED void **state)
{
    for (int len = 2000; len <= 4000; len += 2000) {
        AUTO(buf_free) struct buf captured = { 0 };
        buf_printf(&captured, "{\"hosts\":\"%*s\"}", len, "");
        json_auto_t *record = record_of(&(struct decision){ .captured = buf_text(&captured) });

        assert_int_equal(json_object_get(record, "captured") != NULL, len == 2000);
        assert_int_equal(json_is_true(json_object_get(record, "truncated")), len == 4000);
    }
}

static void test_waiting_record_keeps_its_policy_hash(UNUSED void **state)
{
    AUTO(buf_free) struct buf log = { 0 };
    AUTO(closep) int fd = memfd_create("log", MFD_CLOEXEC);
    AUTO(reporter_freep) struct reporter *reporter = NULL;
    struct event_report pin = { "pin", "new", .tool = TEXT("read"), .contract_hash = TEXT("c0") };

    assert_int_equal(
        reporter_new(&(struct reporter_options){ .log_fd = fd, .policy_hash = "old" }, &reporter),
        0);
    reporter_event(reporter, &pin);
    reporter_set_policy_hash(reporter, "new");
    reporter_event(reporter, &(struct event_report){ .event = "reload", .kind = "ok" });
    assert_int_equal(reporter_start(reporter), 0);
    assert_int_equal(reporter_stop(reporter), 0);
    read_log(fd, &log);
    assert_text_contains(buf_text(&log),
                         "\"tool\":\"read\",\"contract_hash\":\"c0\",\"policy_hash\":\"old\"");
    assert_text_contains(buf_text(&log), "\"kind\":\"ok\",\"policy_hash\":\"new\"");
}

static void test_any_bytes_make_one_short_json_line(UNUSED void **state)
{
    char noise[3000], id[1024];

    for (size_t i = 0; i < sizeof(noise); i++)
        noise[i] = "\n\0\xff\x1b"[i % 4];
    memset(id, 'i', sizeof(id));
    id[0] = id[sizeof(id) - 1] = '"';
    struct text text = { noise, sizeof(noise) };
    json_auto_t *record = record_of(&(struct decision){
        .pointer = text, .reason = text, .method = text, .tool = text, .id = { id, sizeof(id) } });

    assert_true(json_is_true(json_object_get(record, "truncated")));
    assert_int_equal(field(record, "id").len, sizeof(id) - 2);
    assert_int_equal(field(record, "trace_id").len, 32);
}

static void test_only_a_valid_traceparent_is_continued(UNUSED void **state)
{
    static const struct {
        const char *traceparent;
        bool valid;
    } cases[] = {
        { "00-" TRACE_ID "-" PARENT_ID "-01", true },
        { "01-" TRACE_ID "-" PARENT_ID "-01-more", true },
        { "01-" TRACE_ID "-" PARENT_ID "-01more", false },
        { "00-" TRACE_ID "-" PARENT_ID "-01-more", false },
        { "ff-" TRACE_ID "-" PARENT_ID "-01", false },
        { "00-" TRACE_ID "-" PARENT_ID "-0", false },
        { "00-" TRACE_ID "-" PARENT_ID "-0g", false },
        { "00-" TRACE_ID "_" PARENT_ID "-01", false },
        { "00-" TRACE_ID "-B7AD6B7169203331-01", false },
        { "00-" TRACE_ID "-0000000000000000-01", false },
        { "00-00000000000000000000000000000000-" PARENT_ID "-01", false },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *traceparent = cases[i].traceparent;
        json_auto_t *record = record_of(&(struct decision){ .traceparent = text_of(traceparent) });

        assert_int_equal(
            text_equal(field(record, "trace_id"), (struct text){ traceparent + 3, 32 }),
            cases[i].valid);
        assert_false(text_is(field(record, "span_id"), PARENT_ID));
    }
}

static void test_each_start_draws_other_ids(UNUSED void **state)
{
    json_auto_t *first = record_of(&allowed);
    json_auto_t *second = record_of(&allowed);

    assert_false(text_equal(field(first, "trace_id"), field(second, "trace_id")));
}

static void test_shared_stream_gets_whole_lines_in_small_writes(UNUSED void **state)
{
    int ends[2];
    char packet[2 * PIPE_BUF];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    AUTO(reporter_freep)
    struct reporter *reporter = start((struct reporter_options){ .log_fd = ends[1] });
    report(reporter, &allowed, 1000);
    for (size_t seen = 0; seen < 1000;) {
        ssize_t len = read(ends[0], packet, sizeof(packet));
        assert_in_range(len, 1, PIPE_BUF);
        seen += tally((struct text){ packet, len }).allowed;
    }
    assert_int_equal(reporter_stop(reporter), 0);
    close(ends[0]);
    close(ends[1]);
}

/* Reports to a pipe that is read from the start, or only once everything has been reported. */
static struct tally flood_pipe(bool lossless, int expected_status)
{
    int ends[2];
    pthread_t thread;

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    struct reader reader = { .fd = ends[0] };
    struct reporter *reporter =
        start((struct reporter_options){ .log_fd = ends[1], .lossless = lossless });
    if (lossless)
        pthread_create(&thread, NULL, read_to_end, &reader);
    report(reporter, &allowed, MORE_THAN_A_QUEUE);
    report(reporter, &denied, 100);
    if (!lossless) {
        /* The gap record comes last, so this leaves nothing to the time limit of the flush. */
        char block[PIPE_BUF];
        for (bool gap_seen = false; !gap_seen;) {
            ssize_t len = read(ends[0], block, sizeof(block));
            assert_true(len > 0);
            buf_add(&reader.content, block, len);
            size_t tail = MIN(reader.content.len, 2 * sizeof(block));
            gap_seen = strstr(reader.content.ptr + reader.content.len - tail, "record.lost");
        }
        pthread_create(&thread, NULL, read_to_end, &reader);
    }
    assert_int_equal(reporter_stop(reporter), expected_status);
    reporter_free(reporter);
    close(ends[1]);
    pthread_join(thread, NULL);
    close(ends[0]);

    struct tally result = tally(buf_text(&reader.content));
    buf_free(&reader.content);
    return result;
}

static void test_stalled_reader_costs_allowed_records_first(UNUSED void **state)
{
    struct tally result = flood_pipe(false, -ENOBUFS);

    assert_int_equal(result.denied, 100);
    assert_true(result.lost > 0);
    assert_int_equal(result.allowed + result.lost, MORE_THAN_A_QUEUE);
}

static void test_lossless_log_waits_for_its_reader(UNUSED void **state)
{
    struct tally result = flood_pipe(true, 0);

    assert_int_equal(result.allowed, MORE_THAN_A_QUEUE);
    assert_int_equal(result.last_seq, MORE_THAN_A_QUEUE + 100);
}

static void test_stop_gives_up_on_a_reader_that_never_reads(UNUSED void **state)
{
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    AUTO(reporter_freep)
    struct reporter *reporter = start((struct reporter_options){ .log_fd = ends[1] });
    report(reporter, &allowed, 2000);
    assert_int_equal(reporter_stop(reporter), -ETIMEDOUT);
    close(ends[0]);
    close(ends[1]);
}

/* What a server could still write before it hangs. */
static size_t fill(int fd)
{
    char page[PIPE_BUF];
    size_t total = 0;

    memset(page, '#', sizeof(page));
    fcntl(fd, F_SETFL, O_NONBLOCK);
    for (ssize_t len; (len = write(fd, page, sizeof(page))) > 0;)
        total += len;
    return total;
}

static void flood_stderr_that_nobody_reads(const int ends[2], const struct decision *decision)
{
    AUTO(buf_free) struct buf log = { 0 };
    AUTO(closep) int real_stderr = dup(STDERR_FILENO);
    AUTO(reporter_freep) struct reporter *reporter = NULL;

    size_t capacity = fill(ends[1]);
    assert_int_equal(file_read_fd(ends[0], capacity - 1, &log), -EFBIG);
    buf_clear(&log);
    dup2(ends[1], STDERR_FILENO);
    int r = reporter_new(&(struct reporter_options){ .log_fd = ends[1] }, &reporter);
    dup2(real_stderr, STDERR_FILENO);
    assert_int_equal(r, 0);
    assert_int_equal(reporter_start(reporter), 0);
    report(reporter, decision, 2000);
    assert_int_equal(reporter_stop(reporter), -ETIMEDOUT);

    size_t room = fill(ends[1]);
    close(ends[1]);
    assert_int_equal(file_read_fd(ends[0], 64 * MIB, &log), 0);
    close(ends[0]);
    struct tally result = tally((struct text){ log.ptr, log.len - room });
    assert_true(room >= capacity / 2);
    assert_true(result.allowed > 0);
    assert_int_equal(result.allowed + result.lost, 2000);
}

static void test_half_of_a_stderr_pipe_is_left_to_the_server(UNUSED void **state)
{
    char noise[1000];
    int ends[2];

    /* Records of just over half a page waste the most room. */
    memset(noise, 'x', sizeof(noise));
    struct text text = { noise, sizeof(noise) };
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    flood_stderr_that_nobody_reads(ends, &(struct decision){ .reason = text, .tool = text });
}

static void test_half_of_a_stderr_socket_is_left_to_the_server(UNUSED void **state)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    flood_stderr_that_nobody_reads(ends, &allowed);
}

static void test_closed_pipe_is_an_error_and_no_signal(UNUSED void **state)
{
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    close(ends[0]);
    AUTO(reporter_freep)
    struct reporter *reporter =
        start((struct reporter_options){ .log_fd = ends[1], .lossless = true });
    report(reporter, &allowed, MORE_THAN_A_QUEUE);
    assert_int_equal(reporter_stop(reporter), -EPIPE);
    close(ends[1]);
}

static void test_log_recovers_from_a_full_disk(UNUSED void **state)
{
    enum {
        ROOM = 50
    };
    AUTO(buf_free) struct buf content = { 0 };
    AUTO(closep) int fd = memfd_create("log", MFD_CLOEXEC);
    AUTO(reporter_freep)
    struct reporter *reporter = start((struct reporter_options){ .log_fd = fd, .lossless = true });
    struct rlimit usual;

    /* More than a queue can hold, so that the writer has met the limit by the time it is lifted. */
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ ROOM, usual.rlim_max });
    report(reporter, &allowed, MORE_THAN_A_QUEUE);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(reporter_stop(reporter), -EFBIG);

    read_log(fd, &content);
    assert_int_equal(content.ptr[ROOM], '\n');
    struct tally result = tally(text_skip(buf_text(&content), ROOM + 1));
    assert_true(result.lost > 0);
    assert_int_equal(result.allowed + result.lost, MORE_THAN_A_QUEUE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_decision_has_every_field),
        cmocka_unit_test(test_event_has_no_verdict_and_continues_the_count),
        cmocka_unit_test(test_fields_of_policy_rules),
        cmocka_unit_test(test_captured_is_whole_or_absent),
        cmocka_unit_test(test_waiting_record_keeps_its_policy_hash),
        cmocka_unit_test(test_any_bytes_make_one_short_json_line),
        cmocka_unit_test(test_only_a_valid_traceparent_is_continued),
        cmocka_unit_test(test_each_start_draws_other_ids),
        cmocka_unit_test(test_shared_stream_gets_whole_lines_in_small_writes),
        cmocka_unit_test(test_stalled_reader_costs_allowed_records_first),
        cmocka_unit_test(test_lossless_log_waits_for_its_reader),
        cmocka_unit_test(test_stop_gives_up_on_a_reader_that_never_reads),
        cmocka_unit_test(test_half_of_a_stderr_pipe_is_left_to_the_server),
        cmocka_unit_test(test_half_of_a_stderr_socket_is_left_to_the_server),
        cmocka_unit_test(test_http_source_outlives_its_connection),
        cmocka_unit_test(test_closed_pipe_is_an_error_and_no_signal),
        cmocka_unit_test(test_log_recovers_from_a_full_disk),
    };

    setenv("NODE_NAME", "node-1", 1);
    setenv("OTEL_SDK_DISABLED", "true", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
