#include "policy/policy.h"

#include "policy/rules.h"
#include "test/unit/policy_fixture.h"

#define ENTRY "version: 1\nservers:\n- name: a\n"

static struct policy *policy;
static struct buf logged;

static int free_policy(UNUSED void **state)
{
    policy_free(MOVE(policy));
    buf_free(&logged);
    return 0;
}

static const struct policy_server *load_with(const char *yaml, struct policy_options options)
{
    policy_free(policy);
    policy = load_policy(yaml, NULL, options, &logged);
    if (!policy)
        fail_msg("%s", buf_string(&logged));
    return policy_server_at(policy, 0);
}

static const struct policy_server *load(const char *yaml)
{
    return load_with(yaml, (struct policy_options){ .default_mode = MODE_ENFORCE });
}

static void assert_load_fails(const char *yaml, const char *tools, const char *message)
{
    AUTO(policy_freep)
    struct policy *loaded = load_policy(yaml, tools, (struct policy_options){ 0 }, &logged);

    if (loaded)
        fail_msg("loaded, instead of saying \"%s\"", message);
    assert_text_contains(buf_text(&logged), "/proc/self/fd/");
    assert_text_contains(buf_text(&logged), message);
}

static struct setting setting_of(const struct policy_server *server, const char *tool,
                                 enum setting_id id)
{
    struct target_rules rules;

    policy_target_rules(server, &(struct target){ .name = text_of(tool) }, &rules);
    return rules.settings[id];
}

static bool permits(const struct policy_server *server, const char *tool)
{
    return setting_of(server, tool, SETTING_PERMISSION).value == PERMISSION_ALLOW;
}

static void no_file_is_one_entry_for_everything(UNUSED void **state)
{
    const struct policy_server *server = load(NULL);

    assert_int_equal(policy_server_count(policy), 1);
    assert_string_equal(policy_server_name(server), "default");
    assert_true(policy_server_matches(server, &(struct identity){ .cmdline = "anything" }));
    assert_true(permits(server, "anything"));
    assert_int_equal(policy_limits(policy)->message_bytes, 16 * MIB);
    assert_int_equal(policy_limits(policy)->tools, 10000);
}

static void hash_is_that_of_the_file(UNUSED void **state)
{
    load("version: 1\n");
    assert_string_equal(policy_hash(policy),
                        "sha256:09bfcc6a14b83e2192b8673677725c84883ee9cd0c70e45c9ec09daa8f2b2847");
}

static void errors_name_the_line_and_the_mend(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "", ":1: a policy is a mapping" },
        { "- version", ":1: a policy is a mapping" },
        { "mode: audit", "'version' is missing" },
        { "novelty: 1\nversion: 2", ":2: this callgate reads only" },
        { "version: 1\nserver: []",
          ":2: unknown key 'server' in 'policy'; the nearest is 'servers'" },
        { "version: 1\nmode: enforcing", ":2: unknown value 'enforcing' for 'mode'; the nearest is "
                                         "'enforce'" },
        { "version: 1\nmode:", ":2: 'mode' takes one of: audit, enforce" },
        { "version: 1\nmode: audit\nmode: audit", ":3: the key 'mode' is repeated" },
        { "version: 1\non_failure: close", "'closed'" },
        { "version: 1\npresets: [basline]", ":2: there is no preset 'basline'" },
        { "version: 1\nlimits: {message_size: 65MiB}", "from 1 byte to 64MiB" },
        { "version: 1\nlimits: {message_size: 16MB}", "such as 4096" },
        { "version: 1\nlimits: {nesting: -1}", "a whole number from 3 to 1024" },
        { "version: 1\nlimits: {steps: 99999999999999999999}", "a whole number" },
        { "version: 1\nservers: {name: a}", "'servers' takes a list, but has a mapping" },
        { "version: 1\nservers: []", "'servers' takes 1 to" },
        { "version: 1\nservers:\n- mode: audit", ":3: this entry of 'servers' has no 'name'" },
        { "version: 1\n---\nversion: 1", ":3: a second document" },
        { "version: 1\nmode: \"a\\0\"", ":2: a string holds a NUL" },
        { "version: 1\n# caf\xe9\n\n", ":2: " },
        { "version: 1\nmode: !Ref x", ":2: the tag '!Ref'" },
        { "version: 1\nlimits:\n\tsteps: 1", "not tabs" },
        { "version: 1\nmode:\xc2\xa0"
          "audit\nlimits: {}",
          "no-break space" },
        { "{\"version\":1,\n\n\"mod\":1}", ":3: unknown key 'mod'" },
        { "{\"version\":1,\n\"version\":1}", ":2: the key 'version' is repeated" },
        { "version: 1\n[a]: b", ":2: a key must be" },
        { "version: 1\nservers: &s [*s]", ":2: no anchor '&s'" },
        { "version: 1\n<<: 3", ":2: '<<' can merge only mappings" },
        { ENTRY "- name: a", ":4: the name 'a' is taken by the entry on line 3" },
        { ENTRY "- name: b\n  match: {uid: 0}", ":4: 'b' can never match: 'a' on line 3" },
        { ENTRY "  match: {uid: 7}\n- {name: b, match: {uid: 7, exe: /x}}", "'b' can never match" },
        { ENTRY "  match: {uid: 7}\n  exclude: {uid: 7}", ":5: 'a' can never match" },
        { ENTRY "  exclude: {cmdline: '*'}", ":4: 'a' can never match" },
        { ENTRY "  match: {}", ":4: 'match' is empty" },
        { ENTRY "  match: {cmdline: ''}", ":4: an empty glob" },
        { ENTRY "  match: {cmdline: [a, b]}", "takes a single value" },
        { ENTRY "  match: {exe: node}", "try \"*/node\"" },
        { ENTRY "  match: {uid: root}", "a whole number" },
        { ENTRY "  match: {cmd_line: x}", "the nearest is 'cmdline'" },
        { ENTRY "  match: {owner: x}", "an owner is KIND/NAME" },
        { ENTRY "  tools:", "'tools' takes a mapping, but has nothing" },
        { ENTRY "  tools:\n    *: allow", "quote a glob" },
        { ENTRY "  tools:\n    *_file: allow", "quote a glob" },
        { ENTRY "  tools: {'a\\': allow}", "lone backslash" },
        { ENTRY "  tools: {a: alow}", "the nearest is 'allow'" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_load_fails(cases[i][0], NULL, cases[i][1]);
}

static void expansion_and_nesting_are_bounded(UNUSED void **state)
{
    AUTO(buf_free) struct buf yaml = { 0 };

    buf_add_string(&yaml, "k0: &k0 [x, x]\n");
    for (int i = 1; i < 60; i++)
        buf_printf(&yaml, "k%d: &k%d [*k%d, *k%d]\n", i, i, i - 1, i - 1);
    assert_load_fails(buf_string(&yaml), NULL, "with its aliases expanded");

    buf_clear(&yaml);
    for (int i = 0; i < 1000; i++)
        buf_add_char(&yaml, '[');
    assert_load_fails(buf_string(&yaml), NULL, "nested more than");
}

static void spellings_of_one_policy_agree(UNUSED void **state)
{
    static const char *const spellings[] = {
        ENTRY "  tools: {read: allow, erase: deny}\n",
        UTF8_BOM "---\r\nversion: 1 # one\r\nservers:\r\n- name: a\r\n  tools:\r\n"
                 "    read: allow\r\n    erase: deny\r\n---\r\n",
        "{\n\t\"version\":1,\n\t\"servers\":[{\"name\":\"\\ud83c\\udf3f\",\n"
        "\t\t\"tools\":{\"read\":\"allow\",\"er\\u0061se\":\"deny\"}}]\n}",
        ENTRY "  tools: {erase: deny, <<: [{read: &yes allow}, {read: deny, erase: *yes}]}\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        const struct policy_server *server = load(spellings[i]);
        assert_true(permits(server, "read"));
        assert_false(permits(server, "erase"));
    }
}

static void limits_take_units(UNUSED void **state)
{
    load("version: 1\non_failure: open\nlimits: {message_size: 64 MiB, schema_size: 2Ki, "
         "nesting: 9, tools: 3, steps: 1000}");
    const struct mcp_limits *limits = policy_limits(policy);

    assert_int_equal(limits->message_bytes, 64 * MIB);
    assert_int_equal(limits->schema_bytes, 2048);
    assert_int_equal(limits->nesting, 9);
    assert_int_equal(limits->tools, 3);
    assert_int_equal(limits->steps, 1000);
}

static void most_literal_glob_wins_and_a_tie_denies(UNUSED void **state)
{
    const struct policy_server *server = load(ENTRY "  tools:\n"
                                                    "    'read_*': allow\n"
                                                    "    '*_keys': deny\n"
                                                    "    read_host_keys: {}\n"
                                                    "    'drop*': {action: deny}\n");

    assert_true(permits(server, "read_file"));
    assert_false(permits(server, "read_keys"));
    assert_true(permits(server, "read_host_keys"));
    assert_false(permits(server, "drop_table"));
    assert_false(permits(server, "unlisted"));
    assert_int_equal(setting_of(server, "read_keys", SETTING_PERMISSION).line, 6);
    assert_int_equal(setting_of(server, "unlisted", SETTING_PERMISSION).line, 4);
    assert_false(permits(load(ENTRY "  tools: {}"), "anything"));
}

static void each_setting_comes_from_the_nearest_glob_that_has_it(UNUSED void **state)
{
    const struct policy_server *server = load(ENTRY "  on_violation: kill\n"
                                                    "  tools:\n"
                                                    "    '*': {unknown_arguments: allow}\n"
                                                    "    'a*': {unknown_arguments: allow}\n"
                                                    "    '*z': {unknown_arguments: strip}\n"
                                                    "    mild: {on_violation: deny}\n");

    assert_int_equal(setting_of(server, "az", SETTING_UNKNOWN_ARGUMENTS).value,
                     UNKNOWN_ARGUMENTS_STRIP);
    assert_int_equal(setting_of(server, "mild", SETTING_UNKNOWN_ARGUMENTS).value,
                     UNKNOWN_ARGUMENTS_ALLOW);
    assert_int_equal(setting_of(server, "mild", SETTING_ON_VIOLATION).value, ON_VIOLATION_DENY);
    assert_int_equal(setting_of(server, "az", SETTING_ON_VIOLATION).value, ON_VIOLATION_KILL);
}

static void mode_goes_by_option_tool_server_file_default(UNUSED void **state)
{
    static const char yaml[] = "version: 1\nmode: enforce\nservers:\n"
                               "- {name: a, mode: audit, match: {uid: 1},\n"
                               "   tools: {'*': allow, hot: {mode: enforce}}}\n"
                               "- {name: b}\n";
    struct policy_options options = { .default_mode = MODE_AUDIT };

    const struct policy_server *server = load_with(yaml, options);
    assert_int_equal(setting_of(server, "hot", SETTING_MODE).value, MODE_ENFORCE);
    assert_int_equal(setting_of(server, "cold", SETTING_MODE).value, MODE_AUDIT);
    assert_true(policy_server_enforces(server));
    assert_true(policy_server_enforces(policy_server_at(policy, 1)));
    assert_true(policy_server_enforces(policy_fallback(policy, true)));
    assert_false(policy_server_enforces(load_with(ENTRY, options)));

    options.forced_mode = MODE_AUDIT;
    assert_false(policy_server_enforces(load_with(yaml, options)));
    options.forced_mode = MODE_ENFORCE;
    assert_int_equal(setting_of(load_with(yaml, options), "cold", SETTING_MODE).value,
                     MODE_ENFORCE);
    assert_false(policy_server_enforces(policy_fallback(policy, false)));
}

static void match_and_exclude_need_all_their_conditions(UNUSED void **state)
{
    const struct policy_server *server = load(ENTRY "  match: {cmdline: '*files*', exe: '*/node'}\n"
                                                    "  exclude: {uid: 0, cmdline: '*--dev*'}\n");
    static const struct identity yes[] = {
        { .uid = 0, .exe = "/bin/node", .cmdline = "node files.js" },
        { .uid = 5, .exe = "/bin/node", .cmdline = "node files.js --dev" },
    };
    static const struct identity no[] = {
        { .uid = 0, .exe = "/bin/node", .cmdline = "node files.js --dev" },
        { .uid = 5, .exe = "/bin/cat", .cmdline = "cat files.js" },
    };

    for (size_t i = 0; i < 2; i++) {
        assert_true(policy_server_matches(server, &yes[i]));
        assert_false(policy_server_matches(server, &no[i]));
    }
    assert_string_equal(policy_server_cmdline_glob(server), "*files*");
    assert_string_equal(policy_server_exe_glob(server), "*/node");
}

static void server_option_reaches_any_entry(UNUSED void **state)
{
    static const char yaml[] = ENTRY "- {name: files, match: {uid: 7}}\n";
    const struct policy_server *server =
        load_with(yaml, (struct policy_options){ .server = "files" });

    assert_int_equal(policy_server_count(policy), 1);
    assert_string_equal(policy_server_name(server), "files");
    assert_true(policy_server_matches(server, &(struct identity){ .uid = 8 }));

    assert_null(load_policy(yaml, NULL, (struct policy_options){ .server = "file" }, &logged));
    assert_text_contains(buf_text(&logged), "the nearest is 'files'");

    load(ENTRY "- name: b\n");
    assert_int_equal(policy_server_count(policy), 1);
    assert_text_contains(buf_text(&logged), ":4: 'b' applies only with --server");
}

static void tools_files_come_in_three_forms(UNUSED void **state)
{
    static const char *const forms[] = {
        "[{'name':'a','inputSchema':{}}]",
        UTF8_BOM "{'tools':[{'name':'a','inputSchema':{}}]}\r\n",
        "{'jsonrpc':'2.0','id':1,'result':{'tools':[{'name':'a','inputSchema':{}}]}}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        policy_free(policy);
        policy = load_policy(NULL, forms[i], (struct policy_options){ 0 }, &logged);
        assert_non_null(policy);
        assert_non_null(contract_set_get(&policy->known_contracts, TEXT("a")));
        assert_int_equal(logged.len, 0);
    }
}

static void bad_tools_files_say_why(UNUSED void **state)
{
    assert_load_fails(NULL, "", "the file is empty");
    assert_load_fails(NULL, "[\n\n{,}]", ":3: cannot be read as JSON");
    assert_load_fails(NULL, "[\n{'title':'a'}]", ":2: a tool is an object with a \"name\"");
    assert_load_fails(NULL, "{'name':'a','inputSchema':{}}", "put this one tool in [ ]");
    assert_load_fails(NULL, "{'id':1,'error':{}}", "this is an error response");
    assert_load_fails("{version: 1, limits: {tools: 1}}", "[{'name':'a'},{'name':'b'}]",
                      "more than 1 tools");
}

#define policy_test(function) cmocka_unit_test_teardown(function, free_policy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        policy_test(no_file_is_one_entry_for_everything),
        policy_test(hash_is_that_of_the_file),
        policy_test(errors_name_the_line_and_the_mend),
        policy_test(expansion_and_nesting_are_bounded),
        policy_test(spellings_of_one_policy_agree),
        policy_test(limits_take_units),
        policy_test(most_literal_glob_wins_and_a_tie_denies),
        policy_test(each_setting_comes_from_the_nearest_glob_that_has_it),
        policy_test(mode_goes_by_option_tool_server_file_default),
        policy_test(match_and_exclude_need_all_their_conditions),
        policy_test(server_option_reaches_any_entry),
        policy_test(tools_files_come_in_three_forms),
        policy_test(bad_tools_files_say_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
