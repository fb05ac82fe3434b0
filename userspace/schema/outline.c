/* Each charge here is at least what evaluation would make for the same value, so that a call which
 * is too dear for its budget is refused whichever way it goes. */
#include "schema/outline.h"

#include "json/plain.h"

#define MAX_OUTLINED_PROPERTIES 64
#define TYPE_CONTAINER (TYPE_ARRAY | TYPE_OBJECT)

/* Evaluation may read a key four times, search three sets of names, and link its object's visit. */
#define KEY_READS 4
#define STEPS_PER_KEY (KEY_READS + 3)
#define STEPS_PER_OBJECT 2

/* What is spent here is lost if the value does not fit, so it is kept in proportion. */
#define MAX_STEPS_PER_NODE 32

static bool outline_required(struct subschema *subschema, const struct op *required)
{
    const struct op *properties = subschema->properties;

    for (size_t i = 0; i < required->names.count; i++) {
        size_t index = properties ? schema_names_find(&properties->names, required->names.list[i])
                                  : NAME_ABSENT;
        if (index >= MAX_OUTLINED_PROPERTIES)
            return false;
        subschema->outline.required |= UINT64_C(1) << index;
    }
    return true;
}

/* Returns whether the outline now says all that `op` asks of a container. */
static bool outline_op(struct subschema *subschema, const struct op *op)
{
    struct outline *outline = &subschema->outline;

    switch (op->keyword) {
    case KEYWORD_MIN_ITEMS:
        outline->min_items = (uint32_t)MIN(op->min, UINT32_MAX);
        return true;
    case KEYWORD_MAX_ITEMS:
        outline->max_items = (uint32_t)MIN(op->max, UINT32_MAX);
        return true;
    case KEYWORD_ITEMS:
        if (op->is_tuple || op->first_item)
            return false;
        outline->items = op->children[0];
        return true;
    case KEYWORD_REQUIRED:
        return outline_required(subschema, op);
    case KEYWORD_PROPERTIES:
        return op->names.count <= MAX_OUTLINED_PROPERTIES;
    case KEYWORD_ADDITIONAL_PROPERTIES:
        outline->additional = op->children[0];
        return true;
    default:
        return false;
    }
}

static void draw_outline(struct subschema *subschema)
{
    struct outline *outline = &subschema->outline;

    *outline = (struct outline){ .free_kinds = TYPE_ANY & ~TYPE_CONTAINER,
                                 .outlined_kinds = subschema->has_unevaluated ? 0 : TYPE_CONTAINER,
                                 .steps = 1 + subschema->op_count / 2,
                                 .max_items = UINT32_MAX };
    for (const struct op *op = subschema->ops; op < ops_end(subschema); op++) {
        unsigned passing = op->keyword == KEYWORD_TYPE ? op->types : ~op->applies_to;
        outline->free_kinds &= passing;
        if (!outline_op(subschema, op))
            outline->outlined_kinds &= passing;
    }
}

void schema_draw_outlines(struct compiler *c)
{
    c->schema->has_outlines = true;
    for (struct subschema *each = c->queue; each; each = each->next) {
        draw_outline(each);
        /* Where these lead depends on the way taken, which the walk does not keep. */
        for (const struct op *op = each->ops; op < ops_end(each); op++)
            if (op->keyword == KEYWORD_DYNAMIC_REF || op->keyword == KEYWORD_RECURSIVE_REF)
                c->schema->has_outlines = false;
    }
}

static bool fits_with_checks(struct schema_validator *v, const struct subschema *subschema,
                             const struct json_node *value);

static inline bool fits(struct schema_validator *v, const struct subschema *subschema,
                        const struct json_node *value)
{
    if (subschema->outline.free_kinds & 1U << value->kind)
        return spend(v, subschema->outline.steps);
    return fits_with_checks(v, subschema, value);
}

static bool array_fits(struct schema_validator *v, const struct outline *outline,
                       const struct json_node *array)
{
    if (array->count < outline->min_items || array->count > outline->max_items)
        return false;
    if (outline->items)
        JSON_EACH_ELEMENT(item, array)
            if (!fits(v, outline->items, item))
                return false;
    return true;
}

/* Members tend to come in the schema's order, so the search starts at `guess`. */
static inline size_t find_property(const struct names *names, size_t guess, struct text name)
{
    if (guess < names->count && json_names_equal(names->list[guess], name))
        return guess;
    return schema_names_find(names, name);
}

static bool undeclared_fits(struct schema_validator *v, const struct subschema *subschema,
                            const struct json_node *object, const struct json_node *value)
{
    if (subschema->outline.additional)
        return fits(v, subschema->outline.additional, value);
    return !(v->flags & SCHEMA_REFUSE_INVENTED) || subschema->is_open ||
           (!subschema->properties && object != v->root);
}

static bool object_fits(struct schema_validator *v, const struct subschema *subschema,
                        const struct json_node *object)
{
    const struct op *properties = subschema->properties;
    uint64_t missing = subschema->outline.required, key_bytes = 0;
    size_t index = NAME_ABSENT;

    JSON_EACH_MEMBER(key, object) {
        if (key->escaped)
            return false;
        key_bytes += key->len;
        if (properties)
            index = find_property(&properties->names, index + 1, JSON_SPELLING(key));
        if (index == NAME_ABSENT) {
            if (!undeclared_fits(v, subschema, object, key + 1))
                return false;
        } else {
            missing &= ~(UINT64_C(1) << index);
            if (!fits(v, properties->children[index], key + 1))
                return false;
        }
    }
    return !missing && spend(v, STEPS_PER_OBJECT + (uint64_t)object->count * STEPS_PER_KEY +
                                    key_bytes * KEY_READS / BYTES_PER_STEP);
}

static bool fits_with_checks(struct schema_validator *v, const struct subschema *subschema,
                             const struct json_node *value)
{
    const struct outline *outline = &subschema->outline;
    bool is_outlined = outline->outlined_kinds & 1U << value->kind, fitted;

    /* With no member inside it, its verdict depends on nothing around it. */
    if (!is_outlined && value->span == 1)
        return schema_evaluate(v, NULL, subschema, value, v->flags & LENIENCE);
    if (v->depth + 1 == MAX_EVALUATION_DEPTH || !spend(v, outline->steps))
        return false;
    v->depth++;
    if (!is_outlined)
        fitted = subschema->op_count == 1 && subschema->ops->keyword == KEYWORD_REF &&
                 !subschema->is_open && fits(v, subschema->ops->children[0], value);
    else if (value->kind == JSON_KIND_ARRAY)
        fitted = array_fits(v, outline, value);
    else
        fitted = object_fits(v, subschema, value);
    v->depth--;
    return fitted;
}

bool schema_fits_outline(struct schema_validator *v, const struct schema *schema,
                         const struct json_node *instance)
{
    uint64_t proportionate = (uint64_t)instance->span * MAX_STEPS_PER_NODE + instance->len;

    v->root = instance;
    v->budget.steps = MIN(v->budget.steps, proportionate);
    return schema->has_outlines && spend(v, instance->span / NODES_PER_STEP) &&
           fits(v, schema->root, instance) && !v->budget.exhausted;
}
