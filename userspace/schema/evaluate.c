/* Applies a subschema to a value, and keeps what the unevaluated keywords and the rule on invented
 * members need to know about the subschemas that passed. */
#include "schema/validator.h"

#define MAX_VISITS (4 * MIB)
#define TICKS_PER_STEP 64

bool schema_add_visit(struct schema_validator *v, const struct json_node *node,
                      const struct subschema *subschema)
{
    struct visit visit = { .subschema = subschema, .node = (uint32_t)(node - v->root) };

    if (v->visits.len == MAX_VISITS * sizeof(visit))
        return out_of_memory(v);
    buf_add(&v->visits, &visit, sizeof(visit));
    return !v->visits.failed || out_of_memory(v);
}

bool schema_mark_evaluated(struct schema_validator *v, const struct frame *frame, size_t position)
{
    uint32_t mark = (uint32_t)position;

    if (!frame->tracks_evaluated)
        return true;
    buf_add(&v->evaluated, &mark, sizeof(mark));
    return v->evaluated.failed ? out_of_memory(v) : spend(v, 1);
}

bool schema_push_ticks(struct schema_validator *v, size_t count)
{
    if (!spend(v, count / TICKS_PER_STEP))
        return false;
    char *ticks = buf_extend(&v->ticks, count);
    if (!ticks)
        return out_of_memory(v);
    memset(ticks, false, count);
    return true;
}

bool schema_push_evaluated(struct schema_validator *v, const struct frame *frame)
{
    const uint32_t *marks = (const uint32_t *)v->evaluated.ptr;
    size_t first = frame->first_evaluated / sizeof(*marks), end = v->evaluated.len / sizeof(*marks);
    size_t base = v->ticks.len;

    if (!spend(v, end - first + frame->value->count) || !schema_push_ticks(v, frame->value->count))
        return false;
    for (size_t i = first; i < end; i++)
        v->ticks.ptr[base + marks[i]] = true;
    return true;
}

static bool apply(struct schema_validator *v, const struct frame *frame,
                  const struct subschema *subschema)
{
    return schema_evaluate(v, frame, subschema, frame->value, frame->lenience);
}

/* The outermost resource that we came through and that has the anchor wins. */
static const struct subschema *reference_target(struct schema_validator *v,
                                                const struct frame *frame, const struct op *op)
{
    const struct subschema *target = op->children[0];

    for (; op->anchor && frame && spend(v, 1); frame = frame->parent) {
        const struct resource *resource = frame->subschema->resource;
        if (frame->parent && frame->parent->subschema->resource == resource)
            continue;
        for (const struct dynamic_anchor *anchor = resource->dynamic_anchors;
             anchor && spend(v, 1 + anchor->name.len / BYTES_PER_STEP); anchor = anchor->next)
            if (text_equal(anchor->name, op->anchor->name))
                target = anchor->target;
    }
    return target;
}

static bool check_all(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    for (size_t i = 0; i < op->child_count; i++)
        if (!apply(v, frame, op->children[i]))
            return false;
    return true;
}

/* `not` and `if` ask a question about the value as it stands, so they get no lenience. */
static bool passes_test(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    return schema_evaluate(v, frame, op->children[0], frame->value, 0);
}

static bool check_condition(struct schema_validator *v, const struct frame *frame,
                            const struct op *op)
{
    const struct subschema *consequence = op->children[passes_test(v, frame, op) ? 1 : 2];
    return !consequence || apply(v, frame, consequence);
}

static bool run_op(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    switch (op->keyword) {
    case KEYWORD_REF ... KEYWORD_RECURSIVE_REF:
        return apply(v, frame, reference_target(v, frame, op));
    case KEYWORD_ALL_OF:
        return check_all(v, frame, op);
    case KEYWORD_ANY_OF:
    case KEYWORD_ONE_OF:
        return schema_check_choice(v, frame, op);
    case KEYWORD_NOT:
        return !passes_test(v, frame, op) || refuse(v, frame, op, 0);
    case KEYWORD_IF:
        return check_condition(v, frame, op);
    default:
        if (op->applies_to == TYPE_OBJECT)
            return schema_check_object(v, frame, op);
        if (op->applies_to == TYPE_ARRAY)
            return schema_check_array(v, frame, op);
        return schema_check_value(v, frame, op);
    }
}

static bool run_ops(struct schema_validator *v, const struct frame *frame)
{
    const struct subschema *subschema = frame->subschema;
    const struct json_node *value = frame->value;

    for (const struct op *op = subschema->ops; op < ops_end(subschema); op++)
        if (op->applies_to & 1U << value->kind && !run_op(v, frame, op))
            return false;
    if (v->flags & SCHEMA_REFUSE_INVENTED && value->kind == JSON_KIND_OBJECT && value->count > 0 &&
        (subschema->properties || subschema->is_open))
        return schema_add_visit(v, value, subschema);
    return true;
}

bool schema_evaluate(struct schema_validator *v, const struct frame *parent,
                     const struct subschema *subschema, const struct json_node *value,
                     unsigned lenience)
{
    bool parent_tracks = parent && parent->value == value && parent->tracks_evaluated;
    struct checkpoint before = checkpoint_of(v);
    struct frame frame = {
        .parent = parent,
        .subschema = subschema,
        .value = value,
        .lenience = lenience,
        .tracks_evaluated = parent_tracks || subschema->has_unevaluated,
        .first_evaluated = before.evaluated,
    };

    if (!spend(v, 1 + subschema->op_count / 2))
        return false;
    if (v->depth == MAX_EVALUATION_DEPTH)
        return budget_exhaust(&v->budget, "depth");
    v->depth++;
    bool passed = run_ops(v, &frame);
    v->depth--;
    if (!passed)
        roll_back(v, before);
    else if (frame.tracks_evaluated && !parent_tracks)
        buf_truncate(&v->evaluated, before.evaluated);
    return passed;
}
