/* Time, callers, server output and reloads, for the tests of rules with a memory. */
#pragma once

#include "base/clock.h"
#include "base/timespec.h"
#include "test/unit/judge_fixture.h"

#define RULES(tools) ENTRY "  tools:\n    '*': allow\n" tools
#define MINUTES(count) (60 * NS_PER_S * (count))

/* Contracts that admit any arguments. */
static inline const char *lenient_tools(void)
{
    static const char *const names[] = { "t",        "t2",     "u",    "wipe",  "apply",
                                         "plan_all", "review", "read", "send",  "sign",
                                         "get_key",  "list",   "use",  "other", "pay",
                                         "post",     "free",   "look", "refund" };
    static char tools[4 * KIB];
    size_t len = 0;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        len += snprintf(tools + len, sizeof(tools) - len,
                        "%c{'name':'%s','inputSchema':{'additionalProperties':true}}",
                        i ? ',' : '[', names[i]);
    snprintf(tools + len, sizeof(tools) - len, "]");
    return tools;
}

static inline void set_caller(pid_t pid, const char *exe, uid_t uid)
{
    struct identity *caller = &gate.session.party.caller;

    *caller = (struct identity){ .pid = pid, .uid = uid, .start_ticks = 1 };
    snprintf(caller->exe, sizeof(caller->exe), "%s", exe);
    snprintf(caller->cmdline, sizeof(caller->cmdline), "%s --serve", exe);
}

static inline void start_history(const char *yaml)
{
    start_gate(yaml, lenient_tools());
    gate.now = (struct moment){ unix_ns(), NS_PER_S };
    strcpy(gate.session.party.workload, "/opt/server");
    set_caller(100, "/opt/client", 1000);
}

/* Another server process, with this client. Pid 0 is an unknown one. */
static inline void reconnect(pid_t pid, const char *exe)
{
    judge_end_session(gate.judge, &gate.session);
    assert_int_equal(judge_begin_session(gate.judge, &gate.session), 0);
    set_caller(pid, exe, 1000);
}

static inline void pass_time(uint64_t ns)
{
    gate.now.monotonic_ns += ns;
    gate.now.unix_ns += ns;
    judge_sweep(gate.judge, gate.now);
}

static inline void reload(const char *yaml)
{
    AUTO(buf_free) struct buf log = { 0 };
    struct policy *policy = load_policy(yaml, lenient_tools(), (struct policy_options){ 0 }, &log);

    if (!policy)
        fail_msg("%s", buf_string(&log));
    judge_set_policy(gate.judge, policy);
    policy_free(gate.policy);
    gate.policy = policy;
}

static inline void server_writes(const char *quoted)
{
    judge_note_output(gate.judge, policy_server_at(gate.policy, 0), &gate.session, gate.now,
                      json_from_quotes(&gate.line, quoted));
}

static inline void assert_load_fails(const char *yaml, const char *complaint)
{
    AUTO(buf_free) struct buf log = { 0 };

    assert_null(load_policy(yaml, NULL, (struct policy_options){ 0 }, &log));
    assert_text_contains(buf_text(&log), complaint);
}
