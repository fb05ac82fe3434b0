/* Approvals, grants and the decision service. */
#include <errno.h>
#include <openssl/pem.h>

#include "policy/approvals.h"
#include "policy/grants.h"
#include "test/unit/history_fixture.h"

#define GUARDED RULES("    pay: {approval: {ttl: 10m}}\n    'p*': {approval: true}\n")
#define PAY CALL("pay", "'to':'bob','sum':5")

static char last_id[APPROVAL_ID_LEN + 1];
static char events[256];
static char served[64 * KIB];

static void note_event(UNUSED void *context, UNUSED const struct session *session,
                       const struct policy_event *event)
{
    assert_string_equal(event->event, "approval");
    assert_null(strstr(event->reason, "bob"));
    snprintf(events + strlen(events), sizeof(events) - strlen(events), "%s ", event->kind);
}

static void start_approvals(const char *yaml)
{
    gate.host.report = note_event;
    events[0] = '\0';
    start_history(yaml);
}

static void assert_pending(const char *call)
{
    const struct decision *decision = assert_denied(call, "approval.pending");

    assert_int_equal(decision->approval_id.len, APPROVAL_ID_LEN);
    memcpy(last_id, decision->approval_id.ptr, APPROVAL_ID_LEN);
}

static struct text serve(const char *verb)
{
    AUTO(buf_free) struct buf request = { 0 }, reply = { 0 };

    buf_printf(&request, "%s %s", verb, last_id);
    judge_serve_approvals(gate.judge, gate.now, buf_text(&request), &reply);
    assert_true(is_json(buf_text(&reply)));
    snprintf(served, sizeof(served), "%s", reply.ptr);
    return text_of(served);
}

static bool is_listed(void)
{
    return strstr(serve("show").ptr, last_id) != NULL;
}

static void a_release_passes_the_identical_call_once(UNUSED void **state)
{
    start_approvals(GUARDED);
    assert_pending(PAY);
    assert_text_contains(gate.ruling->decisions->reply, last_id);
    serve("release");
    assert_pending(CALL("pay", "'to':'bob','sum':6"));
    assert_pending(CALL("post", "'to':'bob','sum':5"));
    reconnect(101, "/opt/other");
    assert_pending(PAY);

    reconnect(102, "/opt/client");
    reload("\n" GUARDED);
    assert_allowed(CALL_AS("8", "pay", "'sum':5.0, 'to':'\\u0062ob'"));
    assert_pending(PAY);
    assert_string_equal(events, "released used ");
}

static void decisions_expire(UNUSED void **state)
{
    start_approvals(GUARDED);
    assert_pending(PAY);
    serve("deny");
    assert_denied(PAY, "approval.denied");
    pass_time(MINUTES(10));
    assert_false(is_listed());
    assert_pending(PAY);
    serve("release");
    gate.now.monotonic_ns += MINUTES(10);
    assert_pending(PAY);
    assert_string_equal(events, "denied released ");
}

static void a_release_outlasts_another_refusal(UNUSED void **state)
{
    start_approvals(RULES("    pay: {approval: true, rate: 1/min}\n"));
    assert_pending(CALL("pay", ""));
    serve("release");
    assert_pending(PAY);
    serve("release");
    assert_allowed(CALL("pay", ""));
    assert_denied(PAY, "rate.exceeded");
    pass_time(MINUTES(1));
    assert_allowed(PAY);
}

static void what_is_shown_is_masked_and_bounded(UNUSED void **state)
{
    AUTO(buf_free) struct buf call = { 0 };

    start_approvals(GUARDED);
    buf_printf(&call, CALL("pay", "'key':'x\\n\\u0041KIA%s','pad':'%40000s'"), "QW3ERT5YUI7OPA2S",
               "");
    assert_pending(call.ptr);
    assert_text_contains(serve("show"), "\"masked\":true");
    assert_null(strstr(served, "QW3ERT"));
    assert_null(strstr(served, "\"omitted\":0"));
    assert_text_contains(serve("erase"), "\"error\"");
}

static void audit_keeps_nothing(UNUSED void **state)
{
    start_approvals(RULES("    pay: {approval: true, mode: audit}\n    free: {approval: false}\n"));
    assert_pending(PAY);
    assert_false(is_listed());
    assert_allowed(CALL("free", ""));
}

static void a_flood_pushes_out_only_its_own(UNUSED void **state)
{
    char call[128], first[sizeof(last_id)];

    start_approvals(GUARDED);
    assert_pending(PAY);
    memcpy(first, last_id, sizeof(first));
    for (int i = 0; i < APPROVALS_MAX + APPROVALS_MAX_OF_IDENTITY; i++) {
        gate.session.party.caller.uid = i / (APPROVALS_MAX_OF_IDENTITY + 1);
        snprintf(call, sizeof(call), CALL("pay", "'sum':%d"), i);
        assert_denied(call, "approval.pending");
    }
    assert_int_equal(gate.ruling->decisions->approval_id.len, 0);
    memcpy(last_id, first, sizeof(first));
    assert_true(is_listed());
}

/* Grants */

struct signer {
    char private_pem[256];
    char public_pem[256];
};

static struct signer new_signer(void)
{
    struct signer signer = { 0 };
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    BIO *bio = BIO_new(BIO_s_mem());

    assert_true(PEM_write_bio_PrivateKey(bio, key, NULL, NULL, 0, NULL, NULL));
    assert_true(BIO_read(bio, signer.private_pem, sizeof(signer.private_pem) - 1) > 0);
    assert_true(PEM_write_bio_PUBKEY(bio, key));
    assert_true(BIO_read(bio, signer.public_pem, sizeof(signer.public_pem) - 1) > 0);
    BIO_free(bio);
    EVP_PKEY_free(key);
    return signer;
}

static void sign_payment(const struct signer *signer, int lifetime_s, struct buf *grant)
{
    start_approvals(GUARDED);
    assert_pending(PAY);
    struct text digest = { strstr(serve("show").ptr, "sha256:"), sizeof(struct digest) - 1 };
    uint64_t until_s = gate.now.unix_ns / NS_PER_S + lifetime_s;
    assert_int_equal(grant_sign(text_of(signer->public_pem), digest, until_s, grant),
                     -EKEYREJECTED);
    assert_int_equal(grant_sign(text_of(signer->private_pem), digest, until_s, grant), 0);
}

static const char *policy_with(struct buf *yaml, const struct buf *grant,
                               const struct signer *signer)
{
    buf_clear(yaml);
    buf_printf(yaml, GUARDED "grants: [%s]\n%s", grant->ptr, signer ? "approvers: " : "");
    if (signer)
        buf_add_json_string(yaml, text_of(signer->public_pem));
    return yaml->ptr;
}

static void a_grant_passes_once_until_it_expires(UNUSED void **state)
{
    AUTO(buf_free) struct buf grant = { 0 }, yaml = { 0 };
    const struct signer signer = new_signer();

    sign_payment(&signer, 3600, &grant);
    start_approvals(policy_with(&yaml, &grant, &signer));
    assert_pending(CALL("pay", "'to':'eve','sum':5"));
    reconnect(101, "/opt/other");
    assert_pending(PAY);
    reconnect(102, "/opt/client");
    assert_allowed(PAY);
    reload(yaml.ptr);
    pass_time(MINUTES(1));
    assert_pending(PAY);
    assert_string_equal(events, "grant_used ");

    start_approvals(yaml.ptr);
    pass_time(MINUTES(60));
    assert_pending(PAY);
}

static void grants_are_checked_at_load(UNUSED void **state)
{
    AUTO(buf_free) struct buf grant = { 0 }, yaml = { 0 }, log = { 0 };
    const struct signer signer = new_signer(), stranger = new_signer();

    sign_payment(&signer, -1, &grant);
    policy_with(&yaml, &grant, &signer);
    AUTO(policy_freep)
    struct policy *policy = load_policy(yaml.ptr, NULL, (struct policy_options){ 0 }, &log);
    assert_non_null(policy);
    assert_text_contains(buf_text(&log), "has expired");

    assert_load_fails(policy_with(&yaml, &grant, &stranger), "bad signature");
    assert_load_fails(policy_with(&yaml, &grant, NULL), "no 'approvers'");
    grant.ptr[strlen("callgate-grant-1.")] = '9';
    assert_load_fails(policy_with(&yaml, &grant, &signer), "bad signature");
    buf_truncate(&grant, grant.len - 1);
    assert_load_fails(policy_with(&yaml, &grant, &signer), "one whole line");
    assert_load_fails(GUARDED "grants: [callgate-grant-2.1]", "version 1");
    assert_load_fails(GUARDED "approvers: ['-----BEGIN x']", "Ed25519");
}

/* The decision service */

#define ASKING(settings)                                                                           \
    RULES("    pay: {ask: true}\n    refund: {ask: true, after: look}\n")                          \
    "roles: {staff: {caller: {uid: 1000}}}\n"                                                      \
    "decision_service: {url: 'http://127.0.0.1/v1/data/x', " settings "}\n"

static const struct decision *ask(int error, const char *quoted_answer)
{
    AUTO(buf_free) struct buf answer = { 0 };

    judge(PAY);
    assert_true(gate.ruling->needs_facts);
    snprintf(served, sizeof(served), "%s", gate.facts.first->question.subject.ptr);
    facts_answer(&gate.facts, gate.facts.first, error, json_from_quotes(&answer, quoted_answer));
    pass_time(NS_PER_S);
    judge(PAY);
    assert_false(gate.ruling->needs_facts);
    return gate.ruling->decisions;
}

static void only_true_allows(UNUSED void **state)
{
    static const char *const denials[] = { "{}", "{'result':false}", "{'result':'true'}",
                                           "{'result':{'allow':1}}" };

    start_history(ASKING("on_failure: allow"));
    assert_null(ask(0, "{'result':true}")->rule);
    assert_null(ask(0, "{'result':{'allow':true}}")->rule);
    for (size_t i = 0; i < ARRAY_SIZE(denials); i++)
        assert_string_equal(ask(0, denials[i])->rule, "service.denied");
    assert_text_contains(ask(0, "{'result':{'allow':false,'reason':'frozen'}}")->reason, "frozen");
    assert_text_contains(text_of(served), "\"roles\":[\"staff\"]");
    assert_null(strstr(served, "bob"));
}

static void shared_arguments_do_not_come_back(UNUSED void **state)
{
    start_history(ASKING("on_failure: deny, arguments: full"));
    const struct decision *denial = ask(0, "{'result':{'reason':'frozen'}}");
    assert_text_contains(text_of(served), "\"arguments\":{\"to\":\"bob\",\"sum\":5}");
    assert_text_contains(denial->reply, "frozen");
    assert_text(denial->reason, "the decision service denies it");

    judge(CALL("pay", "'to':['carol']"));
    facts_answer(&gate.facts, gate.facts.first, 0, TEXT("{\"result\":{\"reason\":\"not carol\"}}"));
    denial = assert_denied(CALL("pay", "'to':['carol']"), "service.denied");
    assert_null(memmem(denial->reply.ptr, denial->reply.len, "carol", strlen("carol")));
}

static void failures_follow_the_policy_unless_provoked(UNUSED void **state)
{
    start_history(ASKING("on_failure: deny"));
    assert_int_equal(ask(-ETIMEDOUT, "slow")->verdict, VERDICT_DENY);
    start_history(ASKING("on_failure: allow"));
    assert_int_equal(ask(-ETIMEDOUT, "slow")->verdict, VERDICT_ALLOW);
    assert_string_equal(gate.ruling->decisions->rule, "service.unavailable");
    assert_int_equal(ask(-ETIMEDOUT, "")->verdict, VERDICT_DENY);
    assert_int_equal(ask(-EMSGSIZE, "HTTP 413")->verdict, VERDICT_DENY);
    assert_int_equal(ask(0, "<html>")->verdict, VERDICT_DENY);

    judge("[" CALL_AS("1", "look", "") "," CALL_AS("2", "refund", "") "]");
    assert_int_equal(gate.ruling->decisions[1].verdict, VERDICT_DENY);
    assert_string_equal(gate.ruling->decisions[1].rule, "service.unavailable");
}

static void a_service_must_be_fully_described(UNUSED void **state)
{
    assert_load_fails(ASKING("timeout: 1s"), "on_failure");
    assert_load_fails(ASKING("on_failure: deny, timeout: 1m"), "at most 2s");
    assert_load_fails(RULES("    pay: {ask: true}\n"), "needs a 'decision_service'");
    assert_load_fails(RULES("") "decision_service: {url: 'file:///x', on_failure: deny}", "http");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(a_release_passes_the_identical_call_once),
        gate_test(decisions_expire),
        gate_test(a_release_outlasts_another_refusal),
        gate_test(what_is_shown_is_masked_and_bounded),
        gate_test(audit_keeps_nothing),
        gate_test(a_flood_pushes_out_only_its_own),
        gate_test(a_grant_passes_once_until_it_expires),
        gate_test(grants_are_checked_at_load),
        gate_test(only_true_allows),
        gate_test(shared_arguments_do_not_come_back),
        gate_test(failures_follow_the_policy_unless_provoked),
        gate_test(a_service_must_be_fully_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
