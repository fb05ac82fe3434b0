/* The guards `arguments` and `schema`. */
#include <errno.h>

#include "policy/argument_pointer.h"
#include "policy/argument_schema.h"

#define MAX_KEYS 32

static const struct argument_rule_kind *const rule_lists[] = {
    argument_path_rules,
    argument_url_rules,
    argument_text_rules,
    argument_value_rules,
};

static const struct argument_rule_kind *find_kind(const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(rule_lists); i++)
        for (const struct argument_rule_kind *kind = rule_lists[i]; kind->key; kind++)
            if (strcmp(kind->key, key) == 0)
                return kind;
    return NULL;
}

static int read_rule(const struct field *field, void *target)
{
    struct argument_pointer *pointer = target;
    struct argument_rule **last = &pointer->rules;
    struct argument_rule *rule = arena_alloc(field->arena, 1, sizeof(*rule));

    if (!rule)
        return field_error(field, "out of memory");
    rule->kind = find_kind(field->name);
    rule->types = rule->kind->types;
    rule->line = field->line;
    int r = rule->kind->read(field, rule);
    if (r < 0 || rule->types == 0)
        return r;
    for (; *last; last = &(*last)->next)
        if (!pointer->deep && !((*last)->types & rule->types))
            return field_error(field, "no value can pass both '%s' and '%s': their types differ",
                               (*last)->kind->key, field->name);
    *last = rule;
    return 0;
}

static int read_required(const struct field *field, void *pointer)
{
    return field_read_bool(field, &((struct argument_pointer *)pointer)->required);
}

static int read_forbid(const struct field *field, void *pointer)
{
    return field_read_bool(field, &((struct argument_pointer *)pointer)->forbidden);
}

static int read_nullable(const struct field *field, void *pointer)
{
    return field_read_bool(field, &((struct argument_pointer *)pointer)->nullable);
}

static int check_consistent(const struct field *field, const struct argument_pointer *pointer)
{
    if (field->value->count == 0)
        return field_error(field, "'%s' has no rule", field->name);
    if (pointer->forbidden && (pointer->required || pointer->rules))
        return field_error(field, "'%s' is forbidden, so '%s' can never pass", field->name,
                           pointer->required ? "required" : pointer->rules->kind->key);
    if (pointer->required && pointer->deep)
        return field_error(field, "'%s' cannot be required: '**' names no one place", field->name);
    return 0;
}

int argument_pointer_read_rules(const struct field *field, struct argument_pointer *pointer)
{
    struct key keys[MAX_KEYS] = {
        { "required", read_required },
        { "forbid", read_forbid },
        { "nullable", read_nullable },
    };
    struct key *key = keys;

    while (key->name)
        key++;
    for (size_t i = 0; i < ARRAY_SIZE(rule_lists); i++)
        for (const struct argument_rule_kind *kind = rule_lists[i]; kind->key; kind++)
            *key++ = (struct key){ kind->key, read_rule };
    pointer->line = field->line;
    int r = field_read_mapping(field, keys, pointer);
    return r < 0 ? r : check_consistent(field, pointer);
}

static int read_arguments(const struct field *field, void **ret)
{
    struct argument_pointer *first = NULL, **last = &first;

    int r = field_expect(field, TREE_MAPPING);
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        *last = arena_alloc(field->arena, 1, sizeof(**last));
        if (!*last)
            return field_error(field, "out of memory");
        r = argument_pointer_parse(&member, *last) ?: argument_pointer_read_rules(&member, *last);
        last = &(*last)->next;
    }
    *ret = first;
    return r;
}

static struct inspection inspection_of(struct call *call)
{
    return (struct inspection){ .call = call,
                                .budget = { .steps = call->max_steps },
                                .value = call->arguments };
}

static void check_arguments(const void *data, struct call *call)
{
    AUTO(inspection_free) struct inspection inspection = inspection_of(call);

    for (const struct argument_pointer *pointer = data; pointer && !inspection_is_over(&inspection);
         pointer = pointer->next)
        argument_pointer_check(pointer, &inspection);
    inspection_finish(&inspection);
}

static int verify_arguments(const struct guard *guard, struct policy *policy,
                            struct policy_server *server)
{
    for (const struct argument_pointer *pointer = guard->data; pointer; pointer = pointer->next)
        for (const struct argument_rule *rule = pointer->rules; rule; rule = rule->next)
            if (rule->kind->verify && rule->kind->verify(rule, guard, policy, server) < 0)
                return -EINVAL;
    return 0;
}

static void check_schema(const void *data, struct call *call)
{
    AUTO(inspection_free) struct inspection inspection = inspection_of(call);

    argument_schema_check(data, &inspection);
    inspection_finish(&inspection);
}

const struct guard_kind argument_guards[] = {
    { "schema", STAGE_ARGUMENTS, argument_schema_read, check_schema, NULL, NULL },
    { "arguments", STAGE_ARGUMENTS, read_arguments, check_arguments, NULL, verify_arguments },
    { 0 },
};
