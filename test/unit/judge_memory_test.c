/* What an allowed call allocates, and what replicas of a server share. */
#include "judge_fixture.h"

#include "mcp/catalog.h"

#define REPLICAS 100

/* From the sanitizers' allocator_interface.h, which GCC does not install. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *));
size_t __sanitizer_get_current_allocated_bytes(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static size_t allocations;

static void count_allocation(UNUSED const volatile void *memory, UNUSED size_t size)
{
    allocations++;
}

static void ignore_release(UNUSED const volatile void *memory)
{
}

static const struct decision *judge_in(struct session *session, const char *quoted)
{
    struct framer framer = { 0 };
    struct text line = json_from_quotes(&gate.line, quoted);
    const struct judge_request request = { .server = policy_server_at(gate.policy, 0),
                                           .session = session,
                                           .facts = &gate.facts,
                                           .frame = { line, line.len, &framer.hints } };

    assert_true(framer_feed(&framer, line).ended);
    return judge_message(gate.judge, &request)->decisions;
}

static void publish(struct session *session, const char *tools)
{
    const struct policy_server *server = policy_server_at(gate.policy, 0);
    AUTO(buf_free) struct buf answer = { 0 };

    judge_in(session, "{'jsonrpc':'2.0','id':'list','method':'tools/list'}");
    buf_printf(&answer, "{'jsonrpc':'2.0','id':'list','result':{'tools':%s}}", tools);
    assert_true(judge_note_output(gate.judge, server, session, gate.now,
                                  json_from_quotes(&gate.line, buf_string(&answer))) &
                CONVERSATION_CONTRACTS_CHANGED);
    judge_review(gate.judge, server, session);
}

static void an_allowed_call_allocates_nothing_once_warm(UNUSED void **state)
{
    static const char *const calls[] = {
        CALL("edit", "'path':'/a','edits':[{'old':'a\\n','new':'é'}],'mode':'soft'"),
        CALL_AS("'a\\tb'", "edit", "'p\\u0061th':'/\\u00e9','lines':[1,2.5e1]"),
        CALL_AS("1e3", "edit", "'path':'/a','place':{'row':1}"),
        "[" CALL("edit", "'path':'/a'") "," CALL_AS("8", "edit", "'path':'/b'") "]",
        ("{'jsonrpc':'2.0','id':9,'method':'tools/call','params':{'name':'edit','arguments':{"
         "'path':'/a'},'_meta':{'traceparent':'00-1-2-01','progressToken':1}}}"),
    };

    start_gate(ENTRY, NULL);
    publish(&gate.session,
            "[{'name':'edit','inputSchema':{'type':'object','required':['path'],'properties':{"
            "'path':{'pattern':'^/'},'mode':{'enum':['soft','hard']},"
            "'edits':{'items':{'properties':{'old':{},'new':{}},'additionalProperties':false}},"
            "'lines':{'uniqueItems':true,'items':{'type':'integer','minimum':1}},"
            "'place':{'anyOf':[{'type':'null'},{'properties':{'row':{}}}]}}}}]");
    for (int round = 0; round < 3; round++) {
        allocations = 0;
        for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
            assert_null(judge_in(&gate.session, calls[i])->rule);
        assert_true(round > 0 || allocations > 0);
    }
    assert_int_equal(allocations, 0);
}

static void replicas_share_definitions_and_compiled_schemas(UNUSED void **state)
{
    static struct session replicas[REPLICAS];
    AUTO(buf_free) struct buf tools = { 0 };
    size_t before = 0;

    buf_add_string(&tools, "[{'name':'wide','inputSchema':{'properties':{");
    for (int i = 0; i < 1000; i++)
        buf_printf(&tools, "'field%d':{'type':'string'},", i);
    buf_add_string(&tools, "'last':{'type':'null'}}}}]");
    start_gate(ENTRY, NULL);
    for (size_t i = 0; i < REPLICAS; i++) {
        assert_int_equal(judge_begin_session(gate.judge, &replicas[i]), 0);
        publish(&replicas[i], buf_string(&tools));
        assert_null(judge_in(&replicas[i], CALL("wide", "'field7':'a'"))->rule);
        if (i == 0)
            before = __sanitizer_get_current_allocated_bytes();
    }
    assert_in_range((__sanitizer_get_current_allocated_bytes() - before) / (REPLICAS - 1), 0,
                    tools.len / 2);

    /* What one of them does changes nothing for the rest. */
    publish(&replicas[0], "[]");
    assert_string_equal(judge_in(&replicas[0], CALL("wide", ""))->rule, "contract.unknown_tool");
    for (size_t i = 0; i < REPLICAS; i++) {
        if (i > 0)
            assert_string_equal(judge_in(&replicas[i], CALL("wide", "'last':1"))->rule,
                                "schema.type");
        judge_end_session(gate.judge, &replicas[i]);
    }
}

static void a_sweep_gives_back_what_a_huge_call_took(UNUSED void **state)
{
    AUTO(buf_free) struct buf call = { 0 };

    start_gate(ENTRY, NULL);
    buf_add_string(&call, "{'jsonrpc':'2.0','method':'log','params':{'a':[0");
    while (call.len < 140000)
        buf_add_string(&call, ",0");
    buf_add_string(&call, "]}}");
    size_t before = __sanitizer_get_current_allocated_bytes();
    judge_in(&gate.session, buf_string(&call));
    assert_true(__sanitizer_get_current_allocated_bytes() > before + MIB);
    judge_sweep(gate.judge, gate.now);
    assert_true(__sanitizer_get_current_allocated_bytes() < before + MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(an_allowed_call_allocates_nothing_once_warm),
        gate_test(replicas_share_definitions_and_compiled_schemas),
        gate_test(a_sweep_gives_back_what_a_huge_call_took),
    };

    __sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_release);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
