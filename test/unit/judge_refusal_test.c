/* What a refusal does: the bytes that the server reads, and the reply that the client gets. */
#include "test/unit/judge_fixture.h"

#define STRIP ENTRY "  unknown_arguments: strip\n"
#define CANCEL                                                                                     \
    "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':'callgate'}}"

/* Spaces are left out of the comparison. */
static void assert_server_reads(const char *quoted)
{
    AUTO(buf_free) struct buf expected = { 0 };
    AUTO(buf_free) struct buf actual = { 0 };
    struct text replacement = gate.ruling->replacement;

    for (size_t i = 0; i < replacement.len; i++)
        if (replacement.ptr[i] != ' ')
            buf_add_char(&actual, replacement.ptr[i]);
    json_from_quotes(&expected, quoted);
    assert_string_equal(buf_string(&actual), buf_string(&expected));
    assert_false(gate.ruling->spoiled);
}

static void assert_spoiled_after(size_t released)
{
    struct text replacement = gate.ruling->replacement;

    assert_true(gate.ruling->spoiled);
    for (size_t i = released; i < replacement.len; i++)
        assert_int_equal(replacement.ptr[i], '!');
}

static const struct decision *judge_late(const char *quoted, size_t released)
{
    return judge_as(quoted, (struct judge_request){ .released = released });
}

static void server_reads_the_best_notification_that_fits(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    judge(BAD_CALL);
    assert_server_reads(CANCEL);
    assert_int_equal(gate.ruling->replacement.ptr[gate.ruling->replacement.len - 1], '}');
    judge("{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{}}");
    assert_server_reads("{'jsonrpc':'2.0','method':'notifications/callgate'}");
    judge("{'id':1,'method':'tools/call'} ");
    assert_server_reads("{'jsonrpc':'2.0','method':'x'}");
    judge("{'id':1}");
    assert_server_reads("");
}

static void trailing_message_becomes_a_line_of_its_own(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    assert_text(judge(GOOD_CALL BAD_CALL)->id, "2");
    assert_server_reads("\n" CANCEL);
    assert_int_equal(judge(GOOD_CALL "{'method':'notifications/initialized'}")->reply.len, 0);
    assert_int_equal(judge(GOOD_CALL "{'id':3,'result':{}}")->reply.len, 0);
}

static void batch_keeps_its_innocent_members(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    const struct decision *decisions = judge("[1, " BAD_CALL " , " GOOD_CALL ",{},null]");
    assert_server_reads("[" CANCEL "," GOOD_CALL "]");
    assert_int_equal(gate.ruling->count, 5);
    assert_text_contains(decisions[0].reply, "\"id\":null,\"error\"");
    assert_text_contains(decisions[1].reply, "\"id\":2,\"result\"");
    assert_int_equal(decisions[2].verdict, VERDICT_ALLOW);

    judge("[" BAD_CALL "," BAD_CALL "]");
    assert_server_reads(CANCEL);
}

static void strip_leaves_valid_json(UNUSED void **state)
{
    static const char *const cases[][4] = {
        { CALL("status", "'x':1"), CALL("status", ""), "/x", "1 unknown" },
        { CALL("status", "'x':1 , 'y':[2,3],'z':{}"), CALL("status", ""), "/x", "3 unknown" },
        { CALL("note", "'a/b':',','text':'hi','y':2,'z':3"), CALL("note", "'text':'hi'"), "/a~1b",
          "3 unknown" },
        { CALL("note", "'text':'hi','place':{'row':1,'col':2}"),
          CALL("note", "'text':'hi','place':{'row':1}"), "/place/col", "1 unknown" },
        { "[" CALL("status", "'x':1") "," BAD_CALL "]", "[" CALL("status", "") "," CANCEL "]", "/x",
          "1 unknown" },
    };

    start_gate(STRIP, TOOLS);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct decision *decision =
            assert_judged(cases[i][0], VERDICT_STRIP, "schema.unknown_argument");
        assert_server_reads(cases[i][1]);
        assert_text(decision->pointer, cases[i][2]);
        assert_text_contains(decision->reason, cases[i][3]);
    }
    assert_allowed(GOOD_CALL);
}

static void strip_refuses_what_is_left_invalid(UNUSED void **state)
{
    start_gate(STRIP, TOOLS);
    assert_denied(CALL("pair", "'a':1,'c':2"), "schema.minProperties");
    assert_denied(CALL("note", "'text':5,'c':2"), "schema.type");
    assert_server_reads(CANCEL);
}

static void strip_of_released_bytes_becomes_deny(UNUSED void **state)
{
    static const char call[] = CALL("note", "'text':'hi','x':1");
    size_t comma = strstr(call, ",'x'") - call;

    start_gate(STRIP "  on_violation: kill\n", TOOLS);
    assert_int_equal(judge_late(call, comma)->verdict, VERDICT_STRIP);
    assert_server_reads(CALL("note", "'text':'hi'"));

    const struct decision *decision = judge_late(call, comma + 1);
    assert_int_equal(decision->verdict, VERDICT_DENY);
    assert_text_contains(decision->reply, "argument /x");
    assert_spoiled_after(comma + 1);
}

static void harmless_head_is_completed(UNUSED void **state)
{
    size_t harmless = strlen("{'jsonrpc':'2.0','");

    start_gate(NULL, TOOLS);
    for (size_t released = 0; released <= strlen(BAD_CALL); released++) {
        assert_true(judge_late(BAD_CALL, released)->reply.len > 0);
        if (released <= harmless)
            assert_server_reads(CANCEL);
        else
            assert_spoiled_after(released);
    }
    judge_late("{ 'method': 'tools/call', 'params': {'name': 'note'}, 'jsonrpc': '2.0', 'id': 1}",
               strlen("{ 'method': '"));
    assert_server_reads("{'method':'notifications/callgate','jsonrpc':'2.0'}");
}

static void spoiled_batch_refuses_every_member(UNUSED void **state)
{
    static const char batch[] = "[" GOOD_CALL "," BAD_CALL ",{'id':3,'method':'tools/list'},"
                                "{'method':'notifications/initialized'}]";
    size_t second = strlen("[" GOOD_CALL ",");

    start_gate(NULL, TOOLS);
    const struct decision *decisions = judge_late(batch, second + 30);
    assert_spoiled_after(second + 30);
    assert_text_contains(decisions[0].reply, "wire.spoiled");
    assert_text_contains(decisions[1].reply, "schema.type");
    assert_text_contains(decisions[2].reply, "\"id\":3");
    assert_true(decisions[3].verdict == VERDICT_DENY && decisions[3].reply.len == 0);
    assert_false(conversation_awaits_list(gate.session.conversation));

    assert_int_equal(judge_late(batch, second + 1)->verdict, VERDICT_ALLOW);
    assert_true(!gate.ruling->spoiled && is_json(gate.ruling->replacement));
}

static void frame_that_was_not_kept_is_answered(UNUSED void **state)
{
    struct frame_hints hints = { .id = "\"big\"", .id_len = 5 };

    start_gate(NULL, TOOLS);
    struct judge_request request = { .server = policy_server_at(gate.policy, 0),
                                     .session = &gate.session,
                                     .facts = &gate.facts,
                                     .frame = { .len = 20 * MIB, .hints = &hints },
                                     .released = MIB };
    gate.ruling = judge_message(gate.judge, &request);
    assert_sound_ruling(&request);
    assert_true(gate.ruling->spoiled);
    assert_string_equal(gate.ruling->decisions->rule, "wire.too_large");
    assert_text_contains(gate.ruling->decisions->reply, "\"id\":\"big\"");
}

static void reply_has_the_id_as_written(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { CALL_AS("18446744073709551617", "note", ""), "\"id\":18446744073709551617,\"result\"" },
        { CALL_AS("1.0e1", "note", ""), "\"id\":1.0e1,\"result\"" },
        { CALL_AS("'\\u0030\\ud800'", "note", ""), "\"id\":\"\\u0030\\ud800\",\"result\"" },
        { "{'id':'a','method':'ping',oops}", "\"id\":\"a\",\"error\":{\"code\":-32700" },
        { "{'id':1,'id':2,'method':'ping'}", "\"id\":null,\"error\":{\"code\":-32600" },
        { "{'id':3,'method':'tools/call'}", "\"id\":3,\"error\":{\"code\":-32602" },
    };

    start_gate(NULL, TOOLS);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_text_contains(judge(cases[i][0])->reply, cases[i][1]);
}

static void reply_explains_without_quoting_values(UNUSED void **state)
{
    start_gate(NULL, TOOLS);
    struct text reply = judge(CALL("note", "'text':['hunter2']"))->reply;
    assert_text_contains(reply, "call to 'note' (rule schema.type, argument /text): expected");
    assert_text_contains(reply, "\"isError\":true}}");
    assert_null(memmem(reply.ptr, reply.len, "hunter2", 7));

    reply = judge("{'id':1,'method':'tools/call','params':{'name':'note','_meta':{"
                  "'io.modelcontextprotocol/protocolVersion':'2026-07-28'}}}")
                ->reply;
    assert_text_contains(reply, "\"isError\":true,\"resultType\":\"complete\"}}");
}

static void add_repeated(struct buf *out, const char *piece, int count)
{
    while (count--)
        buf_add_string(out, piece);
}

static void reply_fits_a_pipe_whatever_it_must_quote(UNUSED void **state)
{
    static const char *const pieces[] = { "\\ud800", "\\u202e", "\\\\", "\xf0\x9f\x8c\xbf", "x" };

    for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
        AUTO(buf_free) struct buf name = { 0 };
        AUTO(buf_free) struct buf tools = { 0 };
        AUTO(buf_free) struct buf call = { 0 };

        add_repeated(&name, pieces[i], 128);
        buf_printf(&tools, "[{'name':'%s','inputSchema':{}}]", name.ptr);
        buf_printf(&call, "{'id':'%*s','method':'tools/call','params':{'name':'%s','arguments':{'",
                   WIRE_MAX_ID - 2, "", name.ptr);
        add_repeated(&call, "\\u0001", 5000);
        buf_add_string(&call, "':1}}}");
        start_gate(NULL, tools.ptr);
        assert_in_range(assert_denied(call.ptr, "schema.unknown_argument")->reply.len, WIRE_MAX_ID,
                        PIPE_BUF);
    }
}

/* What the server reads in place of a frame must be beyond reproach. */
static void assert_replacement_passes(void)
{
    AUTO(buf_free) struct buf replacement = { 0 };

    buf_add_text(&replacement, gate.ruling->replacement);
    if (gate.ruling->spoiled || strspn(buf_string(&replacement), " \n") == replacement.len)
        return;
    judge_bytes(buf_text(&replacement), (struct judge_request){ 0 });
    assert_int_equal(gate.ruling->replacement.len, 0);
}

static void any_damaged_byte_gives_a_sound_ruling(UNUSED void **state)
{
    static const char damage[] = "\"\\{}[],: 0A\r\xff";
    AUTO(buf_free) struct buf line = { 0 };

    start_gate(STRIP, TOOLS);
    json_from_quotes(&line, "[" CALL("note", "'x':[],'text':'hi','y':0") ",0," BAD_CALL "]");
    for (size_t at = 0; at < line.len; at++) {
        char original = line.ptr[at];
        for (size_t i = 0; i < sizeof(damage); i++) {
            line.ptr[at] = damage[i];
            judge_bytes(buf_text(&line), (struct judge_request){ 0 });
            assert_replacement_passes();
        }
        line.ptr[at] = original;
        judge_bytes(buf_text(&line), (struct judge_request){ .released = at });
        assert_replacement_passes();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(server_reads_the_best_notification_that_fits),
        gate_test(trailing_message_becomes_a_line_of_its_own),
        gate_test(batch_keeps_its_innocent_members),
        gate_test(strip_leaves_valid_json),
        gate_test(strip_refuses_what_is_left_invalid),
        gate_test(strip_of_released_bytes_becomes_deny),
        gate_test(harmless_head_is_completed),
        gate_test(spoiled_batch_refuses_every_member),
        gate_test(frame_that_was_not_kept_is_answered),
        gate_test(reply_has_the_id_as_written),
        gate_test(reply_explains_without_quoting_values),
        gate_test(reply_fits_a_pipe_whatever_it_must_quote),
        gate_test(any_damaged_byte_gives_a_sound_ruling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
