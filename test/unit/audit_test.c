/* Merging and reporting under the sanitizers. What the reports say is checked end to end. */
#include "audit/merge.h"
#include "audit/report.h"
#include "unit.h"

#define HEAD "{\"format\":1,\"kind\":\"callgate-inventory\",\"node\":\"n\","

static const char inventory[] = HEAD
    "\"time\":\"2026-01-02T03:04:05Z\",\"losses\":{\"read.lost\":1},\"definitions\":{"
    "\"a\":[{\"name\":\"x\",\"description\":\"d\"},7,{}],\"b\":[{\"name\":\"y\"}],\"c\":[]},"
    "\"servers\":[{\"server\":\"s\",\"named\":true,\"pid\":1,\"owner\":\"Job/j\",\"image\":\"1\","
    "\"definitions\":\"a\",\"drift\":[{\"tool\":\"x\",\"kind\":\"added\"}],\"refused\":2,"
    "\"rules\":{\"r\":2},\"not_covered\":{\"k\":1}},"
    "{\"named\":false,\"owner\":\"Job/j\",\"image\":\"2\",\"definitions\":\"b\"},"
    "{\"ended\":2,\"owner\":\"Job/j\",\"definitions\":\"c\"},{}]}";

static void merge(struct fleet *fleet, struct text text)
{
    merge_inventory(fleet, fleet_add_source(fleet, SOURCE_AGENT, TEXT("agent")), text);
}

static void finish_and_report(struct fleet *fleet)
{
    static report_fn *const forms[] = { report_as_json, report_as_sarif, report_as_text };

    assert_int_equal(fleet_finish(fleet, &(struct bar){ .score = 0 }), 0);
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        AUTO(json_doc_free) struct json_doc doc = { 0 };
        AUTO(buf_free) struct buf out = { 0 };
        struct json_failure failure;
        forms[i](fleet, &(struct report_options){ .width = 40, .findings = true }, &out);
        assert_false(out.failed);
        if (forms[i] != report_as_text)
            assert_non_null(json_scan(&doc, buf_text(&out), JSON_DEFAULT_DEPTH, &failure));
    }
}

static void test_any_value_may_be_of_any_type(UNUSED void **state)
{
    static const char *const values[] = { "null", "\"\"", "[]", "{}", "1e99" };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *root =
        json_scan(&doc, text_of(inventory), JSON_DEFAULT_DEPTH, &failure);

    for (const struct json_node *node = root; node < root + root->span; node++) {
        for (size_t i = 0; node->start[node->len] != ':' && i < ARRAY_SIZE(values); i++) {
            AUTO(fleet_free) struct fleet fleet = { 0 };
            AUTO(buf_free) struct buf text = { 0 };
            buf_add(&text, inventory, node->start - inventory);
            buf_printf(&text, "%s%s", values[i], node->start + node->len);
            merge(&fleet, buf_text(&text));
            finish_and_report(&fleet);
            assert_true(fleet.sources->read || fleet.sources->problem.len);
        }
    }
}

static void test_no_part_of_an_inventory_passes(UNUSED void **state)
{
    AUTO(fleet_free) struct fleet fleet = { 0 };

    for (size_t len = 0; len < strlen(inventory); len++)
        merge(&fleet, (struct text){ inventory, len });
    finish_and_report(&fleet);
    assert_int_equal(fleet.summary.sources_incomplete, strlen(inventory));
    assert_int_equal(fleet.server_count, 0);
    assert_false(fleet.summary.passed);
}

static void test_long_lists_lose_no_count(UNUSED void **state)
{
    AUTO(fleet_free) struct fleet fleet = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    uint64_t total = 0, length = 0;

    buf_add_string(&text, HEAD "\"servers\":[");
    for (int i = 0; i < 200; i++)
        buf_printf(&text, "%s{\"refused\":1e19,\"rules\":{\"r%d\":1}}", i ? "," : "", i);
    buf_add_string(&text, "]}");
    merge(&fleet, buf_text(&text));
    finish_and_report(&fleet);

    assert_int_equal(fleet.summary.running, 200);
    assert_true(fleet.summary.refused == UINT64_MAX);
    for (const struct count *rule = fleet.servers[0]->calls.rules; rule; rule = rule->next) {
        total += rule->count;
        length++;
    }
    assert_int_equal(total, 200);
    assert_int_equal(length, 65);
}

static void test_one_list_is_graded_a_bounded_number_of_times(UNUSED void **state)
{
    AUTO(fleet_free) struct fleet fleet = { 0 };
    AUTO(buf_free) struct buf text = { 0 };

    buf_add_string(&text, HEAD "\"definitions\":{\"a\":[]},\"servers\":[");
    for (int i = 0; i < 40; i++)
        buf_printf(&text, "%s{\"definitions\":\"a\",\"protocol_version\":\"%d\"}", i ? "," : "", i);
    buf_add_string(&text, "]}");
    merge(&fleet, buf_text(&text));
    finish_and_report(&fleet);

    assert_int_equal(fleet.toolsets.count, 16);
    assert_int_equal(fleet.servers[0]->ungraded, 24);
    assert_text_contains(fleet.sources->problem, "no room");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_value_may_be_of_any_type),
        cmocka_unit_test(test_no_part_of_an_inventory_passes),
        cmocka_unit_test(test_long_lists_lose_no_count),
        cmocka_unit_test(test_one_list_is_graded_a_bounded_number_of_times),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
