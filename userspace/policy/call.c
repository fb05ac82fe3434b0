#include "policy/call.h"

#include "policy/head_rules.h"
#include "policy/history.h"

static const struct {
    const char *denied;
    const char *unlisted;
    const char *noun;
} permission_rules[TARGET_KINDS] = {
    [TARGET_TOOL] = { "policy.tool_denied", "policy.tool_unlisted", "tool" },
    [TARGET_RESOURCE] = { "policy.resource_denied", "policy.resource_unlisted", "resource" },
    [TARGET_PROMPT] = { "policy.prompt_denied", "policy.prompt_unlisted", "prompt" },
};

const char *call_permission_rule(const struct call *call)
{
    enum target_kind kind = call->target.kind;
    return call->rules->unlisted ? permission_rules[kind].unlisted : permission_rules[kind].denied;
}

static void refuse_by_permission(struct call *call)
{
    AUTO(buf_free) struct buf reason = { 0 }, mend = { 0 };
    enum target_kind kind = call->target.kind;
    bool unlisted = call->rules->unlisted;

    buf_printf(&reason, "the policy %s this %s", unlisted ? "does not list" : "denies",
               permission_rules[kind].noun);
    if (unlisted && kind == TARGET_TOOL)
        contracts_suggest_tool(call, &mend);
    buf_printf(&mend, "Use another %s, or ask the operator to allow this one.",
               permission_rules[kind].noun);
    call_refuse_by_setting(call, SETTING_PERMISSION,
                           (struct objection){ .rule = call_permission_rule(call),
                                               .reason = buf_text(&reason),
                                               .mend = buf_text(&mend) });
}

/* Stops early once the call is refused. */
static void each_guard(struct call *call, void (*visit)(struct call *, enum guard_stage),
                       enum guard_stage stage)
{
    const struct policy_server *layer;

    for (size_t i = 0; call->rules->has_guards && (layer = server_layer(call->server, i)); i++) {
        const struct rule_set *set = &layer->sets[call->target.kind];
        for (size_t j = 0; j < set->count; j++) {
            const struct target_rule *rule = &set->rules[j];
            if (!rule->guards ||
                !target_selector_rank(&rule->selector, call->server, &call->target))
                continue;
            for (call->guard = rule->guards; call->guard && !call_is_refused(call);
                 call->guard = call->guard->next)
                visit(call, stage);
        }
    }
    call->guard = NULL;
}

static void check_guard(struct call *call, enum guard_stage stage)
{
    if (call->guard->kind->stage == stage)
        call->guard->kind->check(call->guard->data, call);
}

static void commit_guard(struct call *call, UNUSED enum guard_stage stage)
{
    if (call->guard->kind->commit)
        call->guard->kind->commit(call->guard->data, call);
}

void call_check(struct call_checker *checker, struct call *call)
{
    const struct envelope *envelope = call->envelope;
    const struct setting *permission = &call->rules->settings[SETTING_PERMISSION];
    size_t waits = call->facts->waits;

    call->arguments = call->target.kind == TARGET_RESOURCE ? envelope->params
                      : envelope->arguments                ? envelope->arguments
                                                           : &json_empty_object;
    head_rules_check(call);
    if (call->policy->override == OVERRIDE_LOCKDOWN && call->server->enforces)
        call_refuse(call,
                    &(struct objection){
                        .rule = "policy.lockdown",
                        .reason = TEXT("the operator has suspended all calls"),
                        .mend = TEXT("Stop, and tell the user; no call will pass for now.") });
    else if (call->unplaced)
        call_refuse(call, &(struct objection){
                              .rule = "identity.unknown",
                              .reason = TEXT("this server's pod or container is not known, and "
                                             "on_failure is closed"),
                              .mend = TEXT("Try again shortly; if it lasts, tell the operator.") });
    else if (permission->value == PERMISSION_DENY)
        refuse_by_permission(call);
    each_guard(call, check_guard, STAGE_CALLER);
    if (call->target.kind == TARGET_TOOL)
        contracts_check(checker, call);
    for (enum guard_stage stage = STAGE_ARGUMENTS;
         stage <= STAGE_APPROVAL && call->facts->waits == waits; stage++)
        each_guard(call, check_guard, stage);

    if (!call->finding.objection.rule) {
        call->finding.objection.line = permission->line;
        call->finding.objection.preset = permission->preset;
    }
}

void call_commit(struct call *call)
{
    each_guard(call, commit_guard, STAGE_APPROVAL);
    history_note_call(call);
}

bool call_is_violation(const struct call *call)
{
    static const char *const blameless[] = {
        "policy.lockdown", "approval.pending", "rate.exceeded",     "service.unavailable",
        "path.unresolved", "policy.affinity",  "caller.unverified", "http.origin",
        "http.host",       "identity.unknown", "preview.pending",   "preview.busy",
        "preview.unsure",  "preview.conflict", "preview.stale",     "preview.unavailable"
    };

    if (call->finding.verdict != VERDICT_DENY || call->finding.too_late_to_strip)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(blameless); i++)
        if (strcmp(call->finding.objection.rule, blameless[i]) == 0)
            return false;
    return true;
}
