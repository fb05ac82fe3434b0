/* A ruling must be the same whoever does the labour, and a message must not wait for it for ever.
 */
#include "judge_fixture.h"

#include <errno.h>
#include <poll.h>

#include "engine/labourer.h"
#include "policy/labour.h"

#define STEPS "version: 1\nlimits: {steps: 1000000}\nservers:\n- name: a\n"
#define HEAD(tool) "{'jsonrpc':'2.0','id':7,'method':'tools/call','params':{'name':'" tool "'"
#define RUN "aaaaaaaaaaaaaaaa"
#define COSTLY(id) CALL_AS(id, "match", "'a':'" RUN "!'")

static struct buf message;

static void start(const char *yaml)
{
    AUTO(buf_free) struct buf tools = { 0 };

    buf_add_string(&tools, "{'jsonrpc':'2.0','id':0,'result':{'tools':");
    buf_add_string(&tools,
                   "[{'name':'list','inputSchema':{'properties':{'a':{'items':{'anyOf':["
                   "{'type':'null'},{'properties':{'n':{'type':'integer'}}}]}}}}},"
                   "{'name':'match','inputSchema':{'properties':{'a':{'pattern':'^(a+)+$'}}}},"
                   "{'name':'fork','inputSchema':{'$ref':'#/$defs/0','$defs':{");
    for (int i = 0; i < 15; i++)
        buf_printf(&tools, "'%d':{'allOf':[{'$ref':'#/$defs/%d'},{'$ref':'#/$defs/%d'}]},", i,
                   i + 1, i + 1);
    buf_printf(&tools, "'15':{}}}},{'name':'wide','inputSchema':{'required':['a'],'title':'%*s'}}]",
               (int)LABOUR_SCHEMA_BYTES, "");
    buf_add_string(&tools, "}}");
    start_gate(yaml, NULL);
    judge("{'jsonrpc':'2.0','id':0,'method':'tools/list'}");
    judge_note_output(gate.judge, policy_server_at(gate.policy, 0), &gate.session, gate.now,
                      json_from_quotes(&gate.line, buf_string(&tools)));
}

static const char *list_call(size_t count, const char *last)
{
    buf_clear(&message);
    buf_add_string(&message, HEAD("list") ",'arguments':{'a':[");
    while (count--)
        buf_add_string(&message, "{'n':1},");
    buf_printf(&message, "%s]}}}", last);
    return buf_string(&message);
}

static const char *long_call(const char *last)
{
    return list_call(LABOUR_MESSAGE_BYTES / strlen("{'n':1},"), last);
}

static struct judge_request request_for(const char *quoted)
{
    struct text line = json_from_quotes(&gate.line, quoted);

    return (struct judge_request){ .server = policy_server_at(gate.policy, 0),
                                   .session = &gate.session,
                                   .facts = &gate.facts,
                                   .frame = { line, line.len, NULL },
                                   .has_help = true };
}

static void describe(struct buf *out, const struct ruling *ruling)
{
    assert_false(ruling->needs_facts);
    for (const struct decision *d = ruling->decisions; d < ruling->decisions + ruling->count; d++)
        buf_printf(out, "%s %s %.*s %.*s %.*s;", verdict_name(d->verdict), d->rule ?: "-",
                   TEXT_ARGS(d->pointer), TEXT_ARGS(d->reason), TEXT_ARGS(d->reply));
    buf_add_text(out, ruling->replacement);
    facts_clear(&gate.facts);
}

static void expect(const char *quoted, size_t rounds, const char *outcome)
{
    AUTO(buf_free) struct buf helped = { 0 }, alone = { 0 };
    struct judge_request request = request_for(quoted);

    while (rounds--) {
        assert_true(judge_message(gate.judge, &request)->needs_facts);
        assert_true(gate.facts.awaits_labour);
        labour_do(gate.facts.labour, request.frame.bytes);
        facts_end_labour(&gate.facts, true);
    }
    describe(&helped, judge_message(gate.judge, &request));
    request.has_help = false;
    describe(&alone, judge_message(gate.judge, &request));
    assert_text_contains(buf_text(&helped), outcome);
    assert_string_equal(buf_string(&helped), buf_string(&alone));
}

static void labour_changes_no_ruling(UNUSED void **state)
{
    start(STEPS);
    expect(list_call(10, "null"), 0, "allow -");
    expect(long_call("null"), 2, "allow -");
    expect(long_call("{'n':'1'}"), 2, "deny schema.type");
    expect(long_call("{'m':1}"), 2, "deny schema.unknown_argument");
    expect(long_call("{'n':1,'n':2}"), 1, "deny wire.");
    expect(COSTLY("1"), 1, "deny schema.pattern");
    expect(CALL("match", "'a':'" RUN RUN "!'"), 1, "deny schema.budget");
    expect(HEAD("fork") "}}", 1, "allow -");
    expect("[" COSTLY("1") "," CALL("match", "'a':'a'") "," COSTLY("2") "]", 1, ";allow -");
    expect(CALL("wide", ""), 1, "deny schema.required");
    expect(CALL("wide", ""), 0, "deny schema.required");

    start(STEPS "  unknown_arguments: strip\n");
    expect(long_call("{'m':1}"), 2, "strip schema.unknown_argument");
}

/* Somewhere among these, the first steps are enough for the verdict but not for its explanation. */
static void a_first_try_that_runs_short_words_no_refusal(UNUSED void **state)
{
    start(STEPS);
    for (size_t count = 1000; count < 9000; count += 1000) {
        struct judge_request request = request_for(list_call(count, "{'n':'1'}"));
        const struct ruling *ruling = judge_message(gate.judge, &request);
        if (!ruling->needs_facts)
            assert_string_equal(ruling->decisions->rule, "schema.type");
        facts_clear(&gate.facts);
    }
}

static const char *rule_without_help(const char *quoted, bool hurried)
{
    struct judge_request request = request_for(quoted);

    assert_true(judge_message(gate.judge, &request)->needs_facts);
    facts_fail(&gate.facts, -ETIMEDOUT);
    request.hurried = hurried;
    const struct ruling *ruling = judge_message(gate.judge, &request);
    assert_int_equal(ruling->count, 1);
    facts_clear(&gate.facts);
    return ruling->decisions->rule;
}

static void what_is_left_undone_is_judged_or_refused(UNUSED void **state)
{
    start(STEPS);
    assert_null(rule_without_help(long_call("null"), false));
    assert_string_equal(rule_without_help(long_call("{'n':'1'}"), false), "schema.type");
    assert_string_equal(rule_without_help(long_call("null"), true), "wire.overload");
    assert_string_equal(rule_without_help(COSTLY("1"), true), "schema.budget");
}

struct job {
    struct facts facts;
    struct buf message;
    struct labourer *labourer;
};

static bool try_to_hire(struct job *job)
{
    struct judge_request request = request_for(long_call("null"));

    buf_clear(&job->message);
    buf_add_text(&job->message, request.frame.bytes);
    request.frame.bytes = buf_text(&job->message);
    request.facts = &job->facts;
    assert_true(judge_message(gate.judge, &request)->needs_facts);
    labourer_attend(&job->labourer, &job->facts, buf_text(&job->message));
    assert_int_equal(job->facts.labour_failed, !job->labourer);
    if (!job->labourer)
        facts_clear(&job->facts);
    return job->labourer != NULL;
}

static void pause_briefly(unsigned *pauses)
{
    assert_true(++*pauses < 60000);
    poll(NULL, 0, 1);
}

/* The sanitizer would see a thread read a message that was freed. */
static void labourers_are_few_and_come_back_whenever_dismissed(UNUSED void **state)
{
    struct job jobs[MAX_LABOURERS] = { 0 }, extra = { 0 };
    unsigned pauses = 0;

    start(STEPS);
    for (int round = 0; round < 3; round++) {
        for (struct job *job = jobs; job < jobs + MAX_LABOURERS; job++)
            while (!try_to_hire(job))
                pause_briefly(&pauses);
        assert_false(try_to_hire(&extra));
        for (size_t i = MAX_LABOURERS; i--;) {
            struct job *job = &jobs[i];
            for (; round > 0 && job->facts.awaits_labour; pause_briefly(&pauses))
                labourer_attend(&job->labourer, &job->facts, buf_text(&job->message));
            assert_false(job->facts.labour_failed);
            labourer_dismiss(MOVE(job->labourer), &job->facts, &job->message);
            facts_clear(&job->facts);
            assert_null(job->message.ptr);
        }
    }
    buf_free(&extra.message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(labour_changes_no_ruling),
        gate_test(a_first_try_that_runs_short_words_no_refusal),
        gate_test(what_is_left_undone_is_judged_or_refused),
        gate_test(labourers_are_few_and_come_back_whenever_dismissed),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    buf_free(&message);
    return failures;
}
