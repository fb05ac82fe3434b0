/* Policies in YAML, and the files that they lead to. Input, as parts: the policy, the tools in
 * loose JSON, the keys, and a time zone. */
#include "base/log.h"
#include "policy/explain.h"
#include "policy/zone.h"
#include "test/fuzz/sealed_policy.h"

#define CALL                                                                                       \
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"a\","          \
    "\"arguments\":{\"a\":\"/srv/a\",\"b\":[1,\"https://example.com\"],\"c\":{\"d\":null}}}}"

static void use_policy(const struct policy *policy)
{
    AUTO(buf_free) struct buf explanation = { 0 };
    BENCH(bench, policy);
    const struct explain_request request = { .policy = policy,
                                             .server = bench.server,
                                             .host = &(struct judge_host){ 0 },
                                             .workload = "",
                                             .now_unix_ns = SOME_MOMENT.unix_ns,
                                             .name = TEXT("a") };
    const struct frame frame = { TEXT(CALL), strlen(CALL), NULL };

    assert_int_equal(bench_judge(&bench, (struct judge_request){ .frame = frame })->count, 1);
    assert_int_equal(explain_target(&request, &explanation), 0);
    assert_printable(buf_text(&explanation));
}

static void check_zone(struct text part)
{
    AUTO(arena_free) struct arena arena = { 0 };
    const struct zone *zone;
    ISOLATED(tzif, part);

    if (zone_parse(tzif, &arena, &zone) < 0)
        return;
    for (int64_t unix_s = 0; unix_s < INT64_C(1) << 34; unix_s = 3 * unix_s + 1000)
        assert_true(zone_period_at(zone, unix_s).until_s > unix_s);
}

void fuzz_policy(struct text input)
{
    struct policy_texts texts;

    texts.yaml = take_part(&input);
    texts.tools = take_part(&input);
    texts.keys = take_part(&input);
    texts.zone = input;
    check_zone(texts.zone);

    log_error(0, "%s", "");
    AUTO(policy_freep) struct policy *policy = load_sealed_policy(texts);
    if (!policy)
        assert_true(log_last_error()[0]);
    else if (policy_server_count(policy))
        use_policy(policy);
}
