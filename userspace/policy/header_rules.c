#include "policy/header_rules.h"

#include <ctype.h>

#include "base/glob.h"
#include "policy/argument_pointer.h"

struct header_rule {
    struct header_rule *next;
    const char *name; /* a glob, as respell() leaves it */
    struct argument_pointer terms;
    const char *preset;
};

/* WSGI and CGI make one variable of X-A and X_A. */
static void respell(char *name, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (name[i] == '_')
            name[i] = '-';
}

int header_read_name(const struct field *field, const char *written, const char **ret)
{
    char *name = arena_copy(field->arena, text_of(written));

    if (!name)
        return field_error(field, "out of memory");
    for (char *at = name; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.*")])
        return field_error(field, "'%s' is not the name of a header", written);
    *ret = name;
    return 0;
}

static int read_later(UNUSED const struct field *field, UNUSED void *target)
{
    return 0;
}

static int read_rule(const struct field *field, struct header_rule *rule)
{
    static const struct key keys[] = {
        { "required", read_later }, { "forbid", read_later }, { "url", read_later },
        { "equals", read_later },   { "one_of", read_later }, { "glob", read_later },
        { "regex", read_later },    { "length", read_later }, { 0 },
    };

    int r = header_read_name(field, field->name, &rule->name)
                ?: field_read_mapping(field, keys, NULL)
                       ?: argument_pointer_read_rules(field, &rule->terms);
    if (r < 0)
        return r;
    respell((char *)rule->name, strlen(rule->name));
    rule->preset = field->preset;
    for (const struct argument_rule *term = rule->terms.rules; term; term = term->next)
        if (!(term->types & TYPE_STRING))
            return field_error(field,
                               "'%s' can never pass: a header is text, so put the value in "
                               "quotes",
                               term->kind->key);
    return 0;
}

int header_rules_read(const struct field *field, const struct header_rule **ret)
{
    struct header_rule *first = NULL, **last = &first;

    int r = field_expect(field, TREE_MAPPING);
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        *last = arena_alloc(field->arena, 1, sizeof(**last));
        if (!*last)
            return field_error(field, "out of memory");
        r = read_rule(&member, *last);
        last = &(*last)->next;
    }
    *ret = first;
    return r;
}

static void refuse(const struct header_rule *rule, struct call *call, struct text why,
                   struct text mend)
{
    AUTO(buf_free) struct buf reason = { 0 };

    buf_printf(&reason, "header %s: %.*s", rule->name, TEXT_ARGS(why));
    call_refuse(call, &(struct objection){ .rule = "http.header",
                                           .line = rule->terms.line,
                                           .preset = rule->preset,
                                           .reason = buf_text(&reason),
                                           .mend = mend });
}

/* On a copy of the call, so that whatever objects is reported, and excused, as `http.header`. */
static void check_value(const struct header_rule *rule, struct call *call, struct text value,
                        struct budget *budget)
{
    AUTO(buf_free) struct buf quoted = { 0 };
    struct call trial = *call;

    buf_add_json_string(&quoted, value);
    const struct json_node string = {
        .start = quoted.ptr, .len = quoted.len, .span = 1, .kind = JSON_KIND_STRING, .escaped = true
    };
    AUTO(inspection_free)
    struct inspection inspection = { .call = &trial, .budget = *budget, .value = &string };

    trial.arguments = &string;
    trial.finding = (struct finding){ 0 };
    if (quoted.failed)
        budget_exhaust(&inspection.budget, "memory");
    else
        argument_pointer_check(&rule->terms, &inspection);
    inspection_finish(&inspection);
    *budget = inspection.budget;
    if (trial.finding.verdict == VERDICT_DENY)
        refuse(rule, call, trial.finding.objection.reason, trial.finding.objection.mend);
}

static void check_rule(const struct header_rule *rule, struct call *call, struct budget *budget)
{
    AUTO(table_free) struct table seen = { 0 };
    AUTO(buf_free) struct buf name = { 0 };
    const struct http_head *head = call->http->head;

    for (size_t i = 0; i < head->field_count && !call_is_refused(call); i++) {
        buf_clear(&name);
        buf_add_text(&name, head->fields[i].name);
        respell(name.ptr, name.len);
        if (!name.failed && !glob_matches(rule->name, buf_text(&name)))
            continue;
        if (rule->terms.forbidden)
            refuse(rule, call, TEXT("the policy forbids it"), TEXT("Leave it out."));
        /* Some servers join the values, into one that was never checked. */
        else if (table_get(&seen, buf_text(&name)) || table_put(&seen, buf_text(&name), call) < 0)
            refuse(rule, call, TEXT("it is there more than once"), TEXT("Send it once."));
        else
            check_value(rule, call, head->fields[i].value, budget);
    }
    if (rule->terms.required && seen.count == 0)
        refuse(rule, call, TEXT("the policy requires it"), TEXT("Send it with each request."));
}

void header_rules_check(const struct header_rule *rules, struct call *call)
{
    struct budget budget = { .steps = call->max_steps };

    for (const struct header_rule *rule = rules; rule && !call_is_refused(call); rule = rule->next)
        check_rule(rule, call, &budget);
}
