#include "policy/approvals.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "detect/secrets.h"
#include "policy/disclose.h"
#include "policy/grants.h"
#include "policy/ledger.h"

#define DEFAULT_TTL_NS (3600 * NS_PER_S)
#define MAX_SHOWN_BYTES (32 * KIB)
#define MAX_LIST_BYTES (96 * KIB)

struct approval_rule {
    uint64_t ttl_ns; /* 0: `approval: false` */
};

enum approval_state {
    APPROVAL_PENDING,
    APPROVAL_RELEASED,
    APPROVAL_DENIED,
};

struct approval_id {
    char text[APPROVAL_ID_LEN + 1];
};

struct approval {
    struct approval_id id;
    struct digest digest;
    uint64_t identity;
    enum approval_state state;
    uint64_t since_ns; /* in this state */
    uint64_t ttl_ns;

    struct buf server, tool; /* for events */
    struct buf parties;
    struct buf arguments; /* masked */
    size_t omitted_bytes;
    bool masked;
};

/* Reading */

static int read_ttl(const struct field *field, void *rule)
{
    return field_read_duration(field, &((struct approval_rule *)rule)->ttl_ns);
}

int approval_read(const struct field *field, void **ret)
{
    static const struct key keys[] = { { "ttl", read_ttl }, { 0 } };
    struct approval_rule *rule = *ret = arena_alloc(field->arena, 1, sizeof(*rule));
    bool wanted = true;
    if (!rule)
        return field_error(field, "out of memory");

    rule->ttl_ns = DEFAULT_TTL_NS;
    int r = field->value->kind == TREE_MAPPING ? field_read_mapping(field, keys, rule)
                                               : field_read_bool(field, &wanted);
    if (!wanted)
        rule->ttl_ns = 0;
    return r == 0 && wanted ? secrets_prepare() : r;
}

int approval_verify(UNUSED const struct guard *guard, struct policy *policy,
                    struct policy_server *server)
{
    policy->asks_approval |= server != &policy->unnamed_fallback;
    return grants_verify(policy);
}

/* Naming a call */

static void add_counted(struct buf *out, struct text part)
{
    buf_printf(out, "%zu:", part.len);
    buf_add_text(out, part);
}

/* The same on every node. Grants are signed over it, so a change here needs a new grant version. */
static int digest_call(const struct call *call, struct digest *ret)
{
    AUTO(buf_free) struct buf whole = { 0 };
    struct caller_name caller;

    caller_name_of(&call->session->party, &caller);
    buf_printf(&whole, "callgate call %u %u ", call->target.kind, caller.uid);
    add_counted(&whole, text_of(call->server->name));
    add_counted(&whole, text_of(call->session->party.workload));
    add_counted(&whole, caller.exe);
    add_counted(&whole, text_of(caller.script));
    add_counted(&whole, call->target.name);
    json_add_canonical(&whole, disclosed_arguments(call));
    return whole.failed ? -ENOMEM : digest_of(buf_text(&whole), ret);
}

/* Ids go into records, where a plain hash would let a reader test guesses at the arguments. */
static struct approval_id id_of(const struct digest *digest)
{
    struct approval_id id;

    snprintf(id.text, sizeof(id.text), "%016" PRIx64, table_hash(text_of(digest->text)));
    return id;
}

/* The table */

static void approval_free(struct approval *approval)
{
    buf_free(&approval->server);
    buf_free(&approval->tool);
    buf_free(&approval->parties);
    buf_free(&approval->arguments);
    free(approval);
}
DEFINE_AUTO(struct approval *, approval_free)

static void drop(struct ledger *ledger, struct approval *approval)
{
    table_remove(&ledger->approvals, text_of(approval->id.text));
    approval_free(approval);
}

void approvals_sweep(struct ledger *ledger, struct moment now)
{
    TABLE_EACH(entry, &ledger->approvals) {
        struct approval *approval = entry->value;
        if (elapsed_ns(approval->since_ns, now) >= approval->ttl_ns)
            drop(ledger, approval);
    }
}

void approvals_free(struct ledger *ledger)
{
    TABLE_EACH(entry, &ledger->approvals)
        approval_free(entry->value);
    table_free(&ledger->approvals);
}

static struct approval *find(struct ledger *ledger, const struct digest *digest)
{
    const struct approval_id id = id_of(digest);
    struct approval *approval = table_get(&ledger->approvals, text_of(id.text));

    return approval && strcmp(approval->digest.text, digest->text) == 0 ? approval : NULL;
}

/* An identity can push out only its own calls, and none that the operator has decided. */
static bool make_room(struct ledger *ledger, uint64_t identity)
{
    struct approval *oldest = NULL;
    size_t own = 0;

    TABLE_EACH(entry, &ledger->approvals) {
        struct approval *approval = entry->value;
        if (approval->identity == identity && approval->state == APPROVAL_PENDING && own++ == 0)
            oldest = approval;
    }
    if (own < APPROVALS_MAX_OF_IDENTITY && ledger->approvals.count < APPROVALS_MAX)
        return true;
    if (oldest)
        drop(ledger, oldest);
    return oldest != NULL;
}

static bool describe(struct approval *approval, const struct call *call)
{
    AUTO(buf_free) struct buf masked = { 0 };

    buf_add_string(&approval->server, call->server->name);
    if (call->target.kind == TARGET_TOOL)
        buf_add_text(&approval->tool, call->target.name);
    disclose_parties(&approval->parties, call);
    approval->masked = disclose_masked(&masked, disclosed_arguments(call));
    buf_add_text(&approval->arguments, text_clip(buf_text(&masked), MAX_SHOWN_BYTES));
    approval->omitted_bytes = masked.len - approval->arguments.len;
    return !masked.failed && !approval->parties.failed && !approval->arguments.failed;
}

static bool add_pending(const struct approval_rule *rule, struct call *call,
                        const struct digest *digest)
{
    struct table *approvals = &call->ledger->approvals;
    AUTO(approval_freep) struct approval *approval = malloc(sizeof(*approval));
    if (!approval)
        return false;

    *approval = (struct approval){ .id = id_of(digest),
                                   .digest = *digest,
                                   .identity = identity_key(call),
                                   .since_ns = call->now.monotonic_ns,
                                   .ttl_ns = rule->ttl_ns };
    struct text id = text_of(approval->id.text);
    return !table_get(approvals, id) && make_room(call->ledger, approval->identity) &&
           describe(approval, call) && table_put(approvals, id, approval) == 0 && MOVE(approval);
}

/* Judging */

static void refuse_for_lack_of_room(struct call *call)
{
    call_refuse(call,
                &(struct objection){
                    .rule = "approval.pending",
                    .reason = TEXT("it needs approval, and callgate has no room to note that"),
                    .mend = TEXT("Tell the operator, and try again later.") });
}

static void refuse_as_pending(struct call *call, const char *id)
{
    AUTO(buf_free) struct buf mend = { 0 };

    buf_printf(&mend,
               "Ask the operator to run 'callgate approve %s'. Once they have, repeat this call "
               "with identical arguments; it will then pass once.",
               id);
    call_refuse(call, &(struct objection){ .rule = "approval.pending",
                                           .reason = TEXT("it needs an operator's approval"),
                                           .mend = buf_text(&mend),
                                           .approval_id = text_of(id) });
}

static void refuse_as_denied(struct call *call, const char *id)
{
    call_refuse(call, &(struct objection){ .rule = "approval.denied",
                                           .reason = TEXT("the operator has denied it"),
                                           .mend = TEXT("Do not repeat it; tell the user."),
                                           .approval_id = text_of(id) });
}

/* A call that runs anyway has nothing to wait for, and its arguments need not be kept. */
static bool would_be_stopped(const struct call *call)
{
    return call->rules->settings[SETTING_MODE].value == MODE_ENFORCE &&
           !call_is_excused_from(call, "approval.pending");
}

void approval_check(const void *data, struct call *call)
{
    const struct approval_rule *rule = data;
    struct digest digest;

    if (!rule->ttl_ns)
        return;
    if (digest_call(call, &digest) < 0) {
        refuse_for_lack_of_room(call);
        return;
    }
    const struct approval_id id = id_of(&digest);
    struct approval *approval = find(call->ledger, &digest);
    if (approval &&
        elapsed_ns(approval->since_ns, call->now) >= MIN(approval->ttl_ns, rule->ttl_ns))
        drop(call->ledger, MOVE(approval));

    if (approval && approval->state == APPROVAL_DENIED)
        refuse_as_denied(call, id.text);
    else if ((approval && approval->state == APPROVAL_RELEASED) || grants_find(call, &digest))
        return;
    else if (approval || !would_be_stopped(call) || add_pending(rule, call, &digest))
        refuse_as_pending(call, id.text);
    else
        refuse_for_lack_of_room(call);
}

static void report(const struct judge_host *host, const struct session *session, const char *id,
                   struct policy_event event)
{
    char reason[128];

    snprintf(reason, sizeof(reason), "call %s %s", id, event.reason);
    event.event = "approval";
    event.reason = reason;
    if (host->report)
        host->report(host->context, session, &event);
}

static void report_use(struct call *call, const struct digest *digest, const char *kind,
                       const char *reason)
{
    const struct approval_id id = id_of(digest);

    report(call->host, call->session, id.text,
           (struct policy_event){ .kind = kind,
                                  .reason = reason,
                                  .server = call->server->name,
                                  .tool = call->target.kind == TARGET_TOOL ? call->target.name
                                                                           : TEXT("") });
}

void approval_commit(const void *data, struct call *call)
{
    const struct approval_rule *rule = data;
    struct ledger *ledger = call->ledger;
    struct digest digest;

    if (!rule->ttl_ns || ledger->last_approved_call == ledger->calls_passed + 1)
        return;
    ledger->last_approved_call = ledger->calls_passed + 1;
    if (digest_call(call, &digest) < 0) {
        refuse_for_lack_of_room(call);
        return;
    }
    struct approval *approval = find(ledger, &digest);
    const struct grant *grant = grants_find(call, &digest);
    if (approval && approval->state == APPROVAL_RELEASED)
        report_use(call, &digest, "used", "passed on the operator's release");
    else if (grant && grant_spend(grant, ledger))
        report_use(call, &digest, "grant_used", "passed on a signed grant");
    else if (grant)
        refuse_for_lack_of_room(call);
    if (approval && approval->state != APPROVAL_DENIED)
        drop(ledger, approval);
}

/* Serving the operator */

static void add_call(struct buf *reply, const struct approval *approval, struct moment now,
                     bool whole)
{
    static const char *const states[] = { "pending", "released", "denied" };

    buf_printf(reply, "{\"id\":\"%s\",\"state\":\"%s\",\"age_s\":%" PRIu64 ",%s", approval->id.text,
               states[approval->state], elapsed_ns(approval->since_ns, now) / NS_PER_S,
               buf_string(&approval->parties));
    if (whole) {
        buf_printf(reply, ",\"digest\":\"%s\",\"omitted\":%zu,\"masked\":%s,\"arguments\":",
                   approval->digest.text, approval->omitted_bytes,
                   approval->masked ? "true" : "false");
        buf_add_json_string(reply, buf_text(&approval->arguments));
    }
    buf_add_char(reply, '}');
}

static void serve_list(struct ledger *ledger, struct moment now, struct buf *reply)
{
    size_t listed = 0;

    buf_add_string(reply, "{\"calls\":[");
    TABLE_EACH(entry, &ledger->approvals) {
        if (reply->len > MAX_LIST_BYTES)
            break;
        buf_add_string(reply, listed++ ? "," : "");
        add_call(reply, entry->value, now, false);
    }
    buf_printf(reply, "],\"more\":%zu}", ledger->approvals.count - listed);
}

static const struct verb {
    struct text prefix;
    const char *event_kind; /* NULL if it only looks */
    const char *reason;
    enum approval_state state; /* APPROVAL_PENDING: leaves it as it is */
} verbs[] = {
    { TEXT("show "), NULL, NULL, APPROVAL_PENDING },
    { TEXT("release "), "released", "was released", APPROVAL_RELEASED },
    { TEXT("deny "), "denied", "was denied", APPROVAL_DENIED },
    { TEXT("signed "), "signed", "was given a signed grant", APPROVAL_PENDING },
};

static void serve_one(const struct verb *verb, struct approval *approval,
                      const struct judge_host *host, struct moment now, struct buf *reply)
{
    if (verb->state != APPROVAL_PENDING) {
        approval->state = verb->state;
        approval->since_ns = now.monotonic_ns;
    }
    if (verb->event_kind)
        report(host, NULL, approval->id.text,
               (struct policy_event){ .kind = verb->event_kind,
                                      .reason = verb->reason,
                                      .server = buf_string(&approval->server),
                                      .tool = buf_text(&approval->tool) });
    add_call(reply, approval, now, !verb->event_kind);
}

void history_serve_approvals(struct ledger *ledger, const struct judge_host *host,
                             struct moment now, struct text request, struct buf *reply)
{
    approvals_sweep(ledger, now);
    if (text_is(request, "list")) {
        serve_list(ledger, now, reply);
        return;
    }
    for (const struct verb *verb = verbs; verb < verbs + ARRAY_SIZE(verbs); verb++) {
        if (!text_starts_with(request, verb->prefix))
            continue;
        struct approval *approval =
            table_get(&ledger->approvals, text_skip(request, verb->prefix.len));
        buf_add_string(reply, "{\"calls\":[");
        if (approval)
            serve_one(verb, approval, host, now, reply);
        buf_add_string(reply, "],\"more\":0}");
        return;
    }
    buf_add_string(reply, "{\"error\":\"unknown request\"}");
}
