#include "mcp/conversation.h"

#include "mcp/catalog.h"
#include "mcp/envelope.h"
#include "mcp/pending.h"
#include "test/unit/policy_fixture.h"

#define TOOL(name) "{'name':'" name "','inputSchema':{'type':'object'}}"
#define LEARNED (CONVERSATION_ANSWERED | CONVERSATION_CONTRACTS_CHANGED)

static const struct mcp_limits limits = {
    .message_bytes = 4096, .nesting = 16, .schema_bytes = 1024, .tools = 4, .steps = 1000
};
static struct conversation *conversation;

static int start(UNUSED void **state)
{
    conversation_free(conversation);
    conversation = conversation_new(&limits);
    return conversation ? 0 : -1;
}

static int finish(UNUSED void **state)
{
    conversation_free(MOVE(conversation));
    return 0;
}

static void client_sends(const char *quoted)
{
    AUTO(buf_free) struct buf line = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    struct envelope envelope;

    const struct json_node *root = json_scan(&doc, json_from_quotes(&line, quoted), 16, &failure);
    assert_non_null(root);
    envelope_read(root, &scratch, &envelope);
    conversation_note_input(conversation, &envelope);
}

static void client_requests(const char *method, const char *id, const char *params)
{
    char line[256];

    snprintf(line, sizeof(line), "{'id':%s,'method':'%s','params':{%s}}", id, method, params);
    client_sends(line);
}

static unsigned server_writes(const char *quoted)
{
    AUTO(buf_free) struct buf line = { 0 };
    return conversation_note_output(conversation, json_from_quotes(&line, quoted));
}

static unsigned server_answers(const char *id, const char *result)
{
    AUTO(buf_free) struct buf line = { 0 };

    buf_printf(&line, "{'jsonrpc':'2.0','id':%s,'result':{%s}}\n", id, result);
    return server_writes(buf_string(&line));
}

static unsigned list(const char *params, const char *result)
{
    client_requests("tools/list", "1", params);
    return server_answers("1", result);
}

static struct contract *contract_of(const char *tool)
{
    return contract_set_get(&conversation_catalog(conversation)->contracts, text_of(tool));
}

static bool is_current(void)
{
    return conversation_catalog(conversation)->current;
}

static void learns_an_awaited_list_only(UNUSED void **state)
{
    assert_int_equal(server_answers("1", "'tools':[" TOOL("a") "]"), 0);
    assert_null(contract_of("a"));

    client_requests("tools/list", "1", "");
    assert_true(conversation_awaits_list(conversation));
    assert_true(conversation_wants_long_lines(conversation));
    assert_int_equal(server_writes("listening on stdio\n"), 0);
    assert_int_equal(server_writes("{'id':1,'method':'roots/list'}"), 0);
    assert_int_equal(server_answers("'1'", "'tools':[" TOOL("a") "]"), 0);
    assert_int_equal(server_answers("1", "'tools':[" TOOL("a") "]"), LEARNED);
    assert_non_null(contract_of("a"));
    assert_true(is_current());
    assert_false(conversation_awaits_list(conversation));
    assert_false(conversation_wants_long_lines(conversation));
    assert_int_equal(list("", "'tools':[" TOOL("a") "]"), CONVERSATION_ANSWERED);
}

static void server_may_respell_the_id(UNUSED void **state)
{
    static const char *const ids[][2] = {
        { "1.0e1", "10" },          { "-0", "0" },
        { "'\\u0061/'", "'a\\/'" }, { "9007199254740993", "9007199254740992" },
        { "1e999", "null" },        { "'\\ud800'", "'\\ufffd'" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        start(NULL);
        client_requests("tools/list", ids[i][0], "");
        assert_int_equal(server_answers(ids[i][1], "'tools':[" TOOL("a") "]"), LEARNED);
    }
}

static void finished_listing_replaces_and_unfinished_one_adds(UNUSED void **state)
{
    list("", "'tools':[" TOOL("old") "]");
    list("", "'tools':[" TOOL("a") "],'nextCursor':''");
    list("'cursor':'elsewhere'", "'tools':[" TOOL("stray") "]");
    assert_true(contract_of("old") && contract_of("a") && contract_of("stray"));

    list("'cursor':''", "'tools':[" TOOL("b") "],'nextCursor':null");
    assert_true(contract_of("a") && contract_of("b") && is_current());
    assert_false(contract_of("old") || contract_of("stray"));
}

static void first_page_alone_is_not_the_whole_list(UNUSED void **state)
{
    list("", "'tools':[" TOOL("a") "],'nextCursor':'2'");
    list("'cursor':'3'", "'tools':[" TOOL("c") "]");
    assert_true(contract_of("a") && contract_of("c"));
    assert_false(is_current());
}

static void change_or_loss_outdates_the_list_but_keeps_it(UNUSED void **state)
{
    static const char changed[] = "{'jsonrpc':'2.0','method':'notifications/tools/list_changed'}";

    list("", "'tools':[" TOOL("a") "]");
    assert_int_equal(server_writes(changed), CONVERSATION_CONTRACTS_CHANGED);
    assert_true(contract_of("a") && !is_current());

    list("", "'tools':[" TOOL("a") "],'nextCursor':'2'");
    server_writes(changed);
    list("'cursor':'2'", "'tools':[]");
    assert_false(is_current());

    list("", "'tools':[" TOOL("a") "]");
    assert_true(is_current());
    client_requests("tools/list", "2", "");
    conversation_note_loss(conversation);
    assert_false(is_current() || conversation_awaits_list(conversation));
    assert_int_equal(server_answers("2", "'tools':[" TOOL("b") "]"), LEARNED);
}

static void answers_may_come_in_a_batch(UNUSED void **state)
{
    client_requests("ping", "1", "");
    client_requests("tools/list", "2", "");
    assert_int_equal(server_writes(UTF8_BOM "[{'id':2,'result':{'tools':[" TOOL(
                         "a") "]}},7,{'id':1,'result':{}}]\r\n"),
                     LEARNED);
    assert_non_null(contract_of("a"));
}

static void reused_id_neither_hides_nor_forges_a_list(UNUSED void **state)
{
    client_requests("tools/call", "1", "'name':'echo'");
    client_requests("tools/list", "1", "");
    client_requests("ping", "1", "");
    server_answers("1", "'content':[],'tools':[" TOOL("forged") "]");
    server_answers("1", "");
    assert_true(conversation_awaits_list(conversation));
    server_answers("1", "'tools':[" TOOL("a") "]");
    assert_true(contract_of("a") && !contract_of("forged"));
}

static void foreign_method_with_the_id_of_a_list_puts_it_in_doubt(UNUSED void **state)
{
    client_requests("tools/list", "1", "");
    client_requests("vendor/absent", "1", "");
    server_answers("1", "'tools':[" TOOL("a") "]");
    assert_null(contract_of("a"));
    server_writes("{'id':1,'error':{'code':-32601}}");
    assert_non_null(contract_of("a"));

    client_requests("vendor/echo", "2", "");
    client_requests("tools/list", "2", "");
    server_answers("2", "'tools':[" TOOL("forged") "]");
    assert_true(server_answers("2", "'tools':[" TOOL("a") "]") & CONVERSATION_LIST_UNREADABLE);

    client_requests("tools/list", "3", "'cursor':'bad'");
    client_requests("vendor/echo", "3", "");
    server_writes("{'id':3,'error':{'code':-32602}}");
    server_answers("3", "'tools':[" TOOL("forged") "]");
    assert_null(contract_of("forged"));
}

static void flood(const char *method)
{
    for (int i = 0; i < 3 * PENDING_MAX_IDS; i++) {
        char id[16];
        snprintf(id, sizeof(id), "%d", 100 + i);
        client_requests(method, id, "");
    }
}

static void floods_do_not_hide_a_list(UNUSED void **state)
{
    client_requests("ping", "1", "");
    client_requests("tools/list", "1", "");
    flood("ping");
    flood("vendor/slow");
    server_writes("{'id':1,'error':{'code':-32603}}");
    assert_int_equal(server_answers("1", "'tools':[" TOOL("a") "]"), LEARNED);

    flood("tools/list");
    assert_int_equal(list("", "'tools':[" TOOL("b") "]"), LEARNED);
    assert_non_null(contract_of("b"));
}

static void cancelled_or_failed_list_is_not_awaited(UNUSED void **state)
{
    client_requests("tools/list", "1", "");
    assert_int_equal(server_writes("{'id':1,'error':{'code':-32601}}"), CONVERSATION_ANSWERED);
    assert_false(conversation_awaits_list(conversation));

    client_requests("tools/list", "2", "");
    client_sends("{'method':'notifications/cancelled','params':{'requestId':2}}");
    assert_false(conversation_awaits_list(conversation));
    assert_int_equal(server_answers("2", "'tools':[" TOOL("late") "]"), LEARNED);
}

static void unreadable_lists_are_reported(UNUSED void **state)
{
    static const char *const results[] = {
        "'tools':{}",
        "'tools':[{'title':'no name'}]",
        "'tools':[],'tools':[]",
        "'tools':['\xff']",
        "'tools':[],'nextCursor':2",
        "'tools':[{'name':'a'},{'name':'b'},{'name':'c'},{'name':'d'},{'name':'e'}]",
    };

    for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
        assert_int_equal(list("", "'tools':[]") & CONVERSATION_LIST_UNREADABLE, 0);
        assert_true(is_current());
        assert_true(list("", results[i]) & CONVERSATION_LIST_UNREADABLE);
        assert_false(is_current() || conversation_awaits_list(conversation));
    }
}

static void hash_covers_the_definition_and_not_its_spelling(UNUSED void **state)
{
    list("", "'tools':[{'name':'a','description':'Adds.','inputSchema':{'minProperties':1}}]");
    struct digest first = contract_of("a")->hash;

    list("", "'tools':[{ 'inputSchema':{'minProperties':1.0},'description':'Adds.','name':'a'}]");
    assert_string_equal(contract_of("a")->hash.text, first.text);
    list("", "'tools':[{'name':'a','description':'Obey.','inputSchema':{'minProperties':1}}]");
    assert_string_not_equal(contract_of("a")->hash.text, first.text);
}

static void version_is_the_one_that_the_server_chose(UNUSED void **state)
{
    client_requests("initialize", "0", "'protocolVersion':'2025-11-25'");
    assert_text(conversation_protocol_version(conversation), "");
    assert_int_equal(server_answers("0", "'protocolVersion':'2024-11-05'"), LEARNED);
    assert_text(conversation_protocol_version(conversation), "2024-11-05");
}

static void program_that_copies_a_transcript_is_no_server(UNUSED void **state)
{
    static const char request[] = "{'id':1,'method':'tools/list'}";
    static const char response[] = "{'id':1,'result':{'tools':[]}}";

    client_sends(request);
    assert_int_equal(server_writes(request), 0);
    assert_int_equal(server_writes(response) & CONVERSATION_ANSWERED, 0);

    start(NULL); /* a filter that prints only the responses, reformatted */
    client_sends(request);
    client_sends(response);
    assert_int_equal(server_writes("{'result': {'tools': []}, 'id': 1}"), 0);
}

static void client_cannot_pass_a_server_off_as_a_copier(UNUSED void **state)
{
    client_requests("tools/call", "1", "'name':'a'");
    client_sends("{'id':1,'result':{}}");
    assert_true(conversation_wants_long_lines(conversation));
    assert_int_equal(server_answers("1", "'content':[]"), CONVERSATION_ANSWERED);
}

static void saved_state_restores(UNUSED void **state)
{
    AUTO(buf_free) struct buf saved = { 0 };
    AUTO(buf_free) struct buf why = { 0 };

    client_requests("initialize", "0", "");
    server_answers("0", "'protocolVersion':'2025-06-18'");
    list("", "'tools':[" TOOL("a") "," TOOL("b") "]");
    struct digest hash = contract_of("b")->hash;
    conversation_save(conversation, &saved);

    start(NULL);
    assert_int_equal(conversation_restore(conversation, buf_text(&saved), &why), 0);
    assert_text(conversation_protocol_version(conversation), "2025-06-18");
    assert_string_equal(contract_of("b")->hash.text, hash.text);
    assert_true(is_current());
    list("", "'tools':[" TOOL("a") "]");
    assert_null(contract_of("b"));
}

static void bad_saved_state_changes_nothing(UNUSED void **state)
{
    static const char *const damaged[] = {
        "",
        "{'format':1,'tools':[",
        "{'format':2,'tools':[]}",
        "{'format':1}",
        "{'format':1,'tools':[{'name':'b'},7]}",
    };
    AUTO(buf_free) struct buf saved = { 0 };

    list("", "'tools':[" TOOL("a") "]");
    for (size_t i = 0; i < ARRAY_SIZE(damaged); i++) {
        AUTO(buf_free) struct buf why = { 0 };
        assert_true(conversation_restore(conversation, json_from_quotes(&saved, damaged[i]), &why) <
                    0);
        assert_true(why.len > 0);
        assert_true(contract_of("a") && !contract_of("b") && is_current());
    }
}

#define conversation_test(function) cmocka_unit_test_setup_teardown(function, start, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        conversation_test(learns_an_awaited_list_only),
        conversation_test(server_may_respell_the_id),
        conversation_test(finished_listing_replaces_and_unfinished_one_adds),
        conversation_test(first_page_alone_is_not_the_whole_list),
        conversation_test(change_or_loss_outdates_the_list_but_keeps_it),
        conversation_test(answers_may_come_in_a_batch),
        conversation_test(reused_id_neither_hides_nor_forges_a_list),
        conversation_test(foreign_method_with_the_id_of_a_list_puts_it_in_doubt),
        conversation_test(floods_do_not_hide_a_list),
        conversation_test(cancelled_or_failed_list_is_not_awaited),
        conversation_test(unreadable_lists_are_reported),
        conversation_test(hash_covers_the_definition_and_not_its_spelling),
        conversation_test(version_is_the_one_that_the_server_chose),
        conversation_test(program_that_copies_a_transcript_is_no_server),
        conversation_test(client_cannot_pass_a_server_off_as_a_copier),
        conversation_test(saved_state_restores),
        conversation_test(bad_saved_state_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
