#include "mcp/envelope.h"
#include "test/unit/http_fixture.h"

#define STATELESS "mcp-protocol-version: 2026-07-28\n"
#define META                                                                                       \
    "'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28',"                             \
    "'io.modelcontextprotocol/clientCapabilities':{}}"
#define TEN "xxxxxxxxxx"
#define HUNDRED TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN

static void start(const char *yaml)
{
    start_gate(yaml, TOOLS);
    connect_from("127.0.0.1", "");
}

static void assert_replacement_has(const char *quoted)
{
    AUTO(buf_free) struct buf part = { 0 };

    json_from_quotes(&part, quoted);
    assert_false(gate.ruling->spoiled);
    assert_true(is_json(gate.ruling->replacement));
    assert_text_contains(gate.ruling->replacement, buf_string(&part));
}

static void the_text_grows_with_the_room(UNUSED void **state)
{
    start(ENTRY);
    post(CALL_AS("'a b'", "note", "'text':5"));
    assert_replacement_has("{'jsonrpc':'2.0','id':'a b','method':'tools/call',"
                           "'params':{'name':'callgate: schema.type /tex~'}}");
    post(CALL("note", "'text':['" HUNDRED HUNDRED "']"));
    assert_replacement_has("callgate: refused by rule schema.type at /text: expected string, got "
                           "array. To mend the call, ");
    post("{'jsonrpc':'2.0','id':7,'method':'tools/call','params':{'name':'x'}}");
    assert_replacement_has("{'jsonrpc':'2.0','id':7,'method':'callgate: contract.unknown_tool");
}

static void a_client_cannot_shape_the_name(UNUSED void **state)
{
    start(ENTRY);
    post(CALL("status", "'\\u0022}}\\u0000\\\\" HUNDRED "':1"));
    assert_replacement_has("'name':'callgate: schema.unknown_argument /");
    assert_replacement_has("~'}}");
}

static void other_methods_keep_their_kind(UNUSED void **state)
{
    start(ENTRY "  prompts: {a: allow}\n  resources: {'a:*': allow}\n");
    post("{'jsonrpc':'2.0','id':1,'method':'prompts/get','params':{'name':'" TEN TEN "'}}");
    assert_replacement_has("'method':'prompts/get','params':{'name':'callgate: policy.");
    post("{'jsonrpc':'2.0','id':1,'method':'resources/read','params':{'uri':'b:" TEN TEN "'}}");
    assert_replacement_has("'method':'resources/read','params':{'uri':'callgate: policy.");
    post("{'jsonrpc':'2.0','id':1,'method':'tools/list','params':'" TEN "'}");
    assert_replacement_has("'id':1,'method':'callgate: wire.params");
    post("{'jsonrpc':'2.0','method':'tools/call','params':{'name':'" HUNDRED "'}}");
    assert_replacement_has("notifications/cancelled");
    post("{'jsonrpc':'2.0','id':3,\n'method':'tools/call','params':{'name':'note','name':'note'}}");
    assert_replacement_has("'id':3,'method':'tools/call','params':{'name':'callgate:");
}

static void a_stateless_request_keeps_its_meta(UNUSED void **state)
{
    start(ENTRY);
    connect_from("127.0.0.1", STATELESS "mcp-method: tools/call\nmcp-name: note\n");
    post("{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'note',"
         "'arguments':{'text':5}," META "}}");
    assert_replacement_has("'name':'callgate: schema.type");
    assert_replacement_has(META);
}

/* Returns how many cuts allowed a well-formed replacement. */
static size_t try_every_cut(const char *call)
{
    size_t well_formed = 0;

    for (size_t cut = 0; cut < strlen(call); cut++) {
        AUTO(json_doc_free) struct json_doc doc = { 0 };
        AUTO(buf_free) struct buf scratch = { 0 };
        struct json_failure failure;
        struct envelope envelope;

        post_as(call, (struct judge_request){ .released = cut });
        const struct json_node *root = json_scan(&doc, gate.ruling->replacement, 16, &failure);
        assert_int_equal(gate.ruling->spoiled, root == NULL);
        if (!root)
            continue;
        envelope_read(root, &scratch, &envelope);
        assert_true(text_is(json_source(envelope.id), "7"));
        assert_text_contains(json_source(envelope.target ? envelope.target : envelope.method_name),
                             "\"callgate:");
        well_formed++;
    }
    return well_formed;
}

static void a_released_head_is_continued_while_it_can_be(UNUSED void **state)
{
    static const char *const calls[] = {
        CALL("note", "'text':5"),
        "{ 'method' : 'tools/call' , 'params' : { 'name' : 'note', 'arguments':{'text':5} },"
        "'jsonrpc':'2.0','id':7}",
        "{'id':7,'jsonrpc':'2.0','method':'tools/call','params':{'arguments':{'text':5},"
        "'name':'note','_meta':{'a':1}}}",
    };

    start(ENTRY);
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        assert_int_equal(try_every_cut(calls[i]), strstr(calls[i], "'note'") - calls[i] + 1);
}

static void a_batch_is_replaced_member_by_member(UNUSED void **state)
{
    start(ENTRY);
    post("[" GOOD_CALL ",\n" BAD_CALL ", 5]");
    assert_replacement_has("[" GOOD_CALL ",\n{'jsonrpc':'2.0','id':2,'method':'tools/call',"
                           "'params':{'name':'callgate: schema.type");
    post("[" BAD_CALL "," CALL("note", "'text':6") "]");
    assert_replacement_has("'id':2,");
    assert_replacement_has("'id':7,");
    post("['tools/call', 'is not a batch, and has no id',]");
    assert_true(gate.ruling->spoiled);
}

static void a_fault_of_the_transport_refuses(UNUSED void **state)
{
    const struct judge_request faulty = { .fault = wire_fault(WIRE_CHARSET), .unproven = true };

    start(ENTRY "  on_violation: kill\n");
    const struct decision *decision = post_as(GOOD_CALL, faulty);
    assert_string_equal(decision->rule, "wire.charset");
    assert_true(text_is(decision->tool, "note") && gate.ruling->kill);
    assert_int_equal(gate.ruling->replacement.len, 0);

    start(ENTRY "  mode: audit\n");
    decision = post_as("", faulty);
    assert_true(decision->verdict == VERDICT_DENY && !decision->enforced);
}

static void other_json_passes_undecided(UNUSED void **state)
{
    const struct judge_request unproven = { .unproven = true };

    start(ENTRY);
    post_as("{'client_name':'a','client_name':'b'}", unproven);
    assert_int_equal(gate.ruling->count, 0);
    assert_string_equal(post_as("{'method':'tools\\/call',}", unproven)->rule, "wire.json");
}

static void a_head_alone_is_allowed(UNUSED void **state)
{
    start(ENTRY);
    const struct decision *decision = post("");
    assert_int_equal(gate.ruling->count, 1);
    assert_true(decision->verdict == VERDICT_ALLOW && !decision->is_call);
}

static void contracts_are_borrowed_with_their_findings(UNUSED void **state)
{
    struct session lender = { 0 };
    const struct judge_request same = { .lender = &lender, .same_credential = true };
    const struct judge_request other = { .lender = &lender };

    start_gate(ENTRY "  on_drift: deny\n", NULL);
    connect_from("127.0.0.1", "");
    assert_int_equal(judge_begin_session(gate.judge, &lender), 0);
    publish(&lender, TOOLS);
    assert_posted(GOOD_CALL, "contract.unknown");
    assert_null(post_as(GOOD_CALL, other)->rule);
    assert_string_equal(post_as(BAD_CALL, other)->rule, "schema.type");
    assert_string_equal(post_as(CALL("new", ""), same)->rule, "contract.unknown_tool");
    assert_string_equal(post_as(CALL("new", ""), other)->rule, "contract.unknown");

    publish(&lender, "[{'name':'status','description':'changed','inputSchema':{}}]");
    assert_string_equal(post_as(CALL("status", ""), same)->rule, "contract.drift");
    publish(&gate.session, TOOLS);
    assert_null(post_as(CALL("status", ""), same)->rule);
    judge_end_session(gate.judge, &lender);
}

static bool fails_closed(const char *yaml)
{
    start(yaml);
    return policy_server_fails_closed(policy_server_at(gate.policy, 0));
}

static void an_entry_inherits_on_failure(UNUSED void **state)
{
    assert_false(fails_closed(ENTRY));
    assert_true(fails_closed(ENTRY "  on_failure: closed\n"));
    assert_true(fails_closed("version: 1\non_failure: closed\n"));
    assert_true(fails_closed(ENTRY "on_failure: closed\n"));
    assert_false(fails_closed(ENTRY "  on_failure: open\non_failure: closed\n"));
    assert_false(fails_closed(ENTRY "  mode: audit\non_failure: closed\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(the_text_grows_with_the_room),
        gate_test(a_client_cannot_shape_the_name),
        gate_test(other_methods_keep_their_kind),
        gate_test(a_stateless_request_keeps_its_meta),
        gate_test(a_released_head_is_continued_while_it_can_be),
        gate_test(a_batch_is_replaced_member_by_member),
        gate_test(a_fault_of_the_transport_refuses),
        gate_test(other_json_passes_undecided),
        gate_test(a_head_alone_is_allowed),
        gate_test(contracts_are_borrowed_with_their_findings),
        gate_test(an_entry_inherits_on_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
