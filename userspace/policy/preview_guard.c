#include "policy/preview_guard.h"

#include <errno.h>

#include "policy/ledger.h"
#include "policy/preview_mapping.h"
#include "policy/preview_rules.h"
#include "policy/preview_turns.h"
#include "policy/roles.h"

#define MAX_ID 64

// clang-format off
static const char *const rule_ids[] = {
    "preview.pending", "preview.busy", "preview.unsure", "preview.unavailable",
    "preview.malformed", "preview.escape", "preview.conflict", "preview.stale",
    "preview.protected", "preview.entitlement", "preview.size", "preview.deletion",
    "preview.licence", "preview.secret", "preview.command", "preview.limit",
};
// clang-format on

bool guard_is_preview(const struct guard *guard)
{
    return guard->kind->check == preview_guard_check;
}

int preview_guard_verify(const struct guard *guard, UNUSED struct policy *policy,
                         struct policy_server *server)
{
    if (!guard->data || guard->preset || policy_server_preview(server)->repository)
        return 0;
    return tree_error(guard->path, guard->line,
                      "a tool's 'preview' needs 'preview: {repository: DIR}' in the entry '%s'",
                      server->name);
}

/* A tool does one thing, so mappings do not add up: the entry's most specific, or else a preset's.
 */
const struct guard *preview_guard_of(const struct call *call)
{
    const struct policy_server *layer;
    const struct guard *chosen = NULL;
    size_t best = 0;

    if (!policy_server_preview(call->server)->repository)
        return NULL;
    for (size_t i = 0; !chosen && (layer = server_layer(call->server, i)); i++) {
        const struct rule_set *set = &layer->sets[call->target.kind];
        for (const struct target_rule *rule = set->rules; rule < set->rules + set->count; rule++) {
            const struct guard *guard = rule->guards;
            while (guard && !guard_is_preview(guard))
                guard = guard->next;
            size_t rank =
                guard ? target_selector_rank(&rule->selector, call->server, &call->target) : 0;
            if (rank > best || (rank && rank == best && !chosen->data)) {
                chosen = guard;
                best = rank;
            }
        }
    }
    return chosen;
}

static bool is_write(const struct preview_mapping *mapping, const struct call *call)
{
    return mapping && preview_guard_of(call) == call->guard &&
           !preview_mapping_is_dry_run(mapping, call->arguments);
}

static void refuse_unmapped(struct call *call, const struct mapping_fault *fault)
{
    AUTO(buf_free) struct buf pointer = { 0 };

    json_add_pointer(&pointer, call->arguments, fault->where);
    call_refuse(call, &(struct objection){ .rule = "preview.unsure",
                                           .pointer = buf_text(&pointer),
                                           .reason = text_of(fault->reason),
                                           .mend = text_of(fault->mend) });
}

static void refuse_unavailable(struct call *call, int error)
{
    AUTO(buf_free) struct buf reason = { 0 };

    buf_printf(&reason, "the change could not be previewed: %s",
               strerrordesc_np(-error) ?: "unknown error");
    call_refuse(call, &(struct objection){
                          .rule = "preview.unavailable",
                          .reason = buf_text(&reason),
                          .mend = TEXT("Nothing was written. Repeat the call, and tell the user if "
                                       "this lasts.") });
}

static void begin_question(struct buf *out, const struct call *call)
{
    const struct party *party = &call->session->party;
    struct caller_name caller;

    caller_name_of(party, &caller);
    buf_printf(out, "{\"policy\":\"%s\",\"server\":", policy_hash(call->policy));
    buf_add_json_string(out, text_of(call->server->name));
    buf_add_string(out, ",\"caller\":");
    buf_add_json_string(out, text_of(party_is_remote(party) ? party->remote.name : caller.script));
    buf_add_string(out, ",\"roles\":");
    roles_add_held(out, call);
    /* If another write passes while this one waits, that makes it a new question. */
    buf_add_string(out, ",\"turn\":");
    buf_add_uint(out, turns_count(call));
    buf_add_string(out, ",\"operations\":");
}

static struct text string_of(const struct json_node *answer, const char *name, struct buf *scratch)
{
    const struct json_node *value = json_member(answer, name);
    return json_is(value, JSON_KIND_STRING) ? json_decode(value, scratch) : TEXT("");
}

static struct text keep_id(struct call *call, const struct json_node *answer, const char *name)
{
    AUTO(buf_free) struct buf scratch = { 0 };

    return text_of(arena_copy(call->memory, text_clip(string_of(answer, name, &scratch), MAX_ID)));
}

static void take_answer(struct call *call, struct text text)
{
    AUTO(buf_free) struct buf reason = { 0 }, advice = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *answer = json_scan(&doc, text, JSON_DEFAULT_DEPTH, &failure);

    call->finding.preview_id = keep_id(call, answer, "id");
    call->finding.proposal_id = keep_id(call, answer, "proposal");
    if (json_is(json_member(answer, "allowed"), JSON_KIND_TRUE))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(rule_ids); i++)
        if (json_decodes_to(json_member(answer, "rule"), text_of(rule_ids[i])))
            call_refuse(call, &(struct objection){ .rule = rule_ids[i],
                                                   .reason = string_of(answer, "reason", &reason),
                                                   .mend = string_of(answer, "advice", &advice) });
    if (!call_is_refused(call))
        refuse_unavailable(call, -EBADMSG);
}

static void ask(struct call *call, struct text question)
{
    const struct fact *fact =
        facts_ask(call->facts, (struct question){ .kind = FACT_PREVIEW, .subject = question });

    if (fact && fact->error)
        refuse_unavailable(call, fact->error);
    else if (fact)
        take_answer(call, fact->answer);
}

void preview_guard_check(const void *data, struct call *call)
{
    AUTO(buf_free) struct buf question = { 0 };
    struct mapping_fault fault;

    if (!is_write(data, call))
        return;
    if (call->not_held || call->rules->settings[SETTING_MODE].value != MODE_ENFORCE) {
        call_remark(call, &(struct objection){
                              .rule = "preview.skipped",
                              .reason = TEXT("a write that is not held cannot be previewed") });
        return;
    }
    begin_question(&question, call);
    bool is_mapped = preview_mapping_apply(data, call->arguments, &question, &fault);
    buf_add_char(&question, '}');
    if (!is_mapped)
        refuse_unmapped(call, &fault);
    else if (question.failed)
        refuse_unavailable(call, -ENOMEM);
    else if (turns_is_taken(call))
        call_refuse(call,
                    &(struct objection){
                        .rule = "preview.busy",
                        .reason = TEXT("an earlier write to the repository has not been answered"),
                        .mend = TEXT("Nothing was written. Repeat this call once it has, and send "
                                     "writes one at a time.") });
    else
        ask(call, buf_text(&question));
}

void preview_guard_commit(const void *data, struct call *call)
{
    if (call->host->runs_calls && is_write(data, call) && !turns_take(call))
        refuse_unavailable(call, -ENOMEM);
}
