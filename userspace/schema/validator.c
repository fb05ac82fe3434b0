/* The passes of one validation. */
#include "schema/validator.h"

#include "schema/outline.h"

struct schema_validator *schema_validator_new(void)
{
    struct schema_validator *v = calloc(1, sizeof(*v));

    if (v)
        v->matcher = schema_matcher_new();
    if (v && !v->matcher)
        free(MOVE(v));
    return v;
}

static inline void each_buffer(struct schema_validator *v, void (*action)(struct buf *))
{
    struct buf *buffers[] = {
        &v->visits, &v->evaluated, &v->ticks,     &v->per_node, &v->unknown, &v->stripped,
        &v->slots,  &v->decoded,   &v->canonical, &v->pointer,  &v->reason,  &v->mend,
    };

#pragma GCC unroll 16
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        action(buffers[i]);
}

static void clear_if_used(struct buf *buf)
{
    if (buf->ptr || buf->failed)
        buf_clear(buf);
}

void schema_validator_free(struct schema_validator *validator)
{
    if (!validator)
        return;
    each_buffer(validator, buf_free);
    schema_matcher_free(validator->matcher);
    free(validator);
}

static bool evaluate_root(struct schema_validator *v, const struct schema *schema)
{
    roll_back(v, (struct checkpoint){ 0 });
    return schema_evaluate(v, NULL, schema->root, v->root,
                           (v->flags & LENIENCE) | (v->excuses ? LENIENCE_EXCUSES : 0));
}

/* Ranking failed branches is wasted on valid instances, so it takes a second run. The verdict is
 * already in, so if the steps run out now the blunt fault stands. */
static void sharpen_fault(struct schema_validator *v, const struct schema *schema)
{
    struct fault blunt = v->fault;

    if (v->ranks_branches ||
        (blunt.op->keyword != KEYWORD_ANY_OF && blunt.op->keyword != KEYWORD_ONE_OF))
        return;
    v->ranks_branches = true;
    evaluate_root(v, schema);
    v->ranks_branches = false;
    v->result.ran_short = v->budget.exhausted != NULL;
    if (v->budget.exhausted)
        v->fault = blunt;
    v->budget.exhausted = NULL;
}

static bool judge(struct schema_validator *v, const struct schema *schema,
                  const struct json_node *instance, unsigned flags)
{
    v->root = instance;
    v->flags = flags;
    if (evaluate_root(v, schema))
        return schema_check_unknown(v) && !v->budget.exhausted;
    if (!v->budget.exhausted)
        sharpen_fault(v, schema);
    return false;
}

/* Stripping can itself break the contract, say by leaving two items equal. */
static bool judge_stripped(struct schema_validator *v, const struct schema *schema)
{
    const struct json_node *stripped = schema_strip_unknown(v);
    return stripped && judge(v, schema, stripped, v->flags & ~SCHEMA_COLLECT_UNKNOWN);
}

const struct schema_result *schema_validate(struct schema_validator *validator,
                                            const struct schema *schema,
                                            const struct json_node *instance, unsigned flags,
                                            uint64_t max_steps)
{
    return schema_validate_excusing(validator, schema, instance, flags, max_steps, 0);
}

const struct schema_result *schema_validate_excusing(struct schema_validator *validator,
                                                     const struct schema *schema,
                                                     const struct json_node *instance,
                                                     unsigned flags, uint64_t max_steps,
                                                     uint64_t excuses)
{
    struct schema_result *result = &validator->result;

    each_buffer(validator, clear_if_used);
    validator->budget = (struct budget){ .steps = max_steps };
    validator->flags = flags;
    validator->excuses = excuses;
    validator->ranks_branches = excuses != 0;
    *result = (struct schema_result){ .valid = true };
    if (!excuses && schema_fits_outline(validator, schema, instance))
        return result;

    each_buffer(validator, clear_if_used);
    validator->budget = (struct budget){ .steps = max_steps };
    result->valid = judge(validator, schema, instance, flags) &&
                    (validator->unknown.len == 0 || judge_stripped(validator, schema));
    if (result->valid) {
        result->unknown = (const struct json_node *const *)validator->unknown.ptr;
        result->unknown_count = validator->unknown.len / sizeof(*result->unknown);
    } else {
        result->ran_short |= validator->budget.exhausted != NULL;
        schema_explain(validator);
    }
    return result;
}
