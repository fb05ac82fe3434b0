/* The bounds on labels, and what is worked out from the counts. */
#include "test/unit/unit.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/file.h"
#include "export/gap_stages.h"
#include "export/metrics_memory.h"
#include "export/metrics_walk.h"

struct tally {
    const char *family, *label, *value; /* `label` may be NULL */
    size_t series;
    double sum;
};

static void pass_family(UNUSED void *context, UNUSED const struct metric_family *family)
{
}

static void tally_point(void *context, const struct metric_family *family,
                        const struct metric_point *point)
{
    struct tally *tally = context;
    bool is_wanted = !tally->label;

    for (size_t i = 0; !is_wanted && i < point->label_count; i++)
        is_wanted = strcmp(point->labels[i].name, tally->label) == 0 &&
                    text_is(point->labels[i].value, tally->value);
    if (is_wanted && strcmp(family->name, tally->family) == 0) {
        tally->series++;
        tally->sum += point->value;
    }
}

static struct tally tally_of(const struct metrics *metrics, const char *family, const char *label,
                             const char *value)
{
    struct tally tally = { .family = family, .label = label, .value = value };

    metrics_walk(metrics, &(struct metrics_visitor){ &tally, pass_family, tally_point });
    return tally;
}

static uint64_t sum_of(const struct metrics *metrics, const char *family, const char *label,
                       const char *value)
{
    return (uint64_t)tally_of(metrics, family, label, value).sum;
}

static void count_call(struct metrics *metrics, const char *namespace, const char *tool,
                       bool is_listed)
{
    struct placement placement = { 0 };
    struct decision decision = { .tool = text_of(tool),
                                 .contract_hash = text_of(is_listed ? "sha256:0" : NULL) };

    snprintf(placement.namespace, sizeof(placement.namespace), "%s", namespace);
    metrics_count_decision(
        metrics, &(struct decision_report){ .decision = &decision,
                                            .source = { .server = "s", .placement = &placement } });
}

static void test_calls_reach_their_documented_bound_and_all_count(UNUSED void **state)
{
    AUTO(freep) struct metrics *metrics = calloc(1, metrics_size());
    char namespace[16], tool[16];
    uint64_t calls = 0;

    for (int number = 0; number < 120; number++) {
        for (int place = 0; place < 200; place++, calls += 3) {
            snprintf(namespace, sizeof(namespace), "n%d", place);
            snprintf(tool, sizeof(tool), "t%d", number);
            count_call(metrics, namespace, tool, true);
            count_call(metrics, namespace, tool + 1, false);
            count_call(metrics, namespace, NULL, false);
        }
    }
    struct tally all = tally_of(metrics, "callgate_calls_total", NULL, NULL);
    assert_int_equal(all.series, 3948);
    assert_int_equal(all.sum, calls);
    assert_int_equal(sum_of(metrics, "callgate_calls_total", "tool", "(unlisted)"), calls / 3);
    assert_int_equal(sum_of(metrics, "callgate_calls_total", "server", "(other)"), 72 * 120 * 3);
}

static void test_one_server_cannot_crowd_out_another(UNUSED void **state)
{
    AUTO(freep) struct metrics *metrics = calloc(1, metrics_size());
    char tool[16];

    for (int number = 0; number < 5000; number++) {
        snprintf(tool, sizeof(tool), "t%d", number);
        count_call(metrics, "hostile", tool, true);
    }
    count_call(metrics, "honest", "search", true);
    assert_int_equal(sum_of(metrics, "callgate_calls_total", "tool", "search"), 1);
    assert_int_equal(sum_of(metrics, "callgate_calls_total", "tool", "(other)"), 4900);
}

static void test_labels_are_clean_utf8(UNUSED void **state)
{
    struct series_key key = { 0 };

    series_key_add(&key, TEXT("a\0\n\x7f\xc2\x9b\xff\xc3\xa9\xed\xa0\x80\xc3"));
    struct text rest = series_key_text(&key);
    assert_text(series_next_label(&rest), "a_____\xc3\xa9____");
    assert_int_equal(rest.len, 0);
}

static void take_census(struct metrics *metrics, unsigned count)
{
    static const char *const gaps[] = { "uncovered.tls", "list.missed" };
    struct placement placement = { 0 };
    const struct report_source source = { .server = "s",
                                          .transport = "stdio",
                                          .placement = &placement };

    metrics_begin_census(metrics);
    for (unsigned i = 0; i < count; i++) {
        snprintf(placement.namespace, sizeof(placement.namespace), "n%u", i);
        metrics_count_server(metrics, &(struct metrics_server){ .source = &source,
                                                                .enforces = i & 1,
                                                                .named = i & 2,
                                                                .has_contracts = i & 4,
                                                                .drifted_tools = (i & 8) / 8,
                                                                .uncovered = gaps,
                                                                .uncovered_count = (i & 16) / 8,
                                                                .grade = "ABCDF"[i / 32 % 6],
                                                                .tools = 3 });
    }
    metrics_end_census(metrics);
}

static void test_the_census_is_bounded_and_forgets(UNUSED void **state)
{
    AUTO(freep) struct metrics *metrics = calloc(1, metrics_size());

    take_census(metrics, 8192);
    assert_int_equal(tally_of(metrics, "callgate_servers", NULL, NULL).series, 512 + 32 * 6);
    assert_int_equal(sum_of(metrics, "callgate_servers", NULL, NULL), 8192);
    assert_int_equal(sum_of(metrics, "callgate_tools", NULL, NULL), 3 * 8192);
    assert_int_equal(sum_of(metrics, "callgate_drifted_tools", NULL, NULL), 4096);
    assert_int_equal(tally_of(metrics, "callgate_uncovered_servers", NULL, NULL).series, 512 + 2);
    assert_int_equal(sum_of(metrics, "callgate_uncovered_servers", "kind", "list.missed"), 4096);
    take_census(metrics, 1);
    assert_int_equal(tally_of(metrics, "callgate_servers", NULL, NULL).series, 1);
}

static void *take_censuses(void *metrics)
{
    for (int round = 0; round < 300; round++)
        take_census(metrics, 40 + round % 2);
    metrics_set_ready(metrics, true);
    return NULL;
}

static void test_no_reader_sees_half_a_census(UNUSED void **state)
{
    AUTO(freep) struct metrics *metrics = calloc(1, metrics_size());
    pthread_t writer;

    take_census(metrics, 40);
    assert_int_equal(pthread_create(&writer, NULL, take_censuses, metrics), 0);
    do
        assert_in_range(sum_of(metrics, "callgate_servers", NULL, NULL), 40, 41);
    while (!metrics_is_ready(metrics));
    pthread_join(writer, NULL);
}

static void test_a_row_that_a_dead_writer_began_is_taken_over(UNUSED void **state)
{
    AUTO(freep) struct series *series = calloc(1, sizeof(*series));
    struct series_key first = { 0 }, second = { 0 };

    series_key_add(&first, TEXT("first"));
    series_key_add(&second, TEXT("second"));
    series_find(series, &first, SERIES_ROWS);
    series->count = 0;
    assert_ptr_equal(series_find(series, &second, SERIES_ROWS), &series->rows[0]);
    assert_ptr_equal(series_find(series, &first, SERIES_ROWS), &series->rows[1]);
    assert_ptr_equal(series_find(series, &first, 0), &series->rows[1]);
    assert_int_equal(series_count(series), 2);
}

static void test_a_hold_on_a_bound_is_within_it(UNUSED void **state)
{
    AUTO(freep) struct metrics *metrics = calloc(1, metrics_size());
    AUTO(buf_free) struct buf text = { 0 };

    metrics_count_hold(metrics, false, 10 * NS_PER_US);
    metrics_count_hold(metrics, false, 10 * NS_PER_US + 1);
    metrics_count_hold(metrics, false, 6 * NS_PER_S);
    metrics_add_text(metrics, &text);
    assert_text_contains(buf_text(&text), "{operation=\"read\",le=\"1e-05\"} 1\n");
    assert_text_contains(buf_text(&text), "{operation=\"read\",le=\"5\"} 2\n");
    assert_text_contains(buf_text(&text), "{operation=\"read\",le=\"+Inf\"} 3\n");
    assert_text_contains(buf_text(&text), "_sum{operation=\"read\"} 6.000020001\n");
    assert_text_contains(buf_text(&text), "_count{operation=\"write\"} 0\n");
}

static void test_each_gap_is_one_loss(UNUSED void **state)
{
    static const char *const kinds[] = { "read.lost", "hold.expired", "uncovered.tls",
                                         "span.lost", "record.lost",  "unheard.of",
                                         "log.lost",  "metric.lost" };
    AUTO(freep) struct metrics *metrics = calloc(1, metrics_size());

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        metrics_count_event(metrics, &(struct event_report){ "gap", kinds[i], .count = 1U << i });
    assert_int_equal(sum_of(metrics, "callgate_gaps_total", NULL, NULL), 255);
    assert_int_equal(sum_of(metrics, "callgate_losses_total", NULL, NULL), 255);
    assert_int_equal(sum_of(metrics, "callgate_losses_total", "stage", "export"), 8 + 64 + 128);
    assert_int_equal(sum_of(metrics, "callgate_losses_total", "stage", "other"), 32);
    assert_int_equal(sum_of(metrics, "callgate_unjudged_total", NULL, NULL), 3);
    assert_int_equal(tally_of(metrics, "callgate_gaps_total", NULL, NULL).series,
                     ARRAY_SIZE(kinds));
}

static void test_the_watch_of_pods_fails_until_it_is_back(UNUSED void **state)
{
    AUTO(freep) struct metrics *metrics = calloc(1, metrics_size());

    metrics_count_event(metrics,
                        &(struct event_report){ .event = "gap", .kind = "pods.unwatched" });
    assert_int_equal(sum_of(metrics, "callgate_pod_watch_failing", NULL, NULL), 1);
    metrics_count_event(metrics, &(struct event_report){ .event = "pods", .kind = "watched" });
    assert_int_equal(sum_of(metrics, "callgate_pod_watch_failing", NULL, NULL), 0);
}

/* The rows of that page's table of events are "| `gap` | `KIND`, `KIND` | meaning |". */
static void test_every_documented_gap_has_a_stage(UNUSED void **state)
{
    AUTO(buf_free) struct buf page = { 0 };
    const char row[] = "\n| `gap` |";
    size_t count = 0;

    assert_int_equal(file_read("docs/records.md", MIB, &page), 0);
    for (const char *at = buf_string(&page); (at = strstr(at, row));) {
        for (at += strlen(row); *at == ' '; count++) {
            struct text kind = { at + 2, strcspn(at + 2, "`") };
            if (gap_stage_of(kind) == GAP_OTHER)
                fail_msg("%.*s has no stage", TEXT_ARGS(kind));
            at = kind.ptr + kind.len + 2;
        }
    }
    assert_true(count >= 37);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_reach_their_documented_bound_and_all_count),
        cmocka_unit_test(test_one_server_cannot_crowd_out_another),
        cmocka_unit_test(test_labels_are_clean_utf8),
        cmocka_unit_test(test_the_census_is_bounded_and_forgets),
        cmocka_unit_test(test_no_reader_sees_half_a_census),
        cmocka_unit_test(test_a_row_that_a_dead_writer_began_is_taken_over),
        cmocka_unit_test(test_a_hold_on_a_bound_is_within_it),
        cmocka_unit_test(test_each_gap_is_one_loss),
        cmocka_unit_test(test_the_watch_of_pods_fails_until_it_is_back),
        cmocka_unit_test(test_every_documented_gap_has_a_stage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
