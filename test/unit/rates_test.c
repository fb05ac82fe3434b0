#include "policy/rates.h"
#include "policy/tally.h"
#include "test/unit/history_fixture.h"

#define T CALL("t", "")

static void allow_times(size_t count, const char *call)
{
    while (count--)
        assert_allowed(call);
}

static void the_window_slides(UNUSED void **state)
{
    start_history(RULES("    t: {rate: 3/min}\n"));
    assert_allowed(T);
    pass_time(50 * NS_PER_S);
    allow_times(2, T);
    const struct decision *refusal = assert_denied(T, "rate.exceeded");
    assert_int_equal(refusal->retry_after_ms, 10000);
    assert_text_contains(refusal->reply, "in 10 s");
    pass_time(10 * NS_PER_S - 1);
    assert_int_equal(assert_denied(T, "rate.exceeded")->retry_after_ms, 1);
    pass_time(1);
    assert_allowed(T);
    assert_int_equal(assert_denied(T, "rate.exceeded")->retry_after_ms, 50000);
}

static void several_rules_count_a_call_once(UNUSED void **state)
{
    start_history(RULES("    t: {rate: [2/s, 4/5min]}\n    't*': {rate: 3/s}\n"));
    allow_times(2, T);
    assert_int_equal(assert_denied(T, "rate.exceeded")->retry_after_ms, 1000);
    allow_times(3, CALL("t2", ""));
    pass_time(NS_PER_S);
    allow_times(2, T);
    assert_int_equal(assert_denied(T, "rate.exceeded")->retry_after_ms, 299000);
}

static void a_refused_call_costs_nothing(UNUSED void **state)
{
    start_history(RULES("    t: {rate: 1/h, after: u}\n"));
    assert_denied(T, "order.missing");
    assert_allowed(CALL("u", ""));
    assert_allowed(T);
}

static void an_identity_outlasts_its_processes(UNUSED void **state)
{
    start_history(RULES("    t: {rate: 1/h}\n    u: {rate: {limit: 1/h, per: server}}\n"));
    assert_allowed(T);
    assert_allowed(CALL("u", ""));
    reconnect(101, "/opt/client");
    assert_denied(T, "rate.exceeded");
    reconnect(102, "/opt/other");
    assert_allowed(T);
    assert_denied(CALL("u", ""), "rate.exceeded");
}

static void a_reload_keeps_the_count(UNUSED void **state)
{
    start_history(RULES("    t: {rate: 2/min}\n"));
    allow_times(2, T);
    reload(RULES("    u: deny\n    't*': {rate: 3/hour}\n"));
    assert_allowed(T);
    pass_time(MINUTES(30));
    assert_denied(T, "rate.exceeded");
}

static void budgets_last_a_day_or_a_client(UNUSED void **state)
{
    start_history(RULES("    t: {budget: 2}\n    u: {budget: 1/day}\n"));
    allow_times(2, T);
    assert_allowed(CALL("u", ""));
    pass_time(MINUTES(60));
    assert_text_contains(assert_denied(CALL("u", ""), "rate.budget")->reply, "23 h 0 min");
    pass_time(MINUTES(23 * 60));
    assert_allowed(CALL("u", ""));
    reconnect(100, "/opt/client");
    assert_int_equal(assert_denied(T, "rate.budget")->retry_after_ms, 0);
    reconnect(101, "/opt/client");
    assert_allowed(T);
}

#define READ(uri) "{'jsonrpc':'2.0','id':1,'method':'resources/read','params':{'uri':'" uri "'}}"

static void resources_are_counted_by_selector(UNUSED void **state)
{
    start_history(ENTRY "  resources: {'a:*': {rate: 1/h}, 'b:*': {rate: 1/h}}\n");
    assert_allowed(READ("a:1"));
    assert_denied(READ("a:2"), "rate.exceeded");
    assert_allowed(READ("b:1"));
}

static void invented_tools_fill_only_their_callers_room(UNUSED void **state)
{
    char call[128];

    start_gate(RULES("    't*': {rate: 1/h}\n") "  unknown_contract: allow\n", NULL);
    set_caller(100, "/opt/client", 1000);
    assert_int_equal(judge(T)->verdict, VERDICT_ALLOW);
    for (int i = 1; i <= RATES_MAX_TARGETS; i++) {
        snprintf(call, sizeof(call), CALL("t%d", ""), i);
        assert_int_equal(judge(call)->verdict,
                         i < RATES_MAX_TARGETS ? VERDICT_ALLOW : VERDICT_DENY);
    }
    assert_denied(T, "rate.exceeded");
    reconnect(101, "/opt/other");
    assert_int_equal(judge(T)->verdict, VERDICT_ALLOW);
    reconnect(100, "/opt/client");
    pass_time(MINUTES(60));
    assert_int_equal(judge(call)->verdict, VERDICT_ALLOW);
}

static void a_large_limit_holds_in_every_window(UNUSED void **state)
{
    enum {
        LIMIT = 20000,
        CALLS = 5 * LIMIT
    };
    static uint64_t times_ns[CALLS];
    AUTO(tally_free) struct tally tally = { 0 };
    const uint64_t window_ns = MINUTES(60);
    uint64_t now_ns = 0;

    for (size_t i = 0; i < CALLS; i++) {
        now_ns += i * 7919 % 100 * NS_PER_MS;
        uint64_t wait_ns = tally_wait_ns(&tally, LIMIT, window_ns, now_ns);
        times_ns[i] = now_ns += wait_ns;
        tally_reserve(&tally, now_ns, SIZE_MAX);
        tally_add(&tally, now_ns);
        assert_true(i < LIMIT ? wait_ns == 0 : now_ns - times_ns[i - LIMIT] >= window_ns);
        assert_true(!wait_ns || now_ns - times_ns[i - LIMIT] <= window_ns + window_ns / 64);
    }
    assert_true(tally_bytes(&tally) <= 64 * KIB);
}

static void mistakes_stop_the_load(UNUSED void **state)
{
    assert_load_fails(RULES("    t: {rate: 10}\n"), "needs a time");
    assert_load_fails(RULES("    t: {rate: 0/min}\n"), "such as 10/min");
    assert_load_fails(RULES("    t: {rate: 1/fortnight}\n"), "such as 10/min");
    assert_load_fails(RULES("    t: {rate: {per: server}}\n"), "no 'limit'");
    assert_load_fails(RULES("    t: {budget: {limit: 5, per: server}}\n"), "needs a time");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(the_window_slides),
        gate_test(several_rules_count_a_call_once),
        gate_test(a_refused_call_costs_nothing),
        gate_test(an_identity_outlasts_its_processes),
        gate_test(a_reload_keeps_the_count),
        gate_test(budgets_last_a_day_or_a_client),
        gate_test(resources_are_counted_by_selector),
        gate_test(invented_tools_fill_only_their_callers_room),
        gate_test(a_large_limit_holds_in_every_window),
        gate_test(mistakes_stop_the_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
