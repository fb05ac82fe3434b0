#include "cli/obstacles.h"

struct advice {
    const char *prefix; /* the first that fits applies */
    const char *text;
};

// clang-format off
static const struct advice for_rules[] = {
    { "schema.unknown_argument", "have the client leave that argument out, or set `unknown_arguments` to strip or allow for the tool" },
    { "schema.budget", "raise `limits.steps`" },
    { "argument.budget", "raise `limits.steps`" },
    { "schema.", "mend the client or the tool's schema; an entry in `exceptions` excuses the rule meanwhile" },
    { "contract.unknown_tool", "the server lists no such tool; have the client list the tools again" },
    { "contract.unknown", "give the entry `contracts`, or set `unknown_contract: allow`" },
    { "contract.drift", "review the definition with `callgate pin`, and accept it with `callgate pin --accept`" },
    { "contract.invalid", "mend the tool's schema in the server" },
    { "contract.", "read the definition with `callgate audit`; if it is harmless, set `on_poisoned: record` for the tool" },
    { "policy.affinity", "set `affinity: session` in the entry" },
    { "policy.", "allow it in the entry; `callgate explain` shows what denies it, and `callgate learn` drafts an entry" },
    { "wire.too_", "raise the bound under `limits`" },
    { "wire.", "mend the client; no exception can cover a message that cannot be read" },
    { "rate.", "raise the tool's `rate` or `budget`" },
    { "approval.", "have somebody ready to run `callgate approve`, or drop `approval` from the tool" },
    { "service.", "mend the decision service, or drop `ask` from the tool" },
    { "effect.", "add it to the entry's `effects`; `callgate learn` drafts the lists" },
    { "", "loosen the rule, which `callgate explain` shows, or excuse it in `exceptions`" },
};

static const struct advice for_gaps[] = {
    { "uncovered.tls_call", "restart the server, so that its probes are in place before it reads" },
    { "uncovered.tls", "its TLS library cannot be read; end TLS in a proxy in front of it" },
    { "uncovered.output", "its list of tools cannot be read; give the entry `contracts`" },
    { "uncovered.websocket", "have its clients use Streamable HTTP or stdio" },
    { "uncovered.", "its calls cannot be held, so they would pass unjudged; SECURITY.md says which ways of reading are covered" },
    { "stream.before_first_answer", "match it by `cmdline` or `exe`, so that it is gated from its first request" },
    { "connection.unsynced", "restart the server, or have its clients connect again" },
    { "result.unmasked", "its results would not be masked; with `on_failure: closed` its calls are refused instead" },
    { "list.", "have a client list the tools again, and raise `limits` if the list is over one" },
    { "response.", "have a client list the tools again, or give the entry `contracts`" },
    { "state.", "give the entry `contracts`, which need no saved state" },
    { "", "the `gap` record of this kind has the reason" },
};

/* Other losses hide no call. */
static const struct advice for_losses[] = {
    { "engine.restarted", "what the last engine had counted is gone; look through the records, then send the gate SIGHUP" },
    { "scope.invisible", "run the agent in the host's pid namespace" },
    { "table.full", "narrow the scope, then send the gate SIGHUP" },
    { "read.lost", "calls went unseen under load; give the agent more CPU, then send it SIGHUP" },
    { "write.lost", "lists of tools may have gone unseen under load; give the agent more CPU, then send it SIGHUP" },
    { "read.escaped", "calls went unseen; look through the records, then send the gate SIGHUP" },
    { "hold.", "calls went unjudged; give the agent more CPU, then send it SIGHUP" },
};
// clang-format on

static const char *advise(const struct advice *table, size_t count, struct text name)
{
    for (size_t i = 0; i < count; i++)
        if (text_starts_with(name, text_of(table[i].prefix)))
            return table[i].text;
    return NULL;
}

#define ADVISE(table, name) advise(table, ARRAY_SIZE(table), name)

struct search {
    struct obstacle base;
    void (*visit)(void *context, const struct obstacle *obstacle);
    void *context;
};

static void report(const struct search *search, struct obstacle obstacle)
{
    obstacle.kind = search->base.kind;
    obstacle.gate = search->base.gate;
    obstacle.server = search->base.server;
    search->visit(search->context, &obstacle);
}

/* Rule ids and kinds have no escapes. */
static struct text unquoted(const struct json_node *name)
{
    return json_is(name, JSON_KIND_STRING) ? (struct text){ name->start + 1, name->len - 2 }
                                           : TEXT("");
}

/* One that has ended would otherwise be an obstacle for a day, whatever the operator did. */
static bool is_outdated(const struct json_node *server)
{
    return member_flag(server, "reloaded_since");
}

static void find_contracts(const struct search *search, const struct json_node *server)
{
    uint64_t unchecked = member_count(server, "unchecked");

    if (!member_flag(server, "proven") || member_flag(server, "has_contracts") ||
        (member_count(server, "ended") && (unchecked == 0 || is_outdated(server))))
        return;
    report(search, (struct obstacle){ .count = unchecked,
                                      .advice = "have a client list the tools, by restarting it if "
                                                "need be, or give the entry `contracts`" });
}

static void find_charges(const struct search *search, const struct json_node *server)
{
    const struct json_node *charges = member_array(server, "charges");
    bool earlier = search->base.kind == OBSTACLE_EARLIER;

    JSON_EACH_ELEMENT(charge, charges) {
        struct text rule = unquoted(json_member(charge, "rule"));
        uint64_t open = member_count(charge, "open");
        uint64_t count = !earlier ? open : open ? 0 : member_count(charge, "earlier");
        if (count)
            report(search, (struct obstacle){ .tool = json_member(charge, "tool"),
                                              .rule = rule,
                                              .charge = charge,
                                              .count = count,
                                              .advice = earlier ? NULL : ADVISE(for_rules, rule) });
    }
}

static void find_drift(const struct search *search, const struct json_node *server)
{
    const struct json_node *drift = member_array(server, "drift");

    if (!member_flag(server, "drift_is_refused"))
        return;
    JSON_EACH_ELEMENT(item, drift)
        if (member_flag(item, "refused"))
            report(search,
                   (struct obstacle){ .tool = json_member(item, "tool"),
                                      .rule = unquoted(json_member(item, "kind")),
                                      .advice = ADVISE(for_rules, TEXT("contract.drift")) });
}

static void find_unnamed(const struct search *search, const struct json_node *server)
{
    if (member_flag(server, "named"))
        return;
    if (json_member(server, "workload"))
        report(search, (struct obstacle){ .advice = "add an entry that matches it, or take it out "
                                                    "of scope; `callgate learn` drafts one" });
    else if (!is_outdated(server))
        report(search, (struct obstacle){ .advice = "one without a workload ended before it could "
                                                    "be identified; send the gate SIGHUP" });
}

static void find_counted(const struct search *search, const struct json_node *counts,
                         const struct advice *table, size_t table_count)
{
    JSON_EACH_MEMBER(key, counts) {
        struct obstacle obstacle = { .rule = unquoted(key),
                                     .advice = advise(table, table_count, unquoted(key)) };
        if (obstacle.advice && json_read_count(key + 1, &obstacle.count))
            report(search, obstacle);
    }
}

static void find_gaps(const struct search *search, const struct json_node *server)
{
    if (!is_outdated(server))
        find_counted(search, member_object(server, "not_covered"), for_gaps, ARRAY_SIZE(for_gaps));
}

static void find_losses(const struct search *search, const struct json_node *watch)
{
    find_counted(search, member_object(watch, "losses"), for_losses, ARRAY_SIZE(for_losses));
    if (member_count(watch, "forgotten"))
        report(search, (struct obstacle){ .rule = TEXT("refusals.forgotten"),
                                          .count = member_count(watch, "forgotten"),
                                          .advice = "too many workloads have ended to keep their "
                                                    "would-be refusals; the records have them" });
}

void obstacles_each(const struct survey *survey, enum obstacle_kind kind,
                    void (*visit)(void *context, const struct obstacle *obstacle), void *context)
{
    static void (*const finders[OBSTACLE_KINDS])(const struct search *,
                                                 const struct json_node *) = {
        [OBSTACLE_CONTRACTS] = find_contracts,
        [OBSTACLE_REFUSAL] = find_charges,
        [OBSTACLE_DRIFT] = find_drift,
        [OBSTACLE_UNNAMED] = find_unnamed,
        [OBSTACLE_GAP] = find_gaps,
        [OBSTACLE_EARLIER] = find_charges,
    };

    SURVEY_EACH(gate, survey) {
        struct search search = { { .kind = kind, .gate = gate->pid }, visit, context };
        if (kind == OBSTACLE_LOSS) {
            find_losses(&search, json_member(gate->root, "watch"));
            continue;
        }
        JSON_EACH_ELEMENT(server, gate->servers) {
            search.base.server = server;
            finders[kind](&search, server);
        }
    }
}
