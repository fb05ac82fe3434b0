/* Verdicts: each rule, with what it refuses and what it lets by. */
#include "mcp/envelope.h"
#include "test/unit/judge_fixture.h"

/* From the sanitizer's runtime. */
int install_allocation_hooks(
    void (*on_malloc)(const volatile void *, size_t),
    void (*on_free)(const volatile void *)) __asm__("__sanitizer_install_malloc_and_free_hooks");

static void server_writes(const char *quoted)
{
    conversation_note_output(gate.session.conversation, json_from_quotes(&gate.line, quoted));
}

static void publish(const char *result)
{
    AUTO(buf_free) struct buf line = { 0 };

    assert_allowed("{'id':99,'method':'tools/list'}");
    buf_printf(&line, "{'id':99,'result':{%s}}", result);
    server_writes(buf_string(&line));
}

static void unreadable_messages_are_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "hello", "wire.json" },
        { "{'id':1,'method':'ping',}", "wire.json" },
        { "{'id':1,'method':'p\xe9'}", "wire.utf8" },
        { "{'id':1,'method':'ping','\\u006dethod':'tools/call'}", "wire.repeated_key" },
        { GOOD_CALL " " GOOD_CALL, "wire.trailing" },
        { GOOD_CALL "x", "wire.trailing" },
        { "[]", "wire.batch" },
        { "[[" GOOD_CALL "]]", "wire.batch" },
        { "42", "wire.envelope" },
        { "{'jsonrpc':'2.0','id':1}", "wire.envelope" },
        { "{'id':1,'method':'ping','METHOD':'tools/call'}", "wire.key_case" },
        { "{'id':1,'method':'ping','method\\u0000':'tools/call'}", "wire.key_case" },
        { "{'id':1,'result':{},'\\u004dethod':'tools/call'}", "wire.key_case" },
        { "{'id':1,'method':'ping','param\xc5\xbf':{}}", "wire.key_case" },
        { "{'id':1,'method':'tools/call','params':{'name':'status','argument\\u017f':{}}}",
          "wire.key_case" },
        { "{'id':1,'method':'tools/call','params':{'name':'status','Name':'x'}}", "wire.key_case" },
        { "{'id':null,'method':'ping'}", "wire.id" },
        { "{'id':1.5,'method':'ping'}", "wire.id" },
        { "{'id':[1],'result':{}}", "wire.id" },
        { "{'id':1,'method':['tools/call']}", "wire.method" },
        { "{'id':1,'method':'tools/call\\u0000'}", "wire.method" },
        { "{'id':1,'method':'Tools/Call'}", "wire.method" },
        { "{'id':1,'method':'ping','params':3}", "wire.params" },
        { "{'id':1,'method':'tools/call'}", "wire.params" },
        { "{'id':1,'method':'tools/call','params':['status']}", "wire.params" },
        { "{'id':1,'method':'tools/call','params':{'name':['status']}}", "wire.tool_name" },
        { CALL("status\\u0000x", ""), "wire.tool_name" },
        { "{'id':1,'method':'tools/call','params':{'name':'status','arguments':'{}'}}",
          "wire.arguments" },
    };

    start_gate(NULL, TOOLS);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_text_contains(assert_denied(cases[i][0], cases[i][1])->reply, "\"error\":{\"code\"");
}

static void their_readable_twins_pass(UNUSED void **state)
{
    static const char *const cases[] = {
        UTF8_BOM GOOD_CALL " \r\n",
        "{'id':1.0,'method':'ping','params':null}",
        "{'id':'','\\u006dethod':'vendor/thing','params':{'Name':1},'methods':1}",
        "{'method':'notifications/initialized'}",
        "{'id':1,'result':{}}",
        "{'id':null,'error':{'code':-32700}}",
        "{'id':1,'method':'tools\\/call','params':{'name':'st\\u0061tus','_meta':7}}",
        "{'id':1,'method':'tools/call','params':{'name':'status','arguments':null}}",
        "[" GOOD_CALL "," GOOD_CALL "]",
    };

    start_gate(NULL, TOOLS);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_true(assert_allowed(cases[i])->enforced);
}

static void disguised_calls_are_still_judged(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    assert_denied("{'id':1,'result':{},'method':'tools/call','params':{'name':'note'}}",
                  "schema.required");
    assert_denied("{'method':'tools/call','params':{'name':'note'}}", "schema.required");
    assert_int_equal(gate.ruling->decisions->reply.len, 0);
}

static void limits_are_exact(UNUSED void **state)
{
    AUTO(buf_free) struct buf line = { 0 };

    start_gate("{version: 1, limits: {message_size: 30, nesting: 3}}", NULL);
    assert_allowed("{'id':1,'method':'ping'      }");
    assert_denied("{'id':1,'method':'ping'       }", "wire.too_large");
    assert_allowed("{'method':'a','b':[[]]}");
    assert_denied("{'method':'a','b':[[[]]]}", "wire.too_deep");

    start_gate(NULL, NULL);
    for (int excess = 0; excess <= 1; excess++) {
        buf_clear(&line);
        buf_printf(&line, "{'method':'ping','id':'%*s'}", WIRE_MAX_ID - 2 + excess, "");
        assert_judged(line.ptr, excess ? VERDICT_DENY : VERDICT_ALLOW, excess ? "wire.id" : "");

        buf_clear(&line);
        for (int i = 0; i < MCP_MAX_BATCH + excess; i++)
            buf_printf(&line, "%c{'id':%d,'method':'ping'}", i ? ',' : '[', i);
        buf_add_char(&line, ']');
        assert_judged(line.ptr, excess ? VERDICT_DENY : VERDICT_ALLOW, excess ? "wire.batch" : "");
        assert_int_equal(gate.ruling->count, excess ? 1 : MCP_MAX_BATCH);
    }
}

static void policy_comes_before_the_contract(UNUSED void **state)
{
    start_gate(ENTRY "  tools:\n    'n*': allow\n    status: deny\n", TOOLS);
    assert_int_equal(assert_allowed(GOOD_CALL)->policy_line, 5);
    assert_int_equal(assert_denied(CALL("status", "'x':1"), "policy.tool_denied")->policy_line, 6);
    assert_int_equal(assert_denied(CALL("absent", ""), "policy.tool_unlisted")->policy_line, 4);
}

static void unknown_tool_gets_a_near_and_permitted_name(UNUSED void **state)
{
    start_gate(ENTRY "  unknown_contract: allow\n  tools: {'*': allow, status: deny}\n", TOOLS);
    assert_text_contains(assert_denied(CALL("notes", ""), "contract.unknown_tool")->reply,
                         "Did you mean 'note'?");
    struct text reply = assert_denied(CALL("statu", ""), "contract.unknown_tool")->reply;
    assert_null(memmem(reply.ptr, reply.len, "Did you mean", 12));
    assert_null(memmem(reply.ptr, reply.len, "status", 6));
}

static void absence_counts_only_in_a_whole_current_list(UNUSED void **state)
{
    start_gate(NULL, NULL);
    assert_denied(GOOD_CALL, "contract.unknown");

    start_gate(ENTRY "  unknown_contract: allow\n", NULL);
    assert_judged(BAD_CALL, VERDICT_ALLOW, "contract.unknown");
    publish("'tools':" TOOLS ",'nextCursor':'2'");
    assert_denied(BAD_CALL, "schema.type");
    assert_judged(CALL("absent", ""), VERDICT_ALLOW, "contract.unknown");
    publish("'tools':" TOOLS);
    assert_denied(CALL("absent", ""), "contract.unknown_tool");
    server_writes("{'method':'notifications/tools/list_changed'}");
    assert_judged(CALL("absent", ""), VERDICT_ALLOW, "contract.unknown");
    assert_denied(BAD_CALL, "schema.type");
}

static void published_contracts_beat_known_ones(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    assert_text_contains(assert_allowed(CALL("status", ""))->contract_hash, "sha256:");
    publish("'tools':[{'name':'note','inputSchema':{'properties':{'text':{'type':'number'}}}}]");
    assert_allowed(BAD_CALL);
    assert_denied(GOOD_CALL, "schema.type");
    assert_denied(CALL("status", ""), "contract.unknown_tool");
}

static void bad_contract_refuses_its_own_tool_only(UNUSED void **state)
{
    start_gate("{version: 1, limits: {schema_size: 100}}", TOOLS);
    assert_denied(CALL("broken", ""), "contract.invalid");
    assert_text_contains(assert_denied(CALL("bare", ""), "contract.invalid")->reason,
                         "no inputSchema");
    assert_text_contains(assert_denied(GOOD_CALL, "contract.invalid")->reason,
                         "limits.schema_size");
    assert_allowed(CALL("status", ""));
}

static void steps_are_limited(UNUSED void **state)
{
    start_gate("{version: 1, limits: {steps: 1}}", TOOLS);
    assert_denied(CALL("note", "'text':'hi','place':{'row':1}"), "schema.budget");
}

static void invented_arguments_follow_the_policy(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    assert_text(
        assert_denied(CALL("note", "'text':'','place':{'col':1}"), "schema.unknown_argument")
            ->pointer,
        "/place/col");
    assert_text_contains(assert_denied(CALL("status", "'x':1"), "schema.unknown_argument")->reply,
                         "{unknown_arguments: allow}");

    start_gate(ENTRY "  tools: {'*': allow, \"status\": {unknown_arguments: allow}}\n", TOOLS);
    assert_allowed(CALL("status", "'x':1"));
    assert_denied(CALL("note", "'text':'','x':1"), "schema.unknown_argument");
}

static void violation_can_kill(UNUSED void **state)
{
    start_gate(ENTRY "  on_violation: kill\n  tools: {'*': allow, status: {on_violation: deny}}\n",
               TOOLS);
    assert_allowed(GOOD_CALL);
    assert_denied(CALL("status", "'x':1"), "schema.unknown_argument");
    assert_false(gate.ruling->kill);
    assert_judged("junk", VERDICT_KILL, "wire.json");
    assert_true(assert_judged(BAD_CALL, VERDICT_KILL, "schema.type")->reply.len > 0);
    assert_true(gate.ruling->kill);
}

static void audit_gives_the_same_verdicts_and_does_nothing(UNUSED void **state)
{
    start_gate(ENTRY "  mode: audit\n  on_violation: kill\n  unknown_arguments: strip\n", TOOLS);
    assert_false(assert_allowed(GOOD_CALL)->enforced);
    assert_false(
        assert_judged(CALL("status", "'x':1"), VERDICT_STRIP, "schema.unknown_argument")->enforced);
    assert_false(assert_judged(BAD_CALL, VERDICT_KILL, "schema.type")->enforced);
    assert_false(gate.ruling->kill);

    judge("{'id':1,'method':'tools/list','Params':{}}");
    assert_true(conversation_awaits_list(gate.session.conversation));
    start_gate(NULL, TOOLS);
    judge("{'id':1,'method':'tools/list','Params':{}}");
    assert_false(conversation_awaits_list(gate.session.conversation));

    const struct decision *decision =
        judge_as(BAD_CALL, (struct judge_request){ .not_held = true });
    assert_true(decision->verdict == VERDICT_DENY && !decision->enforced);
}

static void one_enforced_tool_enforces_the_wire_rules(UNUSED void **state)
{
    start_gate(ENTRY "  mode: audit\n  tools: {'*': allow, note: {mode: enforce}}\n", TOOLS);
    assert_true(judge(BAD_CALL)->enforced);
    assert_false(judge(CALL("status", "'x':1"))->enforced);
    assert_true(judge(CALL("note", "'text':'','text':5"))->enforced);
}

static void unproven_process_is_judged_on_mcp_requests_only(UNUSED void **state)
{
    static const struct {
        const char *line;
        bool is_request;
    } cases[] = {
        { "plain text", false },
        { "[]", false },
        { "[1,2]", false },
        { "{'a':1}{'b':2}", false },
        { "{'jsonrpc':'2.0','id':1,'result':{}}", false },
        { "{'jsonrpc':'2.0','id':1,'method':'eth_call','params':[]}", false },
        { "{'jsonrpc':'2.0','id':1,'method':'initialize','params':{'rootUri':null}}", false },
        { "{'jsonrpc':'2.0','id':1,'method':'initialize','params':{'protocolVersion':'x'}}", true },
        { "{'Method':'tools/call'}", true },
        { "{'jsonrpc':'2.0','method':'tools/call',", true },
        { "{'id':1,'method':'ping','method':'tools/call'}", true },
        { "[7," BAD_CALL "]", true },
    };

    start_gate(NULL, TOOLS);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        judge_as(cases[i].line, (struct judge_request){ .unproven = true });
        if (gate.ruling->is_mcp_request != cases[i].is_request ||
            (gate.ruling->count > 0) != cases[i].is_request)
            fail_msg("%s", cases[i].line);
    }
}

static void decision_describes_the_call(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    const struct decision *decision =
        assert_allowed("{'id':'\\u0061','method':'tools/call','params':{'name':'st\\u0061tus',"
                       "'_meta':{'traceparent':'00-1','tracestate':'k=v',"
                       "'io.modelcontextprotocol/protocolVersion':'2026-07-28'}}}");

    assert_text(decision->id, "\"\\u0061\"");
    assert_text(decision->method, "tools/call");
    assert_text(decision->tool, "status");
    assert_text(decision->traceparent, "00-1");
    assert_text(decision->tracestate, "k=v");
    assert_text(decision->protocol_version, "2026-07-28");
}

static size_t allocations;

static void count_allocation(UNUSED const volatile void *memory, UNUSED size_t size)
{
    allocations++;
}

static void ignore_free(UNUSED const volatile void *memory)
{
}

static void allowed_call_allocates_nothing(UNUSED void **state)
{
    size_t before = 0;

    assert_true(install_allocation_hooks(count_allocation, ignore_free));
    start_gate(NULL, TOOLS);
    for (int i = 0; i < 300; i++) {
        if (i == 3)
            before = allocations;
        assert_allowed(GOOD_CALL);
        server_writes("{'id':1,'result':{'content':[]}}");
    }
    assert_true(before > 0);
    assert_int_equal(allocations, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(unreadable_messages_are_refused),
        gate_test(their_readable_twins_pass),
        gate_test(disguised_calls_are_still_judged),
        gate_test(limits_are_exact),
        gate_test(policy_comes_before_the_contract),
        gate_test(unknown_tool_gets_a_near_and_permitted_name),
        gate_test(absence_counts_only_in_a_whole_current_list),
        gate_test(published_contracts_beat_known_ones),
        gate_test(bad_contract_refuses_its_own_tool_only),
        gate_test(steps_are_limited),
        gate_test(invented_arguments_follow_the_policy),
        gate_test(violation_can_kill),
        gate_test(audit_gives_the_same_verdicts_and_does_nothing),
        gate_test(one_enforced_tool_enforces_the_wire_rules),
        gate_test(unproven_process_is_judged_on_mcp_requests_only),
        gate_test(decision_describes_the_call),
        gate_test(allowed_call_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
