#include "policy/argument_rule.h"

#include "base/glob.h"

#define MAX_LISTING 1024

void inspection_free(struct inspection *inspection)
{
    buf_free(&inspection->value_scratch);
    buf_free(&inspection->key_scratch);
}

bool inspection_heeds(const struct inspection *inspection, const char *rule)
{
    const struct call *call = inspection->call;

    return !inspection_is_over(inspection) &&
           (call->finding.verdict == VERDICT_ALLOW || !call_is_excused_from(call, rule));
}

void inspection_object(struct inspection *inspection, struct objection objection)
{
    AUTO(buf_free) struct buf pointer = { 0 };

    if (!inspection_heeds(inspection, objection.rule))
        return;
    json_add_pointer(&pointer, inspection->call->arguments, inspection->value);
    buf_add_text(&pointer, objection.pointer);
    objection.pointer = buf_text(&pointer);
    objection.line = inspection->line;
    call_refuse(inspection->call, &objection);
}

void inspection_refuse(struct inspection *inspection, const char *rule, const char *reason,
                       const char *mend)
{
    inspection_object(
        inspection,
        (struct objection){ .rule = rule, .reason = text_of(reason), .mend = text_of(mend) });
}

void inspection_refuse_listing(struct inspection *inspection, const char *rule, const char *reason,
                               const char *lead, const struct string_list *list)
{
    AUTO(buf_free) struct buf mend = { 0 };
    size_t shown = 0;

    if (!inspection_heeds(inspection, rule))
        return;
    buf_add_string(&mend, lead);
    for (; shown < list->count && mend.len < MAX_LISTING; shown++)
        buf_printf(&mend, "%s %s", shown ? "," : "", list->items[shown]);
    if (shown < list->count)
        buf_printf(&mend, ", and %zu more", list->count - shown);
    buf_add_char(&mend, '.');
    inspection_refuse(inspection, rule, reason, buf_string(&mend));
}

bool inspection_spend(struct inspection *inspection, uint64_t steps)
{
    return budget_spend(&inspection->budget, steps) && !inspection->budget.exhausted;
}

char *inspection_alloc(struct inspection *inspection, size_t size)
{
    if (!inspection_spend(inspection, size))
        return NULL;
    char *memory = arena_alloc(inspection->call->memory, size, 1);
    if (!memory)
        budget_exhaust(&inspection->budget, "memory");
    return memory;
}

bool inspection_glob_matches(struct inspection *inspection, const char *glob, struct text text)
{
    /* Only what follows a star is tried more than once. */
    size_t retried = strlen(strchrnul(glob, '*'));

    return inspection_spend(inspection, 1 + text.len * retried / BYTES_PER_STEP) &&
           glob_matches(glob, text);
}

bool inspection_any_glob_matches(struct inspection *inspection, const struct string_list *globs,
                                 struct text text)
{
    for (size_t i = 0; i < globs->count; i++)
        if (inspection_glob_matches(inspection, globs->items[i], text))
            return true;
    return false;
}

void inspection_finish(struct inspection *inspection)
{
    if (!inspection->budget.exhausted)
        return;
    call_refuse(inspection->call,
                &(struct objection){
                    .rule = "argument.budget",
                    .line = inspection->line,
                    .reason = TEXT("the arguments take too much work to check"),
                    .mend = TEXT("Send fewer or shorter arguments, in several calls if needed.") });
}

void *argument_rule_alloc(const struct field *field, struct argument_rule *rule, size_t size)
{
    rule->data = arena_alloc(field->arena, 1, size);
    if (!rule->data)
        field_error(field, "out of memory");
    return rule->data;
}
