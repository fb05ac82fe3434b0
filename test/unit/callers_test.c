#include <errno.h>
#include <openssl/hmac.h>
#include <sys/random.h>

#include "base/clock.h"
#include "test/unit/http_fixture.h"

#define STATUS CALL("status", "")
#define ONCE ENTRY "  tools: {status: {rate: 1/h}}\n"
#define VERSION(text) "[{'name':'status','description':'" text "','inputSchema':{}}]"

#define assert_from(address, lines, rule)                                                          \
    do {                                                                                           \
        connect_from(address, lines);                                                              \
        assert_posted(STATUS, rule);                                                               \
    } while (0)

static struct buf events, saved;

static void note_event(UNUSED void *context, UNUSED const struct session *session,
                       const struct policy_event *event)
{
    buf_printf(&events, "%s;", event->kind);
}

static int load_seen(UNUSED void *context, const char *name, struct buf *content)
{
    if (!strstr(name, ".seen.") || saved.len == 0)
        return -ENOENT;
    buf_add_text(content, buf_text(&saved));
    return 0;
}

static int save_seen(UNUSED void *context, UNUSED const char *name, struct text content)
{
    buf_clear(&saved);
    buf_add_text(&saved, content);
    return 0;
}

static int reset(UNUSED void **state)
{
    buf_free(&events);
    buf_free(&saved);
    gate.host = (struct judge_host){ .report = note_event, .load = load_seen, .save = save_seen };
    gate.now = (struct moment){ 0 };
    return stop_gate(NULL);
}

static void rates_go_by_address(UNUSED void **state)
{
    start_gate(ONCE, TOOLS);
    assert_from("10.0.0.2", "", "");
    assert_from("fd00::2", "", "");
    assert_string_equal(identify()->name, "fd00::2");
    assert_from("10.0.0.2", "x-forwarded-for: 10.0.0.3\n", "rate.exceeded");
    assert_false(identify()->verified);
    web.peer = (struct peer){ .family = PEER_UNIX, .uid = 7 };
    assert_string_equal(identify()->name, "uid:7");
    assert_true(identify()->verified);
}

static void a_made_up_session_names_nobody(UNUSED void **state)
{
    start_gate(ONCE "callers: {by: session}", TOOLS);
    assert_from("10.0.0.2", "mcp-session-id: a\n", "");
    assert_from("10.0.0.2", "mcp-session-id: b\n", "rate.exceeded");
    web.request.session_issued = true;
    assert_posted(STATUS, "");
    assert_string_equal(identify()->name, "session:3e23e8160039594a");
}

static void a_header_counts_only_from_a_proxy(UNUSED void **state)
{
    start_gate(ENTRY "callers: {header: X-User, proxies: [10.0.0.0/31], unverified: deny}", TOOLS);
    assert_from("10.0.0.1", "x-user: kim\n", "");
    assert_string_equal(identify()->name, "header:kim");
    assert_from("10.0.0.2", "x-user: kim\n", "caller.unverified");
    assert_string_equal(identify()->name, "10.0.0.2");
    assert_from("10.0.0.1", "x-user: kim\nx-user: root\n", "caller.unverified");
    assert_posted("", "caller.unverified");
    web.head.method = TEXT("OPTIONS");
    assert_posted("", "");
    assert_posted(STATUS, "caller.unverified");

    start_gate(ENTRY "callers: {header: X-Api-Key}", TOOLS);
    connect_from("10.0.0.1", "x-api-key: b\n");
    assert_string_equal(identify()->name, "header:#3e23e8160039594a");
}

static void an_unverified_name_gets_no_verified_role(UNUSED void **state)
{
    start_gate(ENTRY "  callers: {header: x-user}\n"
                     "  tools: {status: {roles: admin}, note: {roles: guest}}\n"
                     "callers: {header: x-user, proxies: unix}\n"
                     "roles:\n"
                     "  admin: [{remote: {header: kim}}, {caller: {uid: 0}}, {remote: {uid: 0}},\n"
                     "          {remote: {address: 'fd00::/8'}}]\n"
                     "  guest: {remote: {header: kim, unverified: true}}\n",
               TOOLS);
    gate.session.party.caller.pid = 1;
    assert_from("10.0.0.1", "x-user: kim\n", "role.missing");
    assert_posted(GOOD_CALL, "");
    assert_from("fd00::1", "", "");
    gate.session.party = (struct party){ 0 };
}

static void order_follows_the_caller_and_needs_affinity(UNUSED void **state)
{
    start_gate(ENTRY "  tools: {note: allow, status: {after: note}}\n", TOOLS);
    assert_from("10.0.0.2", "", "policy.affinity");

    start_gate(ENTRY "  affinity: session\n  tools: {note: allow, status: {after: note}}\n", TOOLS);
    assert_posted(GOOD_CALL, "");
    assert_from("10.0.0.3", "", "order.missing");
    for (int days = 0; days < 2; days++) {
        judge_end_session(gate.judge, &gate.session);
        judge_sweep(gate.judge, gate.now);
        gate.now.monotonic_ns += (days ? 86400 : 3600) * NS_PER_S;
        judge_sweep(gate.judge, gate.now);
        judge_sweep(gate.judge, gate.now);
        assert_int_equal(judge_begin_session(gate.judge, &gate.session), 0);
        assert_from("10.0.0.2", "", days ? "order.missing" : "");
    }
}

static void add_base64url(struct buf *out, const void *bytes, size_t len)
{
    unsigned char encoded[256];

    EVP_EncodeBlock(encoded, bytes, (int)len);
    for (const unsigned char *at = encoded; *at && *at != '='; at++)
        buf_add_char(out, (char)(*at == '+' ? '-' : *at == '/' ? '_' : *at));
}

static void connect_with_token(const uint8_t secret[32], unsigned serial)
{
    AUTO(buf_free) struct buf token = { 0 }, text = { 0 };
    const char *header = "{\"alg\":\"HS256\"}";
    unsigned char mac[32];

    buf_printf(&text, "{\"iss\":\"i\",\"aud\":\"a\",\"sub\":\"kim\",\"exp\":100,\"jti\":%u}",
               serial);
    add_base64url(&token, header, strlen(header));
    buf_add_char(&token, '.');
    add_base64url(&token, text.ptr, text.len);
    HMAC(EVP_sha256(), secret, 32, (unsigned char *)token.ptr, token.len, mac, NULL);
    buf_add_char(&token, '.');
    add_base64url(&token, mac, sizeof(mac));
    buf_clear(&text);
    buf_printf(&text, "authorization: bearer %s\n", token.ptr);
    connect_from("10.0.0.2", text.ptr);
}

static struct policy *policy_with_secret(uint8_t secret[32])
{
    AUTO(buf_free) struct buf text = { 0 }, log = { 0 };

    assert_int_equal(getrandom(secret, 32, 0), 32);
    buf_add_string(&text, "{\"kty\":\"oct\",\"k\":\"");
    add_base64url(&text, secret, 32);
    buf_add_string(&text, "\"}");
    struct memory_file keys = memory_file_of(buf_text(&text));
    buf_clear(&text);
    buf_printf(&text, ENTRY "callers: {jwt: {keys: %s, issuer: i, audience: a}}", keys.path);
    struct policy *policy = load_policy(text.ptr, TOOLS, (struct policy_options){ 0 }, &log);
    close(keys.fd);
    assert_non_null(policy);
    return policy;
}

static void switch_policy(struct policy *policy)
{
    judge_set_policy(gate.judge, policy);
    policy_free(gate.policy);
    gate.policy = policy;
}

static void a_cached_token_still_expires_and_loses_its_key(UNUSED void **state)
{
    uint8_t secret[32];

    start_gate(ENTRY, TOOLS);
    switch_policy(policy_with_secret(secret));
    connect_with_token(secret, 0);
    const struct remote first = *identify();
    assert_true(first.verified);
    for (unsigned serial = 1; serial < 10000; serial++) {
        connect_with_token(secret, serial);
        assert_memory_equal(identify(), &first, sizeof(first));
    }
    gate.now.unix_ns = 200 * NS_PER_S;
    assert_false(identify()->verified);
    gate.now.unix_ns = 0;
    assert_true(identify()->verified);
    switch_policy(policy_with_secret(secret));
    assert_false(identify()->verified);
}

static const char *rule_after_listing(const char *lines, const char *tools)
{
    judge_end_session(gate.judge, &gate.session);
    assert_int_equal(judge_begin_session(gate.judge, &gate.session), 0);
    connect_from("10.0.0.2", lines);
    identify();
    publish(&gate.session, tools);
    return post(STATUS)->rule ?: "";
}

static void each_credential_has_its_own_baseline(UNUSED void **state)
{
    start_gate(ENTRY "  on_drift: deny\n", NULL);
    assert_string_equal(rule_after_listing("authorization: a\n", VERSION("1")), "");
    assert_string_equal(rule_after_listing("x-api-key: b\n", VERSION("2")), "");
    assert_string_equal(rule_after_listing("", VERSION("3")), "");
    assert_string_equal(buf_string(&events), "baseline;");
    assert_string_equal(rule_after_listing("x-api-key: b\n", VERSION("3")), "contract.drift");
    assert_string_equal(rule_after_listing("", VERSION("2")), "contract.drift");

    start_gate(ENTRY "  on_drift: deny\n", NULL);
    assert_string_equal(rule_after_listing("authorization: a\n", VERSION("2")), "contract.drift");
}

static void a_fresh_token_does_not_lift_pinned_contracts(UNUSED void **state)
{
    AUTO(buf_free) struct buf text = { 0 };
    struct memory_file pinned = memory_file_of(json_from_quotes(&text, VERSION("1")));

    buf_clear(&text);
    buf_printf(&text, ENTRY "  contracts: %s\n", pinned.path);
    start_gate(text.ptr, NULL);
    close(pinned.fd);
    assert_string_equal(rule_after_listing("authorization: a\n", VERSION("1")), "");
    assert_string_equal(rule_after_listing("authorization: b\n", VERSION("2")), "contract.drift");
}

static bool answer_is_found(unsigned status)
{
    buf_clear(&events);
    judge_note_http_answer(gate.judge, policy_server_at(gate.policy, 0), &gate.session,
                           &web.request, status);
    return strcmp(buf_string(&events), "http.unauthenticated;") == 0;
}

static void an_open_public_server_is_found_once(UNUSED void **state)
{
    start_gate(ENTRY, TOOLS);
    connect_from("10.0.0.2", "");
    assert_false(answer_is_found(200));
    connect_from("8.8.8.8", "authorization: a\n");
    assert_false(answer_is_found(200));
    connect_from("8.8.8.8", "mcp-session-id: a\n");
    web.head.target = TEXT("/mcp?x&api_key=a");
    assert_false(answer_is_found(200));
    web.head.target = TEXT("/mcp?sessionId=a&token=");
    assert_false(answer_is_found(401));
    assert_true(answer_is_found(200));
    assert_false(answer_is_found(200));

    connect_from("10.0.0.2", "");
    set_address(web.peer.local_address, "2600::1");
    web.peer.local_port++;
    assert_true(answer_is_found(202));
}

#define caller_test(function) cmocka_unit_test_setup_teardown(function, reset, reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        caller_test(rates_go_by_address),
        caller_test(a_made_up_session_names_nobody),
        caller_test(a_header_counts_only_from_a_proxy),
        caller_test(an_unverified_name_gets_no_verified_role),
        caller_test(order_follows_the_caller_and_needs_affinity),
        caller_test(a_cached_token_still_expires_and_loses_its_key),
        caller_test(each_credential_has_its_own_baseline),
        caller_test(a_fresh_token_does_not_lift_pinned_contracts),
        caller_test(an_open_public_server_is_found_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
