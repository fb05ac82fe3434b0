/* The parts of the engine that need no kernel. */
#include "test/unit/policy_fixture.h"

#include "engine/ahead.h"
#include "engine/choice.h"
#include "workload/party.h"

static const struct placement nowhere;

static struct policy *policy_of(const char *yaml)
{
    AUTO(buf_free) struct buf log = { 0 };
    struct policy *policy =
        load_policy(yaml, NULL, (struct policy_options){ .default_mode = MODE_ENFORCE }, &log);

    if (!policy)
        fail_msg("%s", buf_string(&log));
    return policy;
}

static void a_needle_is_the_end_of_the_longest_literal(UNUSED void **state)
{
    AUTO(policy_freep)
    struct policy *policy = policy_of("version: 1\nservers:\n"
                                      "- {name: a, match: {cmdline: 'node *server-filesystem*'}}\n"
                                      "- {name: b, match: {exe: '/opt/mcp/*'}}\n"
                                      "- {name: c, match: {cmdline: '*quiet*'}, mode: audit}\n");
    struct gate_settings settings = { 0 };

    choose_discovery(policy, &settings);
    assert_int_equal(settings.cmdline_needles.count, 1);
    assert_int_equal(settings.cmdline_needles.items[0].bytes, 0x6c6573797374656d); /* lesystem */
    assert_int_equal(settings.exe_needles.items[0].bytes, 0x6d6370);               /* mcp */
    assert_int_equal(settings.exe_needles.items[0].mask, 0xffffff);
    assert_int_equal(settings.default_plan, PLAN_WATCH);
    assert_true(settings.may_hold);
}

static void a_named_server_is_held_only_if_its_entry_may_enforce(UNUSED void **state)
{
    AUTO(policy_freep)
    struct policy *policy = policy_of("version: 1\nservers:\n"
                                      "- {name: quiet, match: {cmdline: '*quiet*'}, mode: audit}\n"
                                      "- {name: loud, match: {cmdline: '*loud*'}}\n");
    static const struct identity quiet = { .cmdline = "a quiet one" }, shell = { .cmdline = "sh" },
                                 loud = { .cmdline = "a loud one" };

    assert_int_equal(choose_first_plan(policy, &quiet), PLAN_WATCH);
    assert_int_equal(choose_first_plan(policy, &shell), PLAN_HOLD);
    assert_string_equal(policy_server_name(choose(policy, &loud, &shell, &nowhere).entry), "loud");
    assert_true(policy_server_enforces(choose(policy, &shell, &shell, &nowhere).entry));
    assert_false(policy_server_enforces(choose(policy, &shell, NULL, &nowhere).entry));
    assert_true(choice_is_unmatched(policy, choose(policy, &shell, NULL, &nowhere).entry));
}

static void a_rewrite_is_handed_out_read_by_read(UNUSED void **state)
{
    AUTO(ahead_free) struct ahead ahead = { 0 };
    struct text wanted;

    assert_true(ahead_cover(&ahead, TEXT("abc")) && ahead_add(&ahead, TEXT("defghi")));
    ahead_change(&ahead, 2, TEXT("XYZ"));
    ahead_consume(&ahead, 3);
    assert_false(ahead_match(&ahead, TEXT("dxf"), &wanted));
    assert_true(ahead_match(&ahead, TEXT("def"), &wanted));
    assert_text(wanted, "YZf");
    ahead_consume(&ahead, 3);
    assert_true(ahead_match(&ahead, TEXT("ghi"), &wanted));
    assert_int_equal(wanted.len, 0);
    ahead_consume(&ahead, 64);
    assert_int_equal(ahead_len(&ahead), 0);
}

static void a_workload_is_the_program_and_not_its_interpreter(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { "/usr/bin/server", "server --port 1", "/usr/bin/server" },
        { "/usr/bin/node", "node --require hook.js /app/index.js /srv", "/app/index.js" },
        { "/usr/bin/python3.12", "python -u -m mcp_server_git --repository x", "mcp_server_git" },
        { "/usr/bin/java", "java -cp lib -jar tools.jar", "tools.jar" },
        { "/usr/bin/deno", "deno run -A main.ts", "main.ts" },
        { "/usr/bin/python3", "python3 -c secret()", "/usr/bin/python3" },
    };
    static struct identity server;
    static struct party party;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        snprintf(server.exe, sizeof(server.exe), "%s", cases[i][0]);
        snprintf(server.cmdline, sizeof(server.cmdline), "%s", cases[i][1]);
        party_name_workload(&party, &server);
        assert_string_equal(party.workload, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_needle_is_the_end_of_the_longest_literal),
        cmocka_unit_test(a_named_server_is_held_only_if_its_entry_may_enforce),
        cmocka_unit_test(a_rewrite_is_handed_out_read_by_read),
        cmocka_unit_test(a_workload_is_the_program_and_not_its_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
