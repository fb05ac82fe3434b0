/* The keywords for arrays. */
#include "schema/validator.h"

static bool check_item(struct schema_validator *v, const struct frame *frame, const struct op *op,
                       const struct json_node *item, size_t index)
{
    bool is_tuple = op->keyword != KEYWORD_UNEVALUATED_ITEMS && op->is_tuple;
    const struct subschema *subschema = op->children[is_tuple ? index : 0];

    if (!is_tuple && subschema_is_false(subschema)) {
        bool excused = refuse(v, frame, op, index);
        v->fault.value = item;
        return excused && schema_mark_evaluated(v, frame, index);
    }
    return schema_evaluate(v, frame, subschema, item, frame->lenience) &&
           schema_mark_evaluated(v, frame, index);
}

static bool check_items(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    const struct json_node *item = frame->value + 1;
    size_t end = op->is_tuple ? MIN(op->child_count, frame->value->count) : frame->value->count;

    for (size_t index = 0; index < end; index++, item += item->span)
        if (!(index < op->first_item ? spend(v, 1) : check_item(v, frame, op, item, index)))
            return false;
    return true;
}

static bool check_unevaluated(struct schema_validator *v, const struct frame *frame,
                              const struct op *op)
{
    const struct json_node *item = frame->value + 1;
    size_t base = v->ticks.len;
    bool passed = schema_push_evaluated(v, frame);

    for (size_t index = 0; passed && index < frame->value->count; index++, item += item->span)
        passed = v->ticks.ptr[base + index] || check_item(v, frame, op, item, index);
    buf_truncate(&v->ticks, base);
    return passed;
}

/* Lenience could push the count of matches over maxContains, so the items get none. */
static bool check_contains(struct schema_validator *v, const struct frame *frame,
                           const struct op *op)
{
    bool marks = frame->subschema->resource->dialect.draft == SCHEMA_2020_12;
    bool may_stop = op->max == UINT64_MAX && !wants_every_match(v, frame);
    const struct json_node *item = frame->value + 1;
    size_t matches = 0;

    for (size_t index = 0; index < frame->value->count; index++, item += item->span) {
        if (v->budget.exhausted || (may_stop && matches >= op->min))
            break;
        if (!schema_evaluate(v, frame, op->children[0], item, 0))
            continue;
        matches++;
        if (marks && !schema_mark_evaluated(v, frame, index))
            return false;
    }
    if (matches >= op->min && matches <= op->max)
        return true;
    refuse(v, frame, op, matches);
    return is_excused(v, frame, contains_fault_keyword(op, matches));
}

bool schema_check_array(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    switch (op->keyword) {
    case KEYWORD_MIN_ITEMS:
    case KEYWORD_MAX_ITEMS:
        return check_size(v, frame, op);
    case KEYWORD_CONTAINS:
        return check_contains(v, frame, op);
    case KEYWORD_UNIQUE_ITEMS:
        return schema_check_unique(v, frame, op);
    case KEYWORD_UNEVALUATED_ITEMS:
        return check_unevaluated(v, frame, op);
    default:
        return check_items(v, frame, op);
    }
}
