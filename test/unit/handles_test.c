#include "policy/awaited.h"
#include "test/unit/history_fixture.h"

#define HANDLE(rule) RULES("    use: {arguments: {/id: {handle: " rule "}}}\n")
#define FROM_LIST HANDLE("{from: 'list*'}")
#define LIST CALL_AS("1", "list", "")
#define ANSWER(id, result) "{'jsonrpc':'2.0','id':" id ",'result':" result "}"
#define SAYING(text) "{'content':[{'type':'text','text':'" text "'}]}"
#define REQUEST(id, method, params)                                                                \
    "{'jsonrpc':'2.0','id':" id ",'method':'" method "','params':" params "}"

static const struct decision *use(const char *value)
{
    char call[256];

    snprintf(call, sizeof(call), CALL("use", "'id':%s"), value);
    return judge(call);
}

#define assert_known(value) assert_int_equal(use(value)->verdict, VERDICT_ALLOW)
#define assert_unknown(value) assert_text(text_of(use(value)->rule), "handle.unknown")

static void values_come_from_json_and_text(UNUSED void **state)
{
    start_history(FROM_LIST);
    assert_unknown("'s1'");
    assert_allowed(LIST);
    assert_true(session_wants_long_lines(&gate.session));
    server_writes(ANSWER("1", "{'structuredContent':{'a':[{'b':'s\\u0031'},42.0]},'content':["
                              "{'text':'{\\'id\\':\\'two words\\'}'},{'uri':'db://x'},"
                              "{'text':'Made (t-1), id=t-2 and #77.\\nmy file.txt'}]}"));
    const char *const known[] = { "'s1'",  "42", "'42'",          "'two words'", "'t-1'",
                                  "'t-2'", "77", "'my file.txt'", "'db://x'" };
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        assert_known(known[i]);
    assert_unknown("'two'");
    assert_unknown("'S1'");
    assert_unknown("'t'");
    assert_text(use("'a'")->pointer, "/id");
}

static void a_pointer_narrows_them(UNUSED void **state)
{
    start_history(HANDLE("{from: list, pointer: '/**/a~1b/*/0'}"));
    assert_allowed(LIST);
    server_writes(ANSWER("1", "{'structuredContent':{'a/b':[['x','no']],'d':{'a/b':{'k':['y']}},"
                              "'e':[['nor']]},'content':[{'text':'word'}]}"));
    assert_known("'x'");
    assert_known("'y'");
    assert_unknown("'no'");
    assert_unknown("'nor'");
    assert_unknown("'word'");
}

static void they_expire_and_belong_to_one_client(UNUSED void **state)
{
    start_history(HANDLE("{from: list, ttl: 10m}"));
    assert_allowed(LIST);
    server_writes(ANSWER("1", SAYING("h")));
    reconnect(101, "/opt/client");
    assert_unknown("'h'");
    reconnect(100, "/opt/client");
    assert_known("'h'");
    reload("\n" HANDLE("{from: list, ttl: 20m}"));
    pass_time(MINUTES(20) - 1);
    assert_known("'h'");
    pass_time(1);
    assert_string_equal(use("'h'")->rule, "handle.expired");
    pass_time(MINUTES(60));
    assert_unknown("'h'");
}

static void errors_echoes_and_other_tools_issue_none(UNUSED void **state)
{
    start_history(FROM_LIST);
    assert_allowed(LIST);
    server_writes(ANSWER("1", "{'isError':true,'content':[{'text':'failed'}]}"));
    assert_allowed(CALL_AS("1", "other", ""));
    server_writes(ANSWER("1", SAYING("foreign")));
    assert_allowed(CALL_AS("1", "list", "'q':'see x/Mine-1','key':'[\\'\\\\u0061b\\']','n':9.0"));
    server_writes(ANSWER("1", SAYING("mine-1 key ab 9 real")));
    assert_known("'real'");
    const char *const unknown[] = { "'failed'", "'foreign'", "'mine-1'", "'key'", "'ab'", "9" };
    for (size_t i = 0; i < ARRAY_SIZE(unknown); i++)
        assert_unknown(unknown[i]);
}

static void assert_cannot_pose_as_list(const char *first, const char *second, const char *third)
{
    start_history(FROM_LIST);
    assert_allowed(first);
    assert_allowed(second);
    assert_allowed(third ? third : CALL_AS("99", "other", ""));
    server_writes(ANSWER("1", SAYING("forged")));
    server_writes(ANSWER("1", SAYING("forged")));
    assert_unknown("'forged'");
    assert_allowed(LIST);
    server_writes(ANSWER("1", SAYING("real")));
    assert_known("'real'");
}

static void a_shared_id_proves_nothing(UNUSED void **state)
{
    assert_cannot_pose_as_list(LIST, CALL_AS("1", "other", ""), NULL);
    assert_cannot_pose_as_list(CALL_AS("1.0", "other", ""), LIST, NULL);
    assert_cannot_pose_as_list(REQUEST("'1'", "x/echo", "{}"), LIST, NULL);
    assert_cannot_pose_as_list(
        CALL_AS("1", "other", ""),
        "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':1}}", LIST);
}

static void a_provoked_error_frees_no_id(UNUSED void **state)
{
    start_history(FROM_LIST);
    assert_allowed(ANSWER("1", "{}"));
    assert_allowed(CALL_AS("1", "other", ""));
    server_writes("{'jsonrpc':'2.0','id':1,'error':{'code':-32600,'message':'unexpected'}}");
    assert_allowed(LIST);
    server_writes(ANSWER("1", SAYING("forged")));
    assert_unknown("'forged'");
}

static void a_flood_frees_no_id(UNUSED void **state)
{
    char ping[128];

    start_history(FROM_LIST);
    for (int id = 1; id <= AWAITED_MAX_REQUESTS + 1; id++) {
        snprintf(ping, sizeof(ping), REQUEST("%d", "ping", "{}"), id);
        assert_allowed(ping);
    }
    assert_allowed(LIST);
    server_writes(ANSWER("1", SAYING("forged")));
    assert_unknown("'forged'");
    assert_allowed(CALL_AS("'fresh'", "list", ""));
    server_writes(ANSWER("'fresh'", SAYING("real")));
    assert_known("'real'");
}

static void batches_and_tasks_issue_them(UNUSED void **state)
{
    start_history(FROM_LIST);
    judge("[" LIST "," CALL_AS("2", "list", "") "," CALL_AS("3", "list", "") "]");
    server_writes("[" ANSWER("3", SAYING("now")) "," ANSWER("1", "{'task':{'taskId':'A'}}") "]");
    server_writes(ANSWER("2", "{'resultType':'task','taskId':'B'}"));
    assert_false(session_awaits_output(&gate.session));

    assert_allowed(REQUEST("4", "tasks/get", "{'taskId':'B'}"));
    server_writes(ANSWER("4", "{'taskId':'C','result':" SAYING("forged") "}"));
    assert_allowed(REQUEST("4", "tasks/get", "{'taskId':'B'}"));
    server_writes(ANSWER("4", "{'taskId':'B','result':" SAYING("polled") "}"));
    assert_allowed(REQUEST("5", "tasks/result", "{'taskId':'A'}"));
    server_writes(ANSWER("5", "{'content':[{'text':'fetched'}],'_meta':{"
                              "'io.modelcontextprotocol/related-task':{'taskId':'A'}}}"));
    assert_known("'now'");
    assert_known("'polled'");
    assert_known("'fetched'");
    assert_unknown("'forged'");
}

static void the_oldest_give_way(UNUSED void **state)
{
    AUTO(buf_free) struct buf words = { 0 }, answer = { 0 };

    start_history(FROM_LIST);
    for (int page = 0; page < 3; page++) {
        buf_clear(&words);
        buf_clear(&answer);
        for (int i = 0; i < HARVEST_MAX_VALUES + 10; i++)
            buf_printf(&words, "%d-%d ", page, i);
        buf_printf(&answer, ANSWER("1", SAYING("%s")), words.ptr);
        assert_allowed(LIST);
        server_writes(answer.ptr);
    }
    assert_unknown("'0-0'");
    assert_known("'1-0'");
    assert_known("'2-32000'");
    assert_unknown("'2-32770'");
}

static void mistakes_stop_the_load(UNUSED void **state)
{
    assert_load_fails(HANDLE("{ttl: 1h}"), "needs 'from'");
    assert_load_fails(HANDLE("{from: a, pointer: id}"), "JSON Pointer");
    assert_load_fails(HANDLE("{from: a, pointer: /a~}"), "~0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(values_come_from_json_and_text),
        gate_test(a_pointer_narrows_them),
        gate_test(they_expire_and_belong_to_one_client),
        gate_test(errors_echoes_and_other_tools_issue_none),
        gate_test(a_shared_id_proves_nothing),
        gate_test(a_provoked_error_frees_no_id),
        gate_test(a_flood_frees_no_id),
        gate_test(batches_and_tasks_issue_them),
        gate_test(the_oldest_give_way),
        gate_test(mistakes_stop_the_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
