/* The counters, and the listener that serves them. */
#include "test/unit/unit.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/file.h"
#include "export/reporter.h"

static struct metrics *new_metrics(void)
{
    void *memory =
        mmap(NULL, metrics_size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    assert_true(memory != MAP_FAILED);
    return memory;
}

static void assert_exposes(const struct metrics *metrics, const char *line)
{
    AUTO(buf_free) struct buf text = { 0 };

    metrics_add_text(metrics, &text);
    assert_text_contains(buf_text(&text), line);
}

static void count(struct metrics *metrics, enum verdict verdict, bool enforced, const char *rule)
{
    struct decision decision = { .verdict = verdict, .enforced = enforced, .rule = rule };

    metrics_count_decision(metrics, &(struct decision_report){ .decision = &decision });
}

static void test_decisions_and_gaps_are_counted(UNUSED void **state)
{
    struct metrics *metrics = new_metrics();

    count(metrics, VERDICT_ALLOW, true, NULL);
    count(metrics, VERDICT_DENY, true, "schema.type");
    count(metrics, VERDICT_DENY, true, "schema.type");
    count(metrics, VERDICT_DENY, false, "schema.type");
    metrics_count_event(metrics, &(struct event_report){ "gap", "read.lost", .count = 7 });
    metrics_count_event(metrics, &(struct event_report){ .event = "gap", .kind = "read.lost" });
    assert_exposes(metrics, "_total{verdict=\"allow\",enforced=\"true\",rule=\"\"} 1\n");
    assert_exposes(metrics, "{verdict=\"deny\",enforced=\"true\",rule=\"schema.type\"} 2\n");
    assert_exposes(metrics, "{verdict=\"deny\",enforced=\"false\",rule=\"schema.type\"} 1\n");
    assert_exposes(metrics, "\ncallgate_gaps_total{kind=\"read.lost\"} 8\n");
}

static void test_labels_are_bounded_and_plain(UNUSED void **state)
{
    struct metrics *metrics = new_metrics();
    char rule[32];

    for (int i = 0; i < 1000; i++) {
        snprintf(rule, sizeof(rule), "a\"\n%d", i);
        count(metrics, VERDICT_KILL, true, rule);
    }
    assert_exposes(metrics, "rule=\"a\\\"_255\"} 1\n");
    assert_exposes(metrics, "rule=\"other\"} 744\n");
    memset(metrics, '"', metrics_size());
    assert_exposes(metrics, "callgate_policy_info{hash=\"\\\"\\\"");
}

static void test_reloads(UNUSED void **state)
{
    struct metrics *metrics = new_metrics();

    metrics_set_policy(metrics, "p0");
    assert_exposes(metrics, "\ncallgate_policy_last_reload_successful 1\n");
    metrics_count_event(metrics, &(struct event_report){ .event = "reload", .kind = "failed" });
    assert_exposes(metrics, "\ncallgate_policy_last_reload_successful 0\n");
    assert_exposes(metrics,
                   "{result=\"ok\"} 0\ncallgate_policy_reloads_total{result=\"failed\"} 1\n");
    metrics_count_event(metrics, &(struct event_report){ .event = "reload", .kind = "ok" });
    metrics_set_policy(metrics, "p1");
    assert_exposes(metrics, "\ncallgate_policy_last_reload_successful 1\n");
    assert_exposes(metrics, "gauge\ncallgate_policy_info{hash=\"p1\"} 1\n#");
}

static void test_records_that_cannot_be_written_are_counted(UNUSED void **state)
{
    struct reporter_options options = { .metrics = new_metrics() };
    AUTO(reporter_freep) struct reporter *reporter = NULL;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    options.log_fd = ends[1];
    assert_int_equal(reporter_new(&options, &reporter), 0);
    assert_int_equal(reporter_start(reporter), 0);
    reporter_event(reporter, &(struct event_report){ .event = "server" });
    assert_int_equal(reporter_stop(reporter), -EPIPE);
    close(ends[1]);
    /* The record, and the one that would have told of it. */
    assert_exposes(options.metrics, "{kind=\"record.lost\"} 2\n");
}

static int connect_to(int listen_fd)
{
    struct sockaddr_storage address = { 0 };
    socklen_t len = sizeof(address);

    assert_int_equal(getsockname(listen_fd, (struct sockaddr *)&address, &len), 0);
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, len), 0);
    return fd;
}

static void assert_answers(int listen_fd, const char *request, const char *part)
{
    AUTO(closep) int fd = connect_to(listen_fd);
    AUTO(buf_free) struct buf response = { 0 };

    assert_int_equal(file_write_all(fd, text_of(request)), 0);
    assert_int_equal(file_read_fd(fd, MIB, &response), 0);
    buf_add_char(&response, '$');
    assert_text_contains(buf_text(&response), part);
}

static int serve(struct metrics *metrics, const char *address)
{
    int fd = metrics_listen(address);

    if (fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL)
        skip();
    assert_true(fd >= 0);
    assert_int_equal(metrics_serve(metrics, fd, NULL, -1), 0);
    return fd;
}

static void test_paths(UNUSED void **state)
{
    AUTO(buf_free) struct buf huge = { 0 };
    struct metrics *metrics = new_metrics();
    int fd = serve(metrics, "localhost:0");

    assert_answers(fd, "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n", "HTTP/1.1 200 ");
    assert_answers(fd, "GET /readyz HTTP/1.1\r\n\r\n", "HTTP/1.1 503 ");
    metrics_set_ready(metrics, true);
    assert_answers(fd, "GET /readyz?verbose HTTP/1.0\n\n", "HTTP/1.1 200 ");
    assert_answers(fd, "GET /metrics HTTP/1.1\r\n\r\n", "\ncallgate_build_info{version=");
    assert_answers(fd, "HEAD /metrics HTTP/1.1\r\n\r\n", "\r\n\r\n$");
    assert_answers(fd, "GET /metricss HTTP/1.1\r\n\r\n", "HTTP/1.1 404 ");
    assert_answers(fd, "POST /metrics HTTP/1.1\r\n\r\nbody", "HTTP/1.1 405 ");
    assert_answers(fd, "\r\n\r\n", "HTTP/1.1 400 ");
    buf_printf(&huge, "GET /metrics HTTP/1.1\r\nCookie: %100000s", "");
    assert_answers(fd, buf_string(&huge), "HTTP/1.1 431 ");
}

static void test_ipv6(UNUSED void **state)
{
    assert_answers(serve(new_metrics(), "[::1]:0"), "GET /healthz HTTP/1.1\r\n\r\n", " 200 ");
}

static void test_idle_clients_keep_nobody_out(UNUSED void **state)
{
    int fd = serve(new_metrics(), "127.0.0.1:0"), idle[100];

    for (size_t i = 0; i < ARRAY_SIZE(idle); i++) {
        idle[i] = connect_to(fd);
        assert_int_equal(file_write_all(idle[i], TEXT("GET /met")), 0);
    }
    assert_answers(fd, "GET /healthz HTTP/1.1\r\n\r\n", " 200 ");

    /* The latest still has its place, and may take its time. */
    AUTO(buf_free) struct buf response = { 0 };
    assert_int_equal(file_write_all(idle[99], TEXT("rics HTTP/1.1\r\n\r\n")), 0);
    assert_int_equal(file_read_fd(idle[99], MIB, &response), 0);
    assert_text_contains(buf_text(&response), "callgate_build_info");
    for (size_t i = 0; i < ARRAY_SIZE(idle); i++)
        close(idle[i]);
}

static void test_bad_addresses(UNUSED void **state)
{
    static const char *const addresses[] = {
        "",       "9464",  "127.0.0.1",      "127.0.0.1:",        "127.0.0.1:65536", "127.0.0.1:-1",
        "::1:80", "[]:80", "[127.0.0.1]:80", "example.invalid:80"
    };

    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        assert_int_equal(metrics_listen(addresses[i]), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_decisions_and_gaps_are_counted),
        cmocka_unit_test(test_labels_are_bounded_and_plain),
        cmocka_unit_test(test_reloads),
        cmocka_unit_test(test_records_that_cannot_be_written_are_counted),
        cmocka_unit_test(test_paths),
        cmocka_unit_test(test_ipv6),
        cmocka_unit_test(test_idle_clients_keep_nobody_out),
        cmocka_unit_test(test_bad_addresses),
    };

    setenv("OTEL_SDK_DISABLED", "true", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
