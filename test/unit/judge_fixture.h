/* A judge with one stream, and checks of what must hold for every ruling. */
#pragma once

#include <limits.h>

#include "policy/judge.h"
#include "test/unit/policy_fixture.h"
#include "json/json.h"

#define ENTRY "version: 1\nservers:\n- name: a\n"
#define CALL_AS(id, tool, arguments)                                                               \
    "{'jsonrpc':'2.0','id':" id ",'method':'tools/call','params':{'name':'" tool                   \
    "','arguments':{" arguments "}}}"
#define CALL(tool, arguments) CALL_AS("7", tool, arguments)
#define GOOD_CALL CALL_AS("1", "note", "'text':'hi'")
#define BAD_CALL CALL_AS("2", "note", "'text':5")

#define TOOLS                                                                                      \
    "[{'name':'note','inputSchema':{'type':'object','required':['text','level'],'properties':{"    \
    "'text':{'type':'string'},'level':{'default':1},'place':{'properties':{'row':{}}}}}},"         \
    "{'name':'status','inputSchema':{'type':'object'}},"                                           \
    "{'name':'pair','inputSchema':{'properties':{'a':{},'b':{}},'minProperties':2}},"              \
    "{'name':'broken','inputSchema':{'$ref':'#/nowhere'}},{'name':'bare'}]"

static struct {
    struct policy *policy;
    struct judge *judge;
    struct session session;
    struct facts facts;
    struct moment now;
    struct judge_host host; /* set it before start_gate() */
    struct buf line;
    const struct ruling *ruling;
} gate;

static inline int stop_gate(UNUSED void **state)
{
    if (gate.judge)
        judge_end_session(gate.judge, &gate.session);
    judge_free(MOVE(gate.judge));
    facts_clear(&gate.facts);
    policy_free(MOVE(gate.policy));
    buf_free(&gate.line);
    return 0;
}

#define gate_test(function) cmocka_unit_test_teardown(function, stop_gate)

static inline void start_gate(const char *yaml, const char *tools)
{
    AUTO(buf_free) struct buf log = { 0 };

    stop_gate(NULL);
    gate.policy =
        load_policy(yaml, tools, (struct policy_options){ .default_mode = MODE_ENFORCE }, &log);
    if (!gate.policy)
        fail_msg("%s", buf_string(&log));
    gate.judge = judge_new(gate.policy, &gate.host);
    assert_int_equal(judge_begin_session(gate.judge, &gate.session), 0);
}

static inline bool is_json(struct text text)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    return json_scan(&doc, text, JSON_DEFAULT_DEPTH, &failure) != NULL;
}

static inline void assert_sound_ruling(const struct judge_request *request)
{
    const struct ruling *ruling = gate.ruling;
    bool changes = false;

    for (size_t i = 0; i < ruling->count; i++) {
        const struct decision *decision = &ruling->decisions[i];
        struct text reply = decision->reply;
        changes |= decision->enforced && decision->verdict != VERDICT_ALLOW;
        if (reply.len == 0)
            continue;
        assert_true(decision->enforced && verdict_refuses(decision->verdict));
        assert_true(reply.len <= PIPE_BUF && is_json(reply));
        assert_ptr_equal(memchr(reply.ptr, '\n', reply.len), reply.ptr + reply.len - 1);
        assert_text_contains(reply, "callgate");
        assert_text_contains(reply, decision->rule);
    }
    assert_int_equal(ruling->replacement.len, changes ? request->frame.bytes.len : 0);
    if (ruling->replacement.len)
        assert_memory_equal(ruling->replacement.ptr, request->frame.bytes.ptr, request->released);
}

/* Judges each frame of `line`, and returns the first decision on the last one. */
static inline const struct decision *judge_bytes(struct text line, struct judge_request request)
{
    struct framer framer = { 0 };

    request.server = policy_server_at(gate.policy, 0);
    request.session = &gate.session;
    request.facts = &gate.facts;
    request.now = gate.now;
    while (line.len) {
        struct framer_step step = framer_feed(&framer, line);
        if (!step.ended && !framer_finish(&framer))
            break;
        request.frame =
            (struct frame){ { line.ptr + step.skipped, step.taken }, step.taken, &framer.hints };
        gate.ruling = judge_message(gate.judge, &request);
        if (!gate.ruling->needs_facts)
            facts_clear(&gate.facts);
        assert_sound_ruling(&request);
        line = text_skip(line, step.skipped + step.taken);
    }
    return gate.ruling->decisions;
}

static inline const struct decision *judge_as(const char *quoted, struct judge_request request)
{
    return judge_bytes(json_from_quotes(&gate.line, quoted), request);
}

static inline const struct decision *judge(const char *quoted)
{
    return judge_as(quoted, (struct judge_request){ 0 });
}

/* `rule` is "" for a plain allow. */
static inline const struct decision *assert_judged(const char *quoted, enum verdict verdict,
                                                   const char *rule)
{
    const struct decision *decision = judge(quoted);

    if (decision->verdict != verdict || !text_is(text_of(decision->rule), rule))
        fail_msg("%.200s: got %s '%s', expected %s '%s'", quoted, verdict_name(decision->verdict),
                 decision->rule ? decision->rule : "", verdict_name(verdict), rule);
    return decision;
}

static inline const struct decision *assert_allowed(const char *quoted)
{
    return assert_judged(quoted, VERDICT_ALLOW, "");
}

static inline const struct decision *assert_denied(const char *quoted, const char *rule)
{
    return assert_judged(quoted, VERDICT_DENY, rule);
}
