/* What the engine remembers of servers, and what of that may leave the node. */
#include "test/unit/policy_fixture.h"

#include <sched.h>

#include "base/clock.h"
#include "engine/choice.h"
#include "engine/status_server.h"
#include "export/access.h"

/* The sanitizer's own, whose header only clang has. */
size_t allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

static struct editions editions; /* its thread outlasts a test */

static struct policy *policy_of(const char *yaml)
{
    AUTO(buf_free) struct buf log = { 0 };
    struct policy *policy = load_policy(yaml, NULL, (struct policy_options){ 0 }, &log);

    assert_non_null(policy);
    return policy;
}

/* Of a server that is gone by the time this returns. */
static struct edition *edition_of(unsigned number)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    const struct mcp_limits limits = { .tools = 8 };
    struct catalog catalog = { 0 };
    struct json_failure failure;

    buf_printf(&text, "{\"tools\":[{\"name\":\"tool%05u\",\"inputSchema\":{}}]}", number);
    catalog_take_page(&catalog, PAGE_FIRST, json_scan(&doc, buf_text(&text), 8, &failure), &limits);
    struct edition *edition = editions_take(&editions, &catalog, TEXT("2025-11-25"));
    contract_set_free(&catalog.contracts);
    return edition;
}

static void end_server(struct departed *departed, const struct policy *policy, unsigned workload,
                       const char *cmdline, bool misbehaved)
{
    AUTO(standing_free) struct standing standing = { .showing.edition = edition_of(workload) };
    const struct decision decision = { .verdict = misbehaved ? VERDICT_DENY : VERDICT_ALLOW,
                                       .rule = misbehaved ? "schema.type" : NULL,
                                       .is_call = true };
    static struct identity process;
    char name[32];

    snprintf(name, sizeof(name), "/srv/%u", workload);
    snprintf(process.cmdline, sizeof(process.cmdline), "%s", cmdline);
    const struct policy_server *entry =
        choose(policy, &process, NULL, &(struct placement){ 0 }).entry;
    standing_note_decision(&standing, &(struct decision_report){ .decision = &decision });
    departed_add(departed, &(struct roster_server){
                               .source = { .server = policy_server_name(entry), .workload = name },
                               .entry = entry,
                               .process = &process,
                               .standing = &standing,
                               .edition = standing.showing.edition });
    editions_sweep(&editions);
}

static void memory_stays_flat_over_short_lived_servers(UNUSED void **state)
{
    AUTO(policy_freep) struct policy *policy = policy_of("version: 1\n");
    AUTO(departed_free) struct departed departed = { 0 };
    struct roster_server oldest;
    size_t settled = 0;

    for (unsigned i = 0; i < 10000; i++) {
        end_server(&departed, policy, i, "server", i == 0);
        settled = i == 1000 ? allocated_bytes() : settled;
    }
    assert_in_range(allocated_bytes(), 0, settled);
    assert_int_equal(editions.by_content.count, DEPARTED_MAX);

    /* It outlasts all that had nothing to answer for. */
    assert_int_equal(departed_describe(departed.by_workload.first->value, &oldest)->would_refuse,
                     1);
    assert_string_equal(oldest.source.workload, "/srv/0");
    departed_expire(&departed, monotonic_ns() + NS_PER_S * 25 * 3600);
    assert_int_equal(departed.by_workload.count, 1);
}

static void refusals_without_room_are_counted(UNUSED void **state)
{
    AUTO(policy_freep) struct policy *policy = policy_of("version: 1\n");
    AUTO(departed_free) struct departed departed = { 0 };

    for (unsigned i = 0; i < DEPARTED_MAX + 5; i++)
        end_server(&departed, policy, i, "server", true);
    assert_int_equal(departed.forgotten, 5);
    departed_note_reload(&departed, policy, RELOAD_OF_PINS);
    assert_int_equal(departed.forgotten, 5);
    departed_note_reload(&departed, policy, RELOAD_OF_POLICY);
    assert_int_equal(departed.forgotten, 0);
}

static void a_reload_merges_those_that_get_one_entry(UNUSED void **state)
{
    struct policy *old = policy_of("version: 1\nservers:\n- {name: a, match: {cmdline: 'x a'}}\n");
    AUTO(policy_freep) struct policy *new = policy_of("version: 1\nservers:\n- {name: all}\n");
    AUTO(departed_free) struct departed departed = { 0 };
    struct roster_server server;

    end_server(&departed, old, 1, "x a", true);
    end_server(&departed, old, 1, "x b", true);
    assert_int_equal(departed.by_workload.count, 2);
    departed_note_reload(&departed, new, RELOAD_OF_POLICY);
    policy_free(old);
    end_server(&departed, new, 1, "x c", true);

    assert_int_equal(departed.by_workload.count, 1);
    const struct standing *standing = departed_describe(departed.by_workload.first->value, &server);
    assert_string_equal(server.source.server, "all");
    assert_int_equal(server.ended, 3);
    assert_int_equal(standing->charges[0].earlier, 2);
    assert_int_equal(standing->charges[0].open, 1);
}

static void replicas_share_an_edition_and_its_grade(UNUSED void **state)
{
    struct edition *one = edition_of(1), *replica = edition_of(1), *other = edition_of(2);

    assert_ptr_equal(one, replica);
    assert_string_not_equal(one->key.text, other->key.text);
    editions_have_graded(&editions, one);
    while (edition_score(one) == SCORE_AWAITED)
        sched_yield();
    assert_in_range(edition_grade(replica), 'B', 'F');
    assert_int_equal(edition_grade(other), 0);
    edition_release(one);
    edition_release(replica);
    edition_release(other);
}

static void workloads_lose_what_may_be_a_credential(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "/srv/node_modules/@scope/server/index.js", "/srv/node_modules/@scope/server/index.js" },
        { "npm:@scope/server@1.2", "npm:@scope/server@1.2" },
        { "https://me:p@ss@example.com/a@1/s.ts?key=1", "https://example.com/a@1/s.ts" },
        { "TOKEN=hunter2", "TOKEN" },
        { "require('s').start('hunter2')", "require" },
        { "", "" },
    };
    AUTO(buf_free) struct buf out = { 0 }, token = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        buf_clear(&out);
        status_add_scrubbed(&out, text_of(cases[i][0]));
        assert_text(buf_text(&out), cases[i][1]);
    }
    buf_printf(&token, "%s_%s%s", "ghp", "a1B2c3D4e5F6g7H8i9", "j0K1l2M3n4O5p6Q7r8");
    status_add_scrubbed(&out, buf_text(&token));
    assert_text_contains(buf_text(&out), "[github");
}

static void a_token_file_has_one_a_line(UNUSED void **state)
{
    struct access_tokens tokens;

    assert_null(access_read_tokens(TEXT(UTF8_BOM " first\r\n\n\tsecond"), &tokens));
    assert_true(access_admits(&tokens, TEXT("first")) && access_admits(&tokens, TEXT("second")));
    assert_false(access_admits(&tokens, TEXT("")) || access_admits(&tokens, TEXT("firs")));
    assert_non_null(access_read_tokens(TEXT("first\nBearer second\n"), &tokens));
    assert_false(access_admits(&tokens, TEXT("first")));
    assert_non_null(access_read_tokens(TEXT("fi\0rst"), &tokens));
    assert_non_null(access_read_tokens(TEXT("1\n2\n3\n4\n5\n6\n7\n8\n9\n"), &tokens));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_stays_flat_over_short_lived_servers),
        cmocka_unit_test(refusals_without_room_are_counted),
        cmocka_unit_test(a_reload_merges_those_that_get_one_entry),
        cmocka_unit_test(replicas_share_an_edition_and_its_grade),
        cmocka_unit_test(workloads_lose_what_may_be_a_credential),
        cmocka_unit_test(a_token_file_has_one_a_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
