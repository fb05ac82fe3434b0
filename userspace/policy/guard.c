#include "policy/guard.h"

#define MAX_TEXT 2048

static struct text keep(struct call *call, struct text text)
{
    text = text_clip(text, MAX_TEXT);
    const char *copy = text.len ? arena_copy(call->memory, text) : NULL;
    return (struct text){ copy, copy ? text.len : 0 };
}

static void note(struct call *call, const struct objection *objection)
{
    struct objection *kept = &call->finding.objection;

    *kept = *objection;
    kept->pointer = keep(call, objection->pointer);
    kept->reason = keep(call, objection->reason);
    kept->mend = keep(call, objection->mend);
    kept->approval_id = keep(call, objection->approval_id);
    if (!kept->line && call->guard)
        kept->line = call->guard->line;
    if (call->guard)
        kept->preset = call->guard->preset;
}

bool call_is_excused_from(const struct call *call, const char *rule)
{
    for (size_t i = 0; i < call->policy->exception_count; i++) {
        const struct exception *exception = &call->policy->exceptions[i];
        if (call->now.unix_ns < exception->until_unix_ns && strcmp(exception->rule, rule) == 0 &&
            exception_covers(exception, call->server, &call->target))
            return true;
    }
    return false;
}

bool call_refuse(struct call *call, const struct objection *objection)
{
    struct finding *finding = &call->finding;

    if (call_is_refused(call))
        return true;
    bool excused = call_is_excused_from(call, objection->rule);
    /* A strip changes the call, so that is what the record must say. */
    if (excused && finding->verdict != VERDICT_ALLOW)
        return false;
    note(call, objection);
    finding->verdict = VERDICT_DENY;
    finding->excused = excused;
    return !excused;
}

bool call_refuse_by_setting(struct call *call, enum setting_id id, struct objection objection)
{
    objection.line = call->rules->settings[id].line;
    objection.preset = call->rules->settings[id].preset;
    return call_refuse(call, &objection);
}

void call_remark(struct call *call, const struct objection *objection)
{
    if (call->finding.verdict == VERDICT_ALLOW && !call->finding.objection.rule)
        note(call, objection);
}
