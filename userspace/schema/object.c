/* The keywords for objects. */
#include "schema/validator.h"

/* The member of an object that a keyword is looking at. */
struct member {
    const struct json_node *key;
    size_t position;
};

typedef bool check_member_fn(struct schema_validator *v, const struct frame *frame,
                             const struct op *op, struct member member);

static inline bool each_member(struct schema_validator *v, const struct frame *frame,
                               const struct op *op, check_member_fn *check)
{
    size_t position = 0;

    JSON_EACH_MEMBER(key, frame->value)
        if (!check(v, frame, op, (struct member){ key, position++ }))
            return false;
    return true;
}

/* Finds the key's position among the operation's names, or NAME_ABSENT. */
static bool look_up(struct schema_validator *v, const struct op *op, const struct json_node *key,
                    size_t *ret)
{
    struct text name;

    if (!schema_read_string(v, key, &name) || (op && !spend(v, schema_names_steps(&op->names))))
        return false;
    *ret = op ? schema_names_find(&op->names, name) : NAME_ABSENT;
    return true;
}

static bool apply_to_member(struct schema_validator *v, const struct frame *frame,
                            const struct subschema *subschema, struct member member)
{
    return schema_evaluate(v, frame, subschema, member.key + 1, frame->lenience) &&
           schema_mark_evaluated(v, frame, member.position);
}

static bool refuse_member(struct schema_validator *v, const struct frame *frame,
                          const struct op *op, struct member member)
{
    bool excused = refuse(v, frame, op, 0);

    v->fault.value = member.key;
    return excused;
}

static bool check_property(struct schema_validator *v, const struct frame *frame,
                           const struct op *op, struct member member)
{
    size_t index;

    return look_up(v, op, member.key, &index) &&
           (index == NAME_ABSENT || apply_to_member(v, frame, op->children[index], member));
}

static bool key_matches(struct schema_validator *v, const struct regex *regex,
                        const struct json_node *key)
{
    struct text name;

    return schema_read_string(v, key, &name) &&
           schema_regex_search(regex, name, v->matcher, &v->budget);
}

static bool check_pattern_property(struct schema_validator *v, const struct frame *frame,
                                   const struct op *op, struct member member)
{
    for (size_t i = 0; i < op->child_count && !v->budget.exhausted; i++)
        if (key_matches(v, op->regexes[i], member.key) &&
            !apply_to_member(v, frame, op->children[i], member))
            return false;
    return spend(v, 1);
}

/* For a member that only additionalProperties or unevaluatedProperties speaks for. */
static bool check_leftover(struct schema_validator *v, const struct frame *frame,
                           const struct op *op, struct member member)
{
    if (!subschema_is_false(op->children[0]))
        return apply_to_member(v, frame, op->children[0], member);
    if (!(frame->lenience & SCHEMA_COLLECT_UNKNOWN))
        return refuse_member(v, frame, op, member) &&
               schema_mark_evaluated(v, frame, member.position);
    return schema_add_visit(v, member.key, NULL) &&
           schema_mark_evaluated(v, frame, member.position);
}

static bool check_additional(struct schema_validator *v, const struct frame *frame,
                             const struct op *op, struct member member)
{
    const struct op *patterns = frame->subschema->pattern_properties;
    size_t index;

    if (!look_up(v, frame->subschema->properties, member.key, &index))
        return false;
    if (index != NAME_ABSENT)
        return true;
    for (size_t i = 0; patterns && i < patterns->child_count && !v->budget.exhausted; i++)
        if (key_matches(v, patterns->regexes[i], member.key))
            return true;
    return check_leftover(v, frame, op, member);
}

static bool check_unevaluated(struct schema_validator *v, const struct frame *frame,
                              const struct op *op)
{
    struct member member = { frame->value + 1, 0 };
    size_t base = v->ticks.len;
    bool passed = schema_push_evaluated(v, frame);

    for (; passed && member.position < frame->value->count; member.position++) {
        passed = v->ticks.ptr[base + member.position] || check_leftover(v, frame, op, member);
        member.key += 1 + member.key[1].span;
    }
    buf_truncate(&v->ticks, base);
    return passed;
}

static bool check_name(struct schema_validator *v, const struct frame *frame, const struct op *op,
                       struct member member)
{
    return schema_evaluate(v, frame, op->children[0], member.key, 0) ||
           refuse_member(v, frame, op, member);
}

static bool check_dependency(struct schema_validator *v, const struct frame *frame,
                             const struct op *op, struct member member)
{
    size_t index;

    return look_up(v, op, member.key, &index) &&
           (index == NAME_ABSENT ||
            schema_evaluate(v, frame, op->children[index], frame->value, frame->lenience));
}

static bool declares_default(struct schema_validator *v, const struct subschema *subschema,
                             struct text name)
{
    if (!spend(v, 1 + subschema->op_count + name.len / BYTES_PER_STEP))
        return false;
    const struct subschema *property = subschema_property(subschema, name);
    if (property && property->has_default)
        return true;
    for (const struct op *op = subschema->ops; op < ops_end(subschema); op++)
        for (size_t i = 0; i < op_conjunct_count(op) && !v->budget.exhausted; i++)
            if (declares_default(v, op->children[i], name))
                return true;
    return false;
}

/* The default may be declared by any subschema that led here or that must hold along with one. */
static bool may_be_absent(struct schema_validator *v, const struct frame *frame,
                          const struct op *op, struct text name)
{
    const struct json_node *object = frame->value;

    if (op->keyword != KEYWORD_REQUIRED || !(frame->lenience & SCHEMA_DEFAULTS_SATISFY_REQUIRED))
        return false;
    for (; frame && frame->value == object; frame = frame->parent)
        if (declares_default(v, frame->subschema, name))
            return true;
    return false;
}

static bool tick_name(struct schema_validator *v, UNUSED const struct frame *frame,
                      const struct op *op, struct member member)
{
    size_t index;

    if (!look_up(v, op, member.key, &index))
        return false;
    if (index != NAME_ABSENT)
        v->ticks.ptr[v->ticks.len - op->names.count + index] = true;
    return true;
}

static bool check_required(struct schema_validator *v, const struct frame *frame,
                           const struct op *op)
{
    size_t base = v->ticks.len;
    bool passed = schema_push_ticks(v, op->names.count) && each_member(v, frame, op, tick_name);

    for (size_t i = 0; passed && i < op->names.count; i++)
        passed = v->ticks.ptr[base + i] || may_be_absent(v, frame, op, op->names.list[i]) ||
                 refuse(v, frame, op, i);
    buf_truncate(&v->ticks, base);
    return passed;
}

bool schema_check_object(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    switch (op->keyword) {
    case KEYWORD_MIN_PROPERTIES:
    case KEYWORD_MAX_PROPERTIES:
        return check_size(v, frame, op);
    case KEYWORD_PROPERTY_NAMES:
        return each_member(v, frame, op, check_name);
    case KEYWORD_PROPERTIES:
        return each_member(v, frame, op, check_property);
    case KEYWORD_PATTERN_PROPERTIES:
        return each_member(v, frame, op, check_pattern_property);
    case KEYWORD_ADDITIONAL_PROPERTIES:
        return each_member(v, frame, op, check_additional);
    case KEYWORD_UNEVALUATED_PROPERTIES:
        return check_unevaluated(v, frame, op);
    default:
        /* `required` lists names, and so does one entry of dependentRequired or dependencies. */
        return op->value->kind == JSON_KIND_ARRAY ? check_required(v, frame, op)
                                                  : each_member(v, frame, op, check_dependency);
    }
}
