/* Roles, hours and order. */
#include "policy/clients.h"
#include "policy/zone.h"
#include "test/unit/history_fixture.h"

#define ROLES                                                                                      \
    "roles:\n  admin: [{caller: {uid: 0}}, {caller: {exe: '*/ops'}, workload: '/opt/*'}]\n"        \
    "  guest: {workload: /srv/demo}\n"

static void roles_pick_callers(UNUSED void **state)
{
    start_history(RULES("    wipe: {roles: [admin, guest]}\n") ROLES);
    assert_text_contains(assert_denied(CALL("wipe", ""), "role.missing")->reason, "'admin'");
    set_caller(100, "/opt/client", 0);
    assert_allowed(CALL("wipe", ""));
    set_caller(100, "/bin/ops", 1000);
    assert_allowed(CALL("wipe", ""));
    strcpy(gate.session.party.workload, "/srv/other");
    assert_denied(CALL("wipe", ""), "role.missing");
    set_caller(0, "", 0);
    assert_denied(CALL("wipe", ""), "role.missing");
    strcpy(gate.session.party.workload, "/srv/demo");
    assert_allowed(CALL("wipe", ""));
}

static void mistakes_stop_the_load(UNUSED void **state)
{
    assert_load_fails(RULES("    t: {roles: admn}\n") ROLES, "the nearest is 'admin'");
    assert_load_fails(RULES("    t: {roles: admin}\n"), "not defined");
    assert_load_fails(RULES("") "roles: {all: {}}", "needs a 'caller'");
    assert_load_fails(RULES("    t: {hours: {zone: ../../etc/passwd}}\n"), "takes a name");
    assert_load_fails(RULES("    t: {hours: {zone: Mars/Olympus}}\n"), "cannot read");
    assert_load_fails(RULES("    t: {hours: {from: '9:00', to: '09:00'}}\n"), "never open");
    assert_load_fails(RULES("    t: {hours: {from: '9:60'}}\n"), "time of day");
    assert_load_fails(RULES("    t: {hours: {days: mon-fry}}\n"), "the nearest is 'fri'");
    assert_load_fails(RULES("    t: {after: 'tag:x'}\n"), "never match");
    assert_load_fails(RULES("    t: {not_after: 'tag:x'}\n"), "never match");
    assert_load_fails(RULES("    t: {not_after: []}\n"), "empty list");
}

/* `opens` is NULL if it is open. */
static void assert_hours(const char *at, const char *opens)
{
    uint64_t opens_ns = 0;

    assert_true(parse_time(at, &gate.now.unix_ns));
    if (!opens) {
        assert_allowed(CALL("t", ""));
        return;
    }
    assert_true(parse_time(opens, &opens_ns));
    assert_int_equal(assert_denied(CALL("t", ""), "time.window")->retry_after_ms,
                     (opens_ns - gate.now.unix_ns) / NS_PER_MS);
}

static void hours_follow_the_wall_clock(UNUSED void **state)
{
    start_history(
        RULES("    t: {hours: {zone: Europe/Berlin, days: Mon-Fri, from: '9:00', to: '17:00'}}\n"));
    assert_hours("2027-03-26T08:00:00Z", NULL);
    assert_hours("2027-03-26T15:59:59Z", NULL);
    assert_hours("2027-03-26T16:00:00Z", "2027-03-29T07:00:00Z");
    assert_hours("2060-07-01T06:59:00Z", "2060-07-01T07:00:00Z");

    start_history(RULES("    t: {hours: {zone: Europe/Berlin, from: '2:15', to: '2:45'}}\n"));
    assert_hours("2027-03-28T00:00:00Z", "2027-03-29T00:15:00Z");
    assert_hours("2027-10-31T00:50:00Z", "2027-10-31T01:15:00Z");
}

static void windows_run_overnight_and_add_up(UNUSED void **state)
{
    start_history(RULES("    t: {hours: [{days: fri, from: '22:00', to: '6:00'}, {days: sun}]}\n"));
    assert_hours("2027-01-01T05:00:00Z", "2027-01-01T22:00:00Z");
    assert_hours("2027-01-02T05:59:00Z", NULL);
    assert_hours("2027-01-02T06:00:00Z", "2027-01-03T00:00:00Z");
    assert_hours("2027-01-03T23:59:59Z", NULL);
}

static void assert_zone_agrees_with_libc(const char *name)
{
    AUTO(arena_free) struct arena arena = { 0 };
    AUTO(buf_free) struct buf path = { 0 }, tzif = { 0 };
    const struct zone *zone;
    struct tm local;

    buf_printf(&path, "/usr/share/zoneinfo/%s", name);
    assert_int_equal(file_read(path.ptr, MIB, &tzif), 0);
    for (size_t len = 0; len < tzif.len; len++)
        assert_true(zone_parse((struct text){ tzif.ptr, len }, &arena, &zone) < 0);
    assert_int_equal(zone_parse(buf_text(&tzif), &arena, &zone), 0);
    setenv("TZ", name, 1);
    tzset();
    for (time_t at = 0; at < 130 * 365 * SECONDS_PER_DAY;) {
        struct zone_period period = zone_period_at(zone, at);
        assert_int_equal(period.offset_s, localtime_r(&at, &local)->tm_gmtoff);
        at = MIN(period.until_s, at + 20 * SECONDS_PER_DAY);
        assert_int_equal(period.offset_s, localtime_r(&(time_t){ at - 1 }, &local)->tm_gmtoff);
    }
}

static void zones_agree_with_libc(UNUSED void **state)
{
    static const char *const names[] = { "America/New_York",  "Australia/Lord_Howe",
                                         "Europe/Dublin",     "Asia/Kathmandu",
                                         "America/Nuuk",      "Asia/Jerusalem",
                                         "Africa/Casablanca", "Etc/GMT+5" };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_zone_agrees_with_libc(names[i]);
}

static void after_needs_a_call_that_passed(UNUSED void **state)
{
    start_history(RULES("    apply: {after: ['plan*', review]}\n    plan_all: deny\n"));
    assert_denied(CALL("plan_all", ""), "policy.tool_denied");
    assert_text_contains(assert_denied(CALL("apply", ""), "order.missing")->reason, "'plan*'");
    assert_allowed(CALL("review", ""));
    assert_allowed(CALL("apply", ""));
    reconnect(100, "/opt/client");
    assert_allowed(CALL("apply", ""));
    gate.session.party.caller.start_ticks++;
    assert_denied(CALL("apply", ""), "order.missing");
}

#define VAULT "- {name: vault, match: {exe: /v}, tags: {private: 'get*'}}\n"
#define MAIL                                                                                       \
    "- {name: mail, match: {exe: /m}, tools: {'*': allow,\n"                                       \
    "   send: {not_after: 'tag:private'}, sign: {after: 'get*'}}}\n"

/* The fixture judges by the first entry, so a reload that swaps them changes the server. */
static void not_after_reaches_across_servers(UNUSED void **state)
{
    start_history("version: 1\nservers:\n" MAIL VAULT);
    assert_allowed(CALL("send", ""));
    reload("version: 1\nservers:\n" VAULT MAIL);
    assert_allowed(CALL("get_key", ""));
    reload("version: 1\nservers:\n" MAIL VAULT);
    reconnect(100, "/opt/client");
    assert_denied(CALL("send", ""), "order.forbidden");
    assert_denied(CALL("sign", ""), "order.missing");

    reconnect(101, "/opt/client");
    assert_allowed(CALL("get_key", ""));
    assert_allowed(CALL("send", ""));
}

#define NO_SEND_AFTER_READ RULES("    send: {not_after: read}\n")

static void hints_and_batches_count(UNUSED void **state)
{
    start_history(RULES("    send: {not_after: 'hint:open_world'}\n"));
    judge("[" CALL_AS("1", "send", "") "," CALL_AS("2", "send", "") "]");
    assert_int_equal(gate.ruling->decisions[0].verdict, VERDICT_ALLOW);
    assert_string_equal(gate.ruling->decisions[1].rule, "order.forbidden");
}

static void unknown_callers_share_nothing(UNUSED void **state)
{
    start_history(NO_SEND_AFTER_READ);
    reconnect(0, "");
    assert_allowed(CALL("read", ""));
    pass_time(MINUTES(5000));
    assert_denied(CALL("send", ""), "order.forbidden");
    reconnect(0, "");
    assert_allowed(CALL("send", ""));
}

static void reconnect_as_this_process(uint64_t start_offset)
{
    reconnect(getpid(), "");
    assert_int_equal(identity_read_stat(getpid(), &gate.session.party.caller), 0);
    gate.session.party.caller.start_ticks += start_offset;
}

static void a_client_is_remembered_while_it_runs(UNUSED void **state)
{
    start_history(NO_SEND_AFTER_READ);
    for (uint64_t offset = 0; offset < 2; offset++) {
        reconnect_as_this_process(offset);
        assert_allowed(CALL("read", ""));
    }
    reconnect(0, "");
    pass_time(MINUTES(5000));
    reconnect_as_this_process(0);
    assert_denied(CALL("send", ""), "order.forbidden");
    reconnect_as_this_process(1);
    assert_allowed(CALL("send", ""));
}

static void a_full_table_refuses_and_evicts_nobody(UNUSED void **state)
{
    start_history(NO_SEND_AFTER_READ);
    for (pid_t pid = 1; pid <= CLIENTS_MAX; pid++) {
        gate.session.party.caller.pid = pid;
        assert_allowed(CALL("read", ""));
    }
    gate.session.party.caller.pid++;
    assert_denied(CALL("read", ""), "order.forbidden");
    gate.session.party.caller.pid = 1;
    assert_denied(CALL("send", ""), "order.forbidden");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gate_test(roles_pick_callers),
        gate_test(mistakes_stop_the_load),
        gate_test(hours_follow_the_wall_clock),
        gate_test(windows_run_overnight_and_add_up),
        gate_test(zones_agree_with_libc),
        gate_test(after_needs_a_call_that_passed),
        gate_test(not_after_reaches_across_servers),
        gate_test(hints_and_batches_count),
        gate_test(unknown_callers_share_nothing),
        gate_test(a_client_is_remembered_while_it_runs),
        gate_test(a_full_table_refuses_and_evicts_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
