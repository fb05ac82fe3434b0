#include "policy/handles.h"

#include "base/clock.h"
#include "base/glob.h"
#include "policy/awaited.h"
#include "policy/clients.h"
#include "policy/preview_rules.h"

#define DEFAULT_TTL_NS (3600 * NS_PER_S)
#define EXPIRED_MEMORY_NS (3600 * NS_PER_S) /* for telling "expired" from "unknown" */
#define MAX_KEPT_NODES 4096

struct handle_rule {
    struct string_list from;
    struct result_pattern pattern; /* no steps if there is no `pointer` */
    const char *pointer;
    uint64_t ttl_ns;
    uint64_t source; /* of `from` and `pointer` as written, so the same after a reload */
};

/* An entry's rules, one for each source. */
struct handle_sources {
    struct handle_sources *next;
    const struct handle_rule *rule;
    uint64_t longest_ttl_ns;
};

static int read_from(const struct field *field, void *rule)
{
    return field_read_globs(field, &((struct handle_rule *)rule)->from);
}

static int read_pointer(const struct field *field, void *target)
{
    struct handle_rule *rule = target;

    rule->pointer = field->value->text;
    return result_pattern_read(field, &rule->pattern);
}

static int read_ttl(const struct field *field, void *rule)
{
    return field_read_duration(field, &((struct handle_rule *)rule)->ttl_ns);
}

int handle_rule_read(const struct field *field, struct handle_rule **ret)
{
    static const struct key keys[] = {
        { "from", read_from }, { "pointer", read_pointer }, { "ttl", read_ttl }, { 0 }
    };
    struct handle_rule *rule = arena_alloc(field->arena, 1, sizeof(*rule));
    if (!rule)
        return field_error(field, "out of memory");

    rule->ttl_ns = DEFAULT_TTL_NS;
    int r = field_read_mapping(field, keys, rule);
    if (r < 0)
        return r;
    if (rule->from.count == 0)
        return field_error(field, "'handle' needs 'from': the tools that return such values");
    rule->source = table_hash(text_of(rule->pointer));
    for (size_t i = 0; i < rule->from.count; i++)
        rule->source = key_with_text(rule->source, text_of(rule->from.items[i]));
    *ret = rule;
    return 0;
}

int handle_rule_verify(const struct handle_rule *rule, const struct guard *guard,
                       struct policy *policy, struct policy_server *server)
{
    struct handle_sources **link = &server->handle_sources;

    while (*link && (*link)->rule->source != rule->source)
        link = &(*link)->next;
    if (!*link)
        *link = arena_alloc(&policy->arena, 1, sizeof(**link));
    if (!*link)
        return tree_error(guard->path, guard->line, "out of memory");
    (*link)->rule = rule;
    (*link)->longest_ttl_ns = MAX((*link)->longest_ttl_ns, rule->ttl_ns);
    return clients_verify_affinity(guard, server, "handle");
}

/* Two programs under one entry do not share their handles; replicas do. */
static uint64_t key_of_source(const struct handle_rule *rule, const struct policy_server *server,
                              const struct session *session)
{
    return key_with_text(key_with_text(rule->source, text_of(server->name)),
                         text_of(session->party.workload));
}

bool handle_rule_check(const struct handle_rule *rule, struct call *call,
                       const struct json_node *value, struct text pointer)
{
    AUTO(buf_free) struct buf scratch = { 0 }, mend = { 0 };
    const struct client *client = client_find(call->ledger, call->session);
    uint64_t key = key_with_text(key_of_source(rule, call->server, call->session),
                                 handle_spelling(value, &scratch));
    uint64_t issued_ns = 0;

    if (clients_check_affinity(call, "handle"))
        return true;
    bool known = client && !scratch.failed && client_find_handle(client, key, &issued_ns);
    if (known && elapsed_ns(issued_ns, call->now) < rule->ttl_ns)
        return false;
    buf_add_string(&mend, "Call");
    for (size_t i = 0; i < rule->from.count; i++)
        buf_printf(&mend, "%s '%s'", i ? " or" : "", rule->from.items[i]);
    buf_printf(&mend, " %s, and use a value from its result exactly as it is.",
               known ? "again" : "first");
    return call_refuse(
        call, &(struct objection){
                  .rule = known ? "handle.expired" : "handle.unknown",
                  .pointer = pointer,
                  .reason = known ? TEXT("this value was returned too long ago")
                                  : TEXT("this value is not one that was returned to this client"),
                  .mend = buf_text(&mend) });
}

/* Learning */

static bool issues(const struct handle_rule *rule, struct text tool)
{
    for (size_t i = 0; i < rule->from.count; i++)
        if (glob_matches(rule->from.items[i], tool))
            return true;
    return false;
}

static bool is_producer(const struct policy_server *server, const struct target *target)
{
    if (!target || target->kind != TARGET_TOOL)
        return false;
    for (const struct handle_sources *source = server->handle_sources; source;
         source = source->next)
        if (issues(source->rule, target->name))
            return true;
    return false;
}

void handles_note_request(struct session *session, const struct policy_server *server,
                          const struct envelope *request, const struct target *target)
{
    /* A previewed write's turn ends with its answer. */
    bool is_followed = server->handle_sources || policy_server_preview(server)->repository;
    struct awaited_results *awaited = is_followed ? awaited_results_of(session) : NULL;

    if (awaited)
        awaited_note_request(awaited, request,
                             is_producer(server, target) ? target->name : TEXT(""));
}

struct issue {
    struct ledger *ledger;
    struct session *session;
    const struct policy_server *server;
    struct moment now;

    struct client *client;
    const struct producer *producer;
    uint64_t source;
    uint64_t life_ns;
};

static void take_value(void *context, struct text value)
{
    struct issue *issue = context;

    if (!echoes_hold(&issue->producer->echoes, value))
        client_add_handle(issue->ledger, issue->client, key_with_text(issue->source, value),
                          issue->life_ns, issue->now);
}

static void take_result(void *context, const struct producer *producer,
                        const struct json_node *result)
{
    const struct json_node *is_error = json_member(result, "isError");
    struct issue *issue = context;

    if (is_error && !json_is(is_error, JSON_KIND_FALSE) && !json_is(is_error, JSON_KIND_NULL))
        return;
    issue->producer = producer;
    issue->client = client_of(issue->ledger, issue->session, issue->now);
    for (const struct handle_sources *source = issue->server->handle_sources;
         source && issue->client; source = source->next) {
        const struct handle_rule *rule = source->rule;
        if (!issues(rule, (struct text){ producer->tool, producer->tool_len }))
            continue;
        issue->source = key_of_source(rule, issue->server, issue->session);
        issue->life_ns = source->longest_ttl_ns + EXPIRED_MEMORY_NS;
        harvest_result(result, rule->pointer ? &rule->pattern : NULL, take_value, issue);
    }
}

void handles_note_output(struct ledger *ledger, struct session *session,
                         const struct policy_server *server, struct moment now, struct text line)
{
    struct issue issue = { .ledger = ledger, .session = session, .server = server, .now = now };
    struct awaited_results *awaited = session->awaited;
    struct json_failure failure;

    if (!awaited || awaited->requests.count == 0)
        return;
    const struct json_node *root =
        json_scan(&awaited->doc, text_skip_bom(line), JSON_MAX_DEPTH, &failure);
    if (json_is(root, JSON_KIND_ARRAY))
        JSON_EACH_ELEMENT(answer, root)
            awaited_note_answer(awaited, answer, take_result, &issue);
    else
        awaited_note_answer(awaited, root, take_result, &issue);

    if (awaited->doc.node_capacity > MAX_KEPT_NODES) {
        json_doc_free(&awaited->doc);
        awaited->doc = (struct json_doc){ 0 };
    }
}

bool handles_await_output(const struct session *session)
{
    return session->awaited && session->awaited->expected;
}
