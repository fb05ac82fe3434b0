/* Pointers, rules on values, and the capture. Paths are answered from a table here; the tests of
 * the binary use real files. */
#include <errno.h>

#include "test/unit/judge_fixture.h"

#define OPEN_ENTRY ENTRY "  unknown_contract: allow\n  unknown_arguments: allow\n"
#define RULES(arguments) OPEN_ENTRY "  tools:\n    t: {arguments: {" arguments "}}\n"
#define ANY_TOOL "[{'name':'t','inputSchema':{}},{'name':'list_directory','inputSchema':{}}]"
#define T(arguments) CALL("t", arguments)

static void start(const char *yaml)
{
    start_gate(yaml, ANY_TOOL);
}

static void assert_denied_at(const char *call, const char *rule, const char *pointer)
{
    assert_text(assert_denied(call, rule)->pointer, pointer);
}

static void test_pointers(UNUSED void **state)
{
    start(RULES("/a/*/b: &x {equals: 1}, /c/1: *x, /d~1e: *x, /**/f: *x, /*_id: *x"));
    assert_allowed(T("'a':[{'b':1},{}],'c':[2,1.0],'g':{'f':'other type'},'idea':2"));
    assert_denied_at(T("'a':[{'b':1},{'b':2}]"), "argument.equals", "/a/1/b");
    assert_denied_at(T("'a':{'k':{'\\u0062':2}}"), "argument.equals", "/a/k/b");
    assert_denied_at(T("'c':[1,2]"), "argument.equals", "/c/1");
    assert_denied_at(T("'d/e':2"), "argument.equals", "/d~1e");
    assert_denied_at(T("'f':2"), "argument.equals", "/f");
    assert_denied_at(T("'g':[[{'f':2}]]"), "argument.equals", "/g/0/0/f");
    assert_denied_at(T("'User_ID':2"), "argument.equals", "/User_ID");
}

static void test_wrong_types(UNUSED void **state)
{
    start(RULES("/a/b: {glob: x}, /c/*: {glob: x}, /n: {glob: x, nullable: true}"));
    assert_allowed(T("'n':null"));
    assert_denied_at(T("'a':'x'"), "argument.type", "/a");
    assert_denied_at(T("'a':[{'b':'y'}]"), "argument.type", "/a");
    assert_denied_at(T("'a':{'b':['x']}"), "argument.type", "/a/b");
    assert_denied_at(T("'a':{'b':null}"), "argument.type", "/a/b");
    assert_denied_at(T("'c':'y'"), "argument.type", "/c");
}

static void test_case(UNUSED void **state)
{
    start(RULES("/task: {glob: x}, /**/deep: {glob: x}"));
    assert_denied_at(T("'task':'x','Task':'x'"), "argument.case", "/Task");
    assert_denied(T("'ta\\u017f\\u212a':'x'"), "argument.case");
    assert_allowed(T("'Deep':'x','subtask':'y'"));
    assert_denied(T("'Deep':'y'"), "argument.glob");
}

static void test_required_and_forbidden(UNUSED void **state)
{
    start(RULES("/a/*/b: {required: true, nullable: true}, /**/force: {forbid: true}"));
    assert_allowed(T("'a':[{'b':0}]"));
    assert_denied_at(T(""), "argument.required", "/a/*/b");
    assert_denied_at(T("'a':[]"), "argument.required", "/a/*/b");
    assert_denied_at(T("'a':[{'b':0},{}]"), "argument.required", "/a/1/b");
    assert_denied_at(T("'a':[{'b':null}]"), "argument.required", "/a/0/b");
    assert_denied_at(T("'a':[{'b':0,'force':null}]"), "argument.forbidden", "/a/0/force");
}

static void test_values(UNUSED void **state)
{
    start(RULES("/c: {one_of: [red, 5, '7', true]}, /r: {range: {min: 0, max: 9007199254740992}}, "
                "/l: {length: {min: 1, max: 2}}, /x: {regex: '^\\d+$'}, "
                "/s: {schema: {items: {type: integer}}}, /off: {no_shell: false}"));
    assert_allowed(T("'c':5.0,'r':9007199254740992,'l':'\\ud83d\\ude00é','x':'12','s':[1]"));
    assert_allowed(T("'c':'7','l':[1,2],'off':';'"));
    assert_text_contains(assert_denied(T("'c':7"), "argument.one_of")->reply, "red");
    assert_denied(T("'c':false"), "argument.one_of");
    assert_denied(T("'r':9007199254740993"), "argument.range");
    assert_denied(T("'r':-1e-400"), "argument.range");
    assert_denied(T("'l':''"), "argument.length");
    assert_denied(T("'l':[1,2,3]"), "argument.length");
    assert_denied(T("'x':'12\\n'"), "argument.regex");
    assert_denied_at(T("'s':[1,'a']"), "argument.schema", "/s/1");
}

static void test_host_lists(UNUSED void **state)
{
    start(RULES("/a: {url: {hosts: [Example.COM., '*.example.org', '0:0::1']}}, "
                "/d: {url: {deny_hosts: '10.*'}}"));
    assert_allowed(T("'a':'https://example.com:8443/','d':'http://localhost'"));
    assert_allowed(T("'a':'https://a.b.example.org'"));
    assert_allowed(T("'a':'http://[::1]'"));
    assert_text_contains(assert_denied(T("'a':'https://example.org'"), "url.host")->reply,
                         "*.example.org");
    assert_denied(T("'a':'https://example.com@example.net'"), "url.host");
    assert_denied(T("'a':'https://example.net\\\\.example.org'"), "url.invalid");
    assert_denied(T("'a':'ftp://example.com'"), "url.scheme");
    assert_denied(T("'d':'http://0xa000001'"), "url.host");
    assert_denied(T("'d':'http://[::ffff:a00:1]'"), "url.host");
}

static void test_a_secret_as_a_name_is_not_quoted(UNUSED void **state)
{
    AUTO(buf_free) struct buf call = { 0 };

    start(RULES("/**: {no_secret: true}"));
    buf_printf(&call, T("'a':{'ghp_%036d':1}"), 0);
    assert_denied_at(buf_string(&call), "argument.secret", "/a");
}

static void test_values_share_one_budget(UNUSED void **state)
{
    AUTO(buf_free) struct buf items = { 0 }, call = { 0 };

    start(RULES("/*/*: {regex: '^(a+)+$'}") "limits: {steps: 20000}\n");
    assert_allowed(T("'a':['aaa']"));
    assert_denied(T("'a':['aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!']"), "argument.budget");
    for (int i = 0; i < 2000; i++)
        buf_add_string(&items, "'a',");
    buf_printf(&call, T("'a':[%s'a']"), buf_string(&items));
    assert_denied(buf_string(&call), "argument.budget");
}

static void test_an_exception_excuses_one_rule(UNUSED void **state)
{
    start(RULES("/*: {no_shell: true, no_option: true}") "exceptions:\n"
                                                         "- {rule: argument.shell, until: "
                                                         "2400-01-01, reason: test}\n");
    assert_false(assert_denied(T("'a':';','b':';'"), "argument.shell")->enforced);
    assert_true(assert_denied(T("'a':';','b':'; -x'"), "argument.option")->enforced);
}

/* Returns the questions, each followed by a space, and answers that every path is itself. */
static struct text answer_paths(struct buf *asked, const char *call, int error)
{
    buf_clear(asked);
    judge(call);
    assert_true(gate.ruling->needs_facts);
    for (struct fact *fact = gate.facts.first; fact; fact = fact->next) {
        buf_printf(asked, "%s%.*s ", fact->question.kind == FACT_CLEAN_PATH ? "clean:" : "",
                   TEXT_ARGS(fact->question.subject));
        facts_answer(&gate.facts, fact, error, fact->question.subject);
    }
    return buf_text(asked);
}

static void test_paths_are_asked_for_in_one_round(UNUSED void **state)
{
    AUTO(buf_free) struct buf asked = { 0 };

    start(RULES("/*: {within: /r, deny_paths: [/r/keys/*, '*.pem']}"));
    assert_text(answer_paths(&asked, T("'a':'/r/a','b':'/r/b'"), 0), "/r/a /r /r/keys /r/b ");
    assert_allowed(T("'a':'/r/a','b':'/r/b'"));
    assert_text(answer_paths(&asked, T("'a':'~/../a'"), 0),
                "~/../a clean:~/../a ./~/../a clean:./~/../a /r /r/keys ");
    assert_denied(T("'a':'~/../a'"), "path.outside");
    answer_paths(&asked, T("'a':'/r/a'"), -ETIME);
    assert_denied(T("'a':'/r/a'"), "path.unresolved");
}

static void test_baseline_asks_for_no_facts(UNUSED void **state)
{
    start(OPEN_ENTRY "presets: [baseline]\n");
    judge(T("'path':'~/../a','url':'http://localhost','paths':['file:///a%20b']"));
    assert_false(gate.ruling->needs_facts);
    assert_denied(T("'filePath':'../../etc/./shadow'"), "path.denied");
}

static void test_rules_that_cannot_match(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { RULES("path: {glob: a}"), "the nearest is '/path'" },
        { RULES("/a/: {glob: a}"), "empty step" },
        { RULES("/a~b: {glob: a}"), "~0" },
        { RULES("/a*: {glob: a}"), "star" },
        { RULES("/a: {}"), "no rule" },
        { RULES("/a: {withn: /a}"), "the nearest is 'within'" },
        { RULES("/a: {within: data}"), "absolute" },
        { RULES("/a: {within: [/a/*]}"), "is a glob" },
        { RULES("/a: {within: []}"), "never match" },
        { RULES("/a: {within: roots}"), "has no 'roots'" },
        { RULES("/a: {deny_paths: .env}"), "the nearest is '*/.env'" },
        { RULES("/a: {url: pubic}"), "the nearest is 'public'" },
        { RULES("/a: {url: {schemes: 'https://'}}"), "the nearest is 'https'" },
        { RULES("/a: {url: {hosts: 'https://example.com'}}"), "never match" },
        { RULES("/a: {url: {hosts: '*.example.com:443'}}"), "never match" },
        { RULES("/a: {url: {hosts: localhost, public: true}}"), "not public" },
        { RULES("/a: {url: {hosts: a.org, deny_hosts: '*.org'}}"), "also denied" },
        { RULES("/a: {sql: readonly}"), "the nearest is 'read_only'" },
        { RULES("/a: {one_of: []}"), "never match" },
        { RULES("/a: {regex: '('}"), "cannot be used" },
        { RULES("/a: {range: {min: 2, max: 1.5}}"), "never match" },
        { RULES("/a: {length: {max: -1}}"), "whole number" },
        { RULES("/a: {range: {min: 1}, glob: a}"), "types differ" },
        { RULES("/a: {forbid: true, required: true}"), "never pass" },
        { RULES("/**/a: {required: true}"), "cannot be required" },
        { RULES("/a: {schema: {properties: {b: {maxLenght: 1}}}}"), "nearest is 'maxLength'" },
    };
    AUTO(buf_free) struct buf log = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (load_policy(cases[i][0], NULL, (struct policy_options){ 0 }, &log))
            fail_msg("loaded: %s", cases[i][0]);
        assert_text_contains(buf_text(&log), ":7: ");
        assert_text_contains(buf_text(&log), cases[i][1]);
    }
}

static void assert_captured(const char *call, const char *quoted)
{
    AUTO(buf_free) struct buf expected = { 0 };

    json_from_quotes(&expected, quoted);
    assert_text(assert_allowed(call)->captured, buf_string(&expected));
}

static void test_capture(UNUSED void **state)
{
    AUTO(buf_free) struct buf call = { 0 };

    start(OPEN_ENTRY "capture: [directories, hosts]\n");
    assert_captured(T("'text':'// code','n':1,'relative':'a/b','more':'/* code */'"), "");
    assert_captured(T("'e':[{'p':'/a/b/../f','u':'https://u:p@Example.com/x'},{'q':'/f'},"
                      "{'p':'/c/f'},{'p':'/a/g'}],'outDir':'/d/e'"),
                    "{'directories':{'/e/*/p':['/a','/c'],'/e/*/q':['/'],'/outDir':['/d/e']},"
                    "'hosts':{'/e/*/u':['example.com']}}");
    assert_captured(CALL("list_directory", "'path':'/a/b'"), "{'directories':{'/path':['/a/b']}}");
    buf_printf(&call, T("'p':'/ghp_%036d/f','u':'http://AKIA%016d.example.com'"), 0, 0);
    assert_captured(buf_string(&call), "{'directories':{'/p':['/[github_token]']},"
                                       "'hosts':{'/u':['[aws_access_key].example.com']}}");
    start(OPEN_ENTRY "capture: [hosts]\n");
    assert_captured(T("'p':'/a/b'"), "");
}

static void test_capture_is_bounded(UNUSED void **state)
{
    AUTO(buf_free) struct buf members = { 0 }, call = { 0 };

    start(OPEN_ENTRY "capture: [directories, hosts]\n");
    for (int i = 0; i < 200; i++)
        buf_printf(&members, "'p%d':'/directory/%d/f','u%d':'http://h%d.example',", i, i, i, i);
    buf_printf(&call, T("%s'n':1"), buf_string(&members));
    struct text captured = assert_allowed(buf_string(&call))->captured;
    assert_in_range(captured.len, 800, 899);
    assert_true(is_json(captured));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(test_pointers),
        gate_test(test_wrong_types),
        gate_test(test_case),
        gate_test(test_required_and_forbidden),
        gate_test(test_values),
        gate_test(test_host_lists),
        gate_test(test_a_secret_as_a_name_is_not_quoted),
        gate_test(test_values_share_one_budget),
        gate_test(test_an_exception_excuses_one_rule),
        gate_test(test_paths_are_asked_for_in_one_round),
        gate_test(test_baseline_asks_for_no_facts),
        gate_test(test_rules_that_cannot_match),
        gate_test(test_capture),
        gate_test(test_capture_is_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
