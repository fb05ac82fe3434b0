#include "test/unit/http_fixture.h"

#define PING "{'jsonrpc':'2.0','id':1,'method':'ping'}"
#define STATELESS "mcp-protocol-version: 2026-07-28\n"
#define META "'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28'}"
#define STATELESS_CALL(arguments)                                                                  \
    "{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'q','arguments':{" arguments   \
    "}," META "}}"
#define FOR_Q STATELESS "mcp-method: tools/call\nmcp-name: q\n"

/* The head alone, another request and a call must fare alike. */
#define assert_head(lines, rule)                                                                   \
    do {                                                                                           \
        connect_from("127.0.0.1", lines);                                                          \
        assert_posted("", rule);                                                                   \
        assert_posted(PING, rule);                                                                 \
        assert_posted(GOOD_CALL, rule);                                                            \
    } while (0)

#define assert_sent(lines, quoted, rule)                                                           \
    do {                                                                                           \
        connect_from("127.0.0.1", lines);                                                          \
        assert_posted(quoted, rule);                                                               \
    } while (0)

static void origins_are_compared_part_by_part(UNUSED void **state)
{
    start_gate(ENTRY "http: {origins: ['https://*.example.com', 'http://localhost:*']}", TOOLS);
    assert_head("", "");
    assert_head("origin: HTTPS://A.example.com:443\n", "");
    assert_head("origin: http://localhost:5173\n", "");
    assert_head("origin: https://a.example.com:8443\n", "http.origin");
    assert_head("origin: http://a.example.com\n", "http.origin");
    assert_head("origin: https://evil.test/.example.com\n", "http.origin");
    assert_head("origin: http://localhost:1@evil.test\n", "http.origin");
    assert_head("origin: https://evil.test, https://a.example.com\n", "http.origin");
    assert_head("origin: https://a.example.com\norigin: https://evil.test\n", "http.origin");
    assert_head("origin: \n", "http.origin");

    start_gate(ENTRY "http: {origins: '*'}", TOOLS);
    assert_head("origin: http://[::1]:1\n", "");
    assert_head("origin: null\n", "http.origin");
    start_gate(ENTRY "  http: {origins: ['null']}\nhttp: {origins: []}", TOOLS);
    assert_head("origin: null\n", "");
}

static void every_host_of_a_request_must_be_listed(UNUSED void **state)
{
    start_gate(ENTRY "http: {hosts: [localhost, '[::1]:80']}", TOOLS);
    assert_head("host: LocalHost.:9\n", "");
    assert_head("host: [::1]\n", "");
    assert_head("host: [::1]:81\n", "http.host");
    assert_head("host: [::1\n", "http.host");
    assert_head("", "http.host");
    assert_head("host: localhost\nhost: evil.test\n", "http.host");

    connect_from("127.0.0.1", "host: localhost\n");
    web.head.target = TEXT("http://localhost:8000/mcp");
    assert_posted(PING, "");
    web.head.target = TEXT("http://localhost@evil.test/mcp");
    assert_posted(PING, "http.host");
}

static void the_baseline_keeps_foreign_pages_off_loopback(UNUSED void **state)
{
    start_gate(ENTRY "presets: baseline", TOOLS);
    assert_head("host: mcp.example.com\n", "");
    assert_head("origin: http://127.0.0.1:6274\n", "");
    assert_head("origin: vscode-file://vscode-app\n", "");
    assert_head("origin: http://127.0.0.1.evil.test\n", "http.origin");
    assert_head("origin: null\n", "http.origin");
    assert_string_equal(gate.ruling->decisions->preset, "baseline");
    connect_from("10.0.0.2", "origin: https://chat.example.com\nhost: mcp.example.com\n");
    assert_posted(PING, "");
    connect_from("10.0.0.2", "origin: https://chat.example.com\nhost: localhost:8000\n");
    assert_posted(PING, "http.origin");

    start_gate(ENTRY "presets: baseline\nhttp: {origins: 'https://a.test'}", TOOLS);
    assert_head("origin: https://a.test\n", "");
    start_gate(ENTRY "presets: baseline\nhttp: {rebinding: allow}", TOOLS);
    assert_head("origin: https://a.test\n", "");
}

static void header_rules_add_up(UNUSED void **state)
{
    start_gate(ENTRY "  http: {headers: {X-Url: {url: public}}}\n"
                     "http: {headers: {x-tier: {required: true, one_of: [a, b]}}}\n"
                     "exceptions: [{rule: url.private, until: 2400-01-01}]",
               TOOLS);
    assert_head("x-tier: a\nx-url: https://example.com/\n", "");
    assert_head("x-tier: c\n", "http.header");
    assert_head("", "http.header");
    assert_head("x-tier: a\nx-tier: b\n", "http.header");
    assert_head("x-tier: a\nx_url: http://10.0.0.1/private\n", "http.header");
    assert_null(memmem(gate.ruling->replacement.ptr, gate.ruling->replacement.len, "10.0", 4));
}

static void head_rules_can_be_audited_and_never_kill(UNUSED void **state)
{
    start_gate(ENTRY "http: {hosts: a}\nexceptions: [{rule: http.host, until: 2400-01-01}]", TOOLS);
    connect_from("127.0.0.1", "");
    assert_true(post(PING)->excused && !gate.ruling->replacement.len);
    assert_posted(BAD_CALL, "schema.type");

    start_gate(ENTRY "http: {hosts: a}\nmode: audit", TOOLS);
    assert_head("", "http.host");
    assert_int_equal(gate.ruling->replacement.len, 0);

    start_gate(ENTRY "  on_violation: kill\nhttp: {hosts: a}", TOOLS);
    assert_true(post(PING)->enforced && !gate.ruling->kill);
    assert_allowed(GOOD_CALL);
}

static void headers_must_agree_with_the_body(UNUSED void **state)
{
    start_gate(ENTRY, "[{'name':'q','inputSchema':{}}]");
    assert_sent(FOR_Q, STATELESS_CALL(""), "");
    assert_sent(STATELESS "mcp-method: tools/call\nmcp-name: =?base64?cQ==?=\n", STATELESS_CALL(""),
                "");
    assert_sent(STATELESS "mcp-method: tools/call\nmcp-name: =?base64?cQ?=\n", STATELESS_CALL(""),
                "http.mismatch");
    assert_sent(STATELESS "mcp-method: tools/call\n", STATELESS_CALL(""), "http.mismatch");
    assert_sent("mcp-method: tools/call\nmcp-name: q\n", STATELESS_CALL(""), "http.mismatch");
    assert_sent(FOR_Q "mcp-name: q\n", STATELESS_CALL(""), "http.mismatch");
    assert_sent(FOR_Q, CALL("q", ""), "http.mismatch");
    assert_sent(STATELESS, "{'jsonrpc':'2.0','method':'notifications/cancelled'}", "");

    assert_sent("mcp-protocol-version: 2025-06-18\n", CALL("q", ""), "");
    assert_sent("mcp-method: tools/list\n", CALL("q", ""), "http.mismatch");
    assert_sent("mcp-name: other\n", CALL("q", ""), "http.mismatch");
}

static void marked_arguments_must_agree_too(UNUSED void **state)
{
    start_gate(ENTRY, "[{'name':'q','inputSchema':{'properties':{'n':{'x-mcp-header':'Count'},"
                      "'o':{'properties':{'r':{'x-mcp-header':'Region'}}}}}}]");
    assert_sent(FOR_Q "mcp-param-other: 1\n", STATELESS_CALL("'n':null"), "");
    assert_sent(FOR_Q "mcp-param-count: 42.0\n", STATELESS_CALL("'n':42"), "");
    assert_sent(FOR_Q "mcp-param-count: true\n", STATELESS_CALL("'n':true"), "");
    assert_sent(FOR_Q "mcp-param-region: =?base64?w6k=?=\n", STATELESS_CALL("'o':{'r':'\\u00e9'}"),
                "");
    assert_sent(FOR_Q "mcp-param-count: 1\n", STATELESS_CALL(""), "http.mismatch");
    assert_sent(FOR_Q, STATELESS_CALL("'o':{'r':'eu'}"), "http.mismatch");
    assert_true(text_is(gate.ruling->decisions->pointer, "/o/r"));
    assert_sent("", CALL("q", "'n':1"), "");
    assert_sent("mcp-param-count: 2\n", CALL("q", "'n':1"), "http.mismatch");
}

static void the_trace_is_the_headers_unless_meta_has_one(UNUSED void **state)
{
    start_gate(ENTRY, TOOLS);
    connect_from("127.0.0.1", "traceparent: outer\ntracestate: a=1\n");
    const struct decision *decision = post(PING);
    assert_true(text_is(decision->traceparent, "outer") && text_is(decision->tracestate, "a=1"));
    decision = post("{'id':1,'method':'ping','params':{'_meta':{'traceparent':'inner'}}}");
    assert_true(text_is(decision->traceparent, "inner") && decision->tracestate.len == 0);
}

static void mistakes_name_their_line(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "http: {origins: example.com}", "can never match" },
        { "http: {origins: 'https://example.com/'}", "can never match" },
        { "http: {hosts: []}", "no request could pass" },
        { "http: {headers: {'a b': {forbid: true}}}", "not the name of a header" },
        { "http: {headers: {a: {within: /x}}}", "unknown key 'within'" },
        { "http: {headers: {a: {equals: 5}}}", "in quotes" },
        { "callers: {by: jwt}", "go together" },
        { "callers: {header: a, unverified: deny}", "refuse everyone" },
        { "callers: {header: a, proxies: 10.0.0.1/8}", "bits set" },
        { "callers: {header: a, proxies: 10.0.0.0/33}", "takes addresses" },
        { "callers: {jwt: {issuer: a}}", "needs 'keys'" },
        { "roles: {a: {remote: {claims: {a: b}}}}", "can never match" },
        { "roles: {a: {remote: {header: a}}}\ncallers: {header: a}", "'proxies'" },
        { "roles: {a: {remote: {uid: 0}, caller: {uid: 0}}}", "can never match" },
        { "servers: [{name: a, http: {}, tools: {a: {after: b}}}]", "affinity: session" },
    };
    AUTO(buf_free) struct buf yaml = { 0 }, log = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        buf_clear(&yaml);
        buf_printf(&yaml, "version: 1\n%s", cases[i][0]);
        assert_null(load_policy(yaml.ptr, NULL, (struct policy_options){ 0 }, &log));
        assert_text_contains(buf_text(&log), ":2: ");
        assert_text_contains(buf_text(&log), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(origins_are_compared_part_by_part),
        gate_test(every_host_of_a_request_must_be_listed),
        gate_test(the_baseline_keeps_foreign_pages_off_loopback),
        gate_test(header_rules_add_up),
        gate_test(head_rules_can_be_audited_and_never_kill),
        gate_test(headers_must_agree_with_the_body),
        gate_test(marked_arguments_must_agree_too),
        gate_test(the_trace_is_the_headers_unless_meta_has_one),
        gate_test(mistakes_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
