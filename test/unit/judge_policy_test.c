/* Presets, tags, hints, modes, exceptions, resources and prompts, as the judge applies them. */
#include "test/unit/judge_fixture.h"

#include "base/clock.h"
#include "base/timespec.h"
#include "policy/rules.h"

#define ANNOTATED                                                                                  \
    "[{'name':'look','inputSchema':{},'annotations':{'readOnlyHint':true,'openWorldHint':false}}," \
    "{'name':'append','inputSchema':{},'annotations':{'destructiveHint':false}},"                  \
    "{'name':'wipe','inputSchema':{}}]"
#define REQUEST(method, params)                                                                    \
    "{'jsonrpc':'2.0','id':7,'method':'" method "','params':{" params "}}"
#define READ(uri) REQUEST("resources/read", "'uri':'" uri "'")
#define PROMPT(name) REQUEST("prompts/get", "'name':'" name "'")

static void start_gate_with(const char *yaml, const char *tools, struct policy_options options)
{
    AUTO(buf_free) struct buf log = { 0 };

    stop_gate(NULL);
    gate.policy = load_policy(yaml, tools, options, &log);
    if (!gate.policy)
        fail_msg("%s", buf_string(&log));
    gate.judge = judge_new(gate.policy, &gate.host);
    assert_int_equal(judge_begin_session(gate.judge, &gate.session), 0);
}

static void assert_rejected(const char *yaml, const char *message)
{
    AUTO(buf_free) struct buf log = { 0 };
    AUTO(policy_freep)
    struct policy *policy = load_policy(yaml, NULL, (struct policy_options){ 0 }, &log);

    assert_null(policy);
    assert_text_contains(buf_text(&log), message);
}

static void set_clock(const char *time)
{
    assert_true(parse_time(time, &gate.now.unix_ns));
}

static void preset_applies_from_file_entry_or_option(UNUSED void **state)
{
    const char *const names[] = { "read-only", "read-only" };

    start_gate("{version: 1, presets: [read-only]}", ANNOTATED);
    assert_string_equal(assert_denied(CALL("wipe", ""), "policy.tool_denied")->preset, "read-only");
    start_gate(ENTRY "  presets: read-only", ANNOTATED);
    assert_denied(CALL("wipe", ""), "policy.tool_denied");
    start_gate_with(NULL, ANNOTATED,
                    (struct policy_options){ .presets = names, .preset_count = 2 });
    assert_denied(CALL("wipe", ""), "policy.tool_denied");
    assert_allowed(CALL("look", ""));
    start_gate(ENTRY "- {name: b, presets: [read-only]}", ANNOTATED);
    assert_allowed(CALL("wipe", ""));
}

static void preset_only_restricts_and_yields_to_a_name(UNUSED void **state)
{
    start_gate(ENTRY "  presets: [read-only]\n  tools: {'*': allow, wipe: allow}", ANNOTATED);
    assert_allowed(CALL("wipe", ""));
    assert_denied(CALL("append", ""), "policy.tool_denied");
    start_gate(ENTRY "  presets: [read-only]\n  tools: {wipe: allow}", ANNOTATED);
    assert_null(assert_denied(CALL("look", ""), "policy.tool_unlisted")->preset);
}

static void tag_is_as_specific_as_its_glob(UNUSED void **state)
{
    start_gate(ENTRY "  tags: {risky: ['*p*', look]}\n"
                     "  tools: {'*': allow, 'tag:risky': deny, 'app*': allow, 'lo*': allow}",
               ANNOTATED);
    assert_denied(CALL("wipe", ""), "policy.tool_denied");
    assert_allowed(CALL("append", ""));
    assert_denied(CALL("look", ""), "policy.tool_denied");
    assert_rejected(ENTRY "  tools: {'tag:risky': deny}", ":4: 'tag:risky' can never match");
}

static void settings_under_a_tag_do_not_list_its_tools(UNUSED void **state)
{
    start_gate(ENTRY "  tags: {all: '*'}\n  tools: {look: allow, 'tag:all': {mode: enforce}}",
               ANNOTATED);
    assert_allowed(CALL("look", ""));
    assert_denied(CALL("wipe", ""), "policy.tool_unlisted");
}

static void hints_restrict(UNUSED void **state)
{
    start_gate(ENTRY "  tools: {'*': allow, 'hint:destructive': deny}", ANNOTATED);
    assert_allowed(CALL("look", ""));
    assert_allowed(CALL("append", ""));
    assert_denied(CALL("wipe", ""), "policy.tool_denied");
    start_gate(ENTRY "  unknown_contract: allow\n  tools: {'*': allow, 'hint:writes': deny}", NULL);
    assert_denied(CALL("look", ""), "policy.tool_denied");
}

static void hints_never_permit(UNUSED void **state)
{
    assert_rejected(ENTRY "  tools: {'hint:read_only': allow}", "never permit");
    assert_rejected(ENTRY "  tools: {'hint:read_only': {mode: audit}}", "never permit");
    assert_rejected(ENTRY "  tools: {'hint:readonly': deny}", "the nearest is 'read_only'");
    assert_rejected(ENTRY "  prompts: {'hint:writes': deny}", "only tools have hints");
    start_gate(ENTRY "  tools: {'hint:read_only': {on_violation: deny}}", ANNOTATED);
    assert_denied(CALL("look", ""), "policy.tool_unlisted");
    start_gate(ENTRY "  tools: {'*': allow, 'hint:read_only': {unknown_arguments: allow}}",
               ANNOTATED);
    assert_denied(CALL("look", "'extra':1"), "schema.unknown_argument");
}

static void order_of_hints_does_not_matter(UNUSED void **state)
{
    start_gate(
        ENTRY
        "  tools: {'hint:writes': {unknown_arguments: strip}, '*': {unknown_arguments: allow}}",
        ANNOTATED);
    assert_judged(CALL("wipe", "'extra':1"), VERDICT_STRIP, "schema.unknown_argument");
    start_gate(
        ENTRY
        "  tools: {'*': {unknown_arguments: allow}, 'hint:writes': {unknown_arguments: strip}}",
        ANNOTATED);
    assert_judged(CALL("wipe", "'extra':1"), VERDICT_STRIP, "schema.unknown_argument");
}

static void modes_of_server_and_tool(UNUSED void **state)
{
    const char *yaml = ENTRY "  mode: audit\n  tools: {'*': allow, note: {mode: enforce}}";

    start_gate(yaml, TOOLS);
    assert_true(assert_denied(BAD_CALL, "schema.type")->enforced);
    assert_false(assert_denied(CALL("pair", ""), "schema.minProperties")->enforced);
    start_gate_with(yaml, TOOLS, (struct policy_options){ .forced_mode = MODE_AUDIT });
    assert_false(assert_denied(BAD_CALL, "schema.type")->enforced);
    start_gate(ENTRY "  tools: {'*': allow, note: {mode: audit}}", TOOLS);
    assert_false(assert_denied(BAD_CALL, "schema.type")->enforced);
    assert_true(assert_denied(CALL("pair", ""), "schema.minProperties")->enforced);
}

static void exception_excuses_one_rule_for_a_while(UNUSED void **state)
{
    start_gate(ENTRY "exceptions: [{server: a, tool: 'no*', rule: schema.type, until: 2400-01-31}]",
               TOOLS);
    set_clock("2400-01-31T23:59:59Z");
    const struct decision *decision = assert_denied(BAD_CALL, "schema.type");
    assert_true(decision->excused && !decision->enforced);
    assert_true(assert_denied(CALL("note", ""), "schema.required")->enforced);
    gate.now.unix_ns += NS_PER_S;
    decision = assert_denied(BAD_CALL, "schema.type");
    assert_true(decision->enforced && !decision->excused);
}

static void exception_keeps_to_its_server_and_tool(UNUSED void **state)
{
    start_gate(ENTRY "- name: b\nexceptions:\n"
                     "- {server: b, rule: schema.type, until: 2400-01-31}\n"
                     "- {tool: pair, rule: schema.type, until: 2400-01-31}",
               TOOLS);
    set_clock("2400-01-01");
    assert_true(assert_denied(BAD_CALL, "schema.type")->enforced);
}

static void excused_call_still_meets_the_later_rules(UNUSED void **state)
{
    start_gate(ENTRY "  on_violation: kill\n  tools: {note: deny}\n"
                     "exceptions: [{rule: policy.tool_denied, until: 2400-01-31}]",
               TOOLS);
    set_clock("2400-01-01");
    assert_true(assert_judged(GOOD_CALL, VERDICT_KILL, "policy.tool_denied")->excused);
    assert_false(gate.ruling->kill);
    assert_true(assert_judged(BAD_CALL, VERDICT_KILL, "schema.type")->enforced);
}

static void mistaken_exceptions(UNUSED void **state)
{
    assert_rejected(ENTRY "exceptions: [{rule: schema.typ, until: 2400-01-31}]",
                    "nearest is 'schema.type'");
    assert_rejected(ENTRY "exceptions: [{rule: wire.json, until: 2400-01-31}]",
                    "no exception from");
    assert_rejected(ENTRY "exceptions: [{rule: policy.lockdown, until: 2400-01-31}]",
                    "no exception from");
    assert_rejected(ENTRY "exceptions: [{rule: schema.type}]", "needs a 'rule' and an 'until'");
    assert_rejected(ENTRY "exceptions: [{rule: schema.type, until: 31.01.2400}]", "takes a date");
    assert_rejected(ENTRY "exceptions: [{server: b, rule: schema.type, until: 2400-01-31}]",
                    ":4: this exception can never match");
}

static void expired_exception_is_only_a_warning(UNUSED void **state)
{
    AUTO(buf_free) struct buf log = { 0 };

    gate.policy = load_policy(ENTRY "exceptions: [{rule: schema.type, until: 2001-01-31}]", NULL,
                              (struct policy_options){ 0 }, &log);
    assert_non_null(gate.policy);
    assert_text_contains(buf_text(&log), ":4: this exception has expired");
}

static void resources_and_prompts_have_rules_of_their_own(UNUSED void **state)
{
    start_gate(ENTRY "  tools: {}", TOOLS);
    assert_true(assert_allowed(READ("note://a"))->is_call);
    assert_text(assert_allowed(PROMPT("review"))->prompt, "review");

    start_gate(ENTRY "  resources: {'note://*': allow, 'note://hunter*': deny}\n"
                     "  prompts: {'re*': allow, reset: deny}",
               TOOLS);
    assert_allowed(GOOD_CALL);
    assert_allowed(READ("note://a"));
    assert_allowed(PROMPT("review"));
    assert_denied(READ("file:///a"), "policy.resource_unlisted");
    assert_denied(PROMPT("note"), "policy.prompt_unlisted");
    assert_text_contains(assert_denied(PROMPT("reset"), "policy.prompt_denied")->reply,
                         "\"error\":{\"code\":-32602");

    struct text reply =
        assert_denied(READ("note://\\u0068unter2"), "policy.resource_denied")->reply;
    assert_text_contains(reply, "\"id\":7,\"error\":{\"code\":-32602");
    assert_null(strstr(reply.ptr, "unter2"));
    assert_rejected(ENTRY "  prompts: {a: {unknown_arguments: allow}}", "unknown key");
}

static void malformed_requests_for_resources_and_prompts(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    assert_denied(READ(""), "wire.uri");
    assert_denied(REQUEST("resources/read", "'uri':['a']"), "wire.uri");
    assert_denied("{'jsonrpc':'2.0','id':7,'method':'resources/read'}", "wire.uri");
    assert_denied(REQUEST("resources/read", "'uri':'a:','URI':'b:'"), "wire.key_case");
    assert_denied(REQUEST("prompts/get", "'name':'a','Name':'b'"), "wire.key_case");
    assert_denied(REQUEST("prompts/get", "'name':'a','arguments':[]"), "wire.arguments");
    assert_denied(REQUEST("Resources/Read", "'uri':'a:'"), "wire.method");
    assert_denied(PROMPT(""), "wire.tool_name");
}

static void lockdown_refuses_every_call_and_kills_nothing(UNUSED void **state)
{
    start_gate_with(
        ENTRY "  on_violation: kill\n  tools: {'*': {mode: audit}}", TOOLS,
        (struct policy_options){ .forced_mode = MODE_AUDIT, .override = OVERRIDE_LOCKDOWN });
    assert_true(assert_denied(GOOD_CALL, "policy.lockdown")->enforced);
    assert_true(assert_denied(READ("note://a"), "policy.lockdown")->enforced);
    assert_true(assert_denied(PROMPT("review"), "policy.lockdown")->enforced);
    assert_allowed(REQUEST("tools/list", ""));
    assert_false(policy_server_enforces(policy_fallback(gate.policy, false)));
}

static void audit_override_releases_everything(UNUSED void **state)
{
    start_gate_with(
        ENTRY "  tools: {'*': {mode: enforce}}", TOOLS,
        (struct policy_options){ .forced_mode = MODE_ENFORCE, .override = OVERRIDE_AUDIT });
    assert_false(assert_denied(BAD_CALL, "schema.type")->enforced);
    assert_false(assert_denied("[]", "wire.batch")->enforced);
    assert_false(policy_server_enforces(policy_server_at(gate.policy, 0)));
}

static void answer_with_the_paths_as_they_are(void)
{
    for (struct fact *fact = gate.facts.first; fact; fact = fact->next)
        if (!fact->answered)
            facts_answer(&gate.facts, fact, 0, fact->question.subject);
}

static void batch_uses_nothing_up_until_its_facts_are_known(UNUSED void **state)
{
    const char *batch = "[" CALL("status", "") "," CALL("note", "'text':'/srv/a'") "," CALL(
        "note", "'text':'/etc/a'") "," CALL("status", "") "]";

    start_gate(ENTRY "  tools: {status: {rate: 1/h}, note: {arguments: {/text: {within: [/srv]}}}}",
               TOOLS);
    judge(batch);
    assert_true(gate.ruling->needs_facts);
    assert_int_equal(gate.ruling->count, 0);
    while (gate.ruling->needs_facts) {
        answer_with_the_paths_as_they_are();
        judge(batch);
    }
    assert_int_equal(gate.ruling->count, 4);
    assert_null(gate.ruling->decisions[0].rule);
    assert_null(gate.ruling->decisions[1].rule);
    assert_string_equal(gate.ruling->decisions[2].rule, "path.outside");
    assert_string_equal(gate.ruling->decisions[3].rule, "rate.exceeded");
}

static void a_json_policy_keeps_its_numbers_and_booleans(UNUSED void **state)
{
    start_gate("{\"version\":1,\"servers\":[{\"name\":\"a\",\"tools\":{\"pair\":{\"arguments\":"
               "{\"/a\":{\"equals\":5},\"/b\":{\"one_of\":[true,\"5\"]}}}}}]}",
               TOOLS);
    assert_allowed(CALL("pair", "'a':5,'b':true"));
    assert_allowed(CALL("pair", "'a':5.0,'b':'5'"));
    assert_denied(CALL("pair", "'a':6,'b':true"), "argument.equals");
}

static void a_read_whose_refusal_was_only_audited_still_bars_what_follows(UNUSED void **state)
{
    start_gate(ENTRY "  tools: {note: {mode: audit}, status: {not_after: note}}\n", TOOLS);
    assert_allowed(CALL("status", ""));
    assert_false(assert_denied(BAD_CALL, "schema.type")->enforced);
    assert_denied(CALL("status", ""), "order.forbidden");
}

static void adding_a_rule_lifts_no_ban_on_a_class(UNUSED void **state)
{
    start_gate(
        ENTRY
        "  tools: {'*': allow, 'hint:destructive': deny, 'no*': {rate: 9/min}, status: allow}\n",
        TOOLS);
    assert_denied(GOOD_CALL, "policy.tool_denied");
    assert_allowed(CALL("status", ""));

    start_gate(ENTRY
               "  presets: [read-only]\n  tools: {'no*': {rate: 9/min}, status: {action: allow}}\n",
               TOOLS);
    assert_denied(GOOD_CALL, "policy.tool_denied");
    assert_allowed(CALL("status", ""));

    start_gate(ENTRY "  tools: {'*': deny, note: {rate: 9/min}}\n", TOOLS);
    assert_allowed(GOOD_CALL);
}

static void a_credential_used_as_a_name_is_masked(UNUSED void **state)
{
    AUTO(buf_free) struct buf call = { 0 };

    start_gate(NULL, TOOLS);
    buf_printf(&call, CALL("status", "'%s_%s%s':1"), "ghp", "a1B2c3D4e5F6g7H8i9",
               "J0k1L2m3N4o5P6q7R8");
    const struct decision *decision = assert_denied(buf_string(&call), "schema.unknown_argument");
    assert_null(memmem(decision->pointer.ptr, decision->pointer.len, "a1B2", 4));
    assert_null(memmem(decision->reason.ptr, decision->reason.len, "a1B2", 4));
}

static void a_question_that_is_already_open_makes_a_rule_wait_too(UNUSED void **state)
{
    AUTO(facts_clear) struct facts facts = { 0 };
    const struct question question = { .kind = FACT_PATH, .subject = TEXT("/a") };

    assert_null(facts_ask(&facts, question));
    assert_null(facts_ask(&facts, question));
    assert_int_equal(facts.unanswered, 1);
    assert_int_equal(facts.waits, 2);
}

static void the_limit_on_schemas_follows_a_reload(UNUSED void **state)
{
    start_gate("version: 1\nlimits: {schema_size: 20}\n", TOOLS);
    assert_denied(GOOD_CALL, "contract.invalid");
    gate.policy->limits.schema_bytes = MIB;
    assert_allowed(GOOD_CALL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(adding_a_rule_lifts_no_ban_on_a_class),
        gate_test(a_credential_used_as_a_name_is_masked),
        gate_test(a_question_that_is_already_open_makes_a_rule_wait_too),
        gate_test(the_limit_on_schemas_follows_a_reload),
        gate_test(a_json_policy_keeps_its_numbers_and_booleans),
        gate_test(a_read_whose_refusal_was_only_audited_still_bars_what_follows),
        gate_test(preset_applies_from_file_entry_or_option),
        gate_test(preset_only_restricts_and_yields_to_a_name),
        gate_test(tag_is_as_specific_as_its_glob),
        gate_test(settings_under_a_tag_do_not_list_its_tools),
        gate_test(hints_restrict),
        gate_test(hints_never_permit),
        gate_test(order_of_hints_does_not_matter),
        gate_test(modes_of_server_and_tool),
        gate_test(exception_excuses_one_rule_for_a_while),
        gate_test(exception_keeps_to_its_server_and_tool),
        gate_test(excused_call_still_meets_the_later_rules),
        gate_test(mistaken_exceptions),
        gate_test(expired_exception_is_only_a_warning),
        gate_test(resources_and_prompts_have_rules_of_their_own),
        gate_test(malformed_requests_for_resources_and_prompts),
        gate_test(lockdown_refuses_every_call_and_kills_nothing),
        gate_test(audit_override_releases_everything),
        gate_test(batch_uses_nothing_up_until_its_facts_are_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
