/* The state of one validation. A check returns whether the value passed; if it did not, it has
 * recorded a fault or exhausted the budget. */
#pragma once

#include "schema/program.h"

#define MAX_EVALUATION_DEPTH 2048
#define NODES_PER_STEP 8 /* in a pass over the whole instance */

/* The flags that let through what the schema itself refuses. */
#define LENIENCE (SCHEMA_DEFAULTS_SATISFY_REQUIRED | SCHEMA_COLLECT_UNKNOWN)

/* One more kind of lenience: the validator's `excuses` hold. */
#define LENIENCE_EXCUSES (1U << 8)

/* One subschema being applied to one value. */
struct frame {
    const struct frame *parent;
    const struct subschema *subschema;
    const struct json_node *value;
    unsigned lenience;
    bool tracks_evaluated; /* an unevaluated keyword, here or in a parent, wants to know */
    size_t first_evaluated;
};

/* Enough to word a refusal. Most faults are in branches that do not matter, so wording waits. */
struct fault {
    const struct op *op; /* NULL for an invented member */
    const struct subschema *subschema;
    const struct json_node *value; /* for an unwanted member, its key */
    size_t detail; /* a size, a count of matches, or the index of an item, a name or a node */
    unsigned wanted_types; /* set if nothing but the value's type is known to be wrong */
};

/* An object and a subschema that it passed; or, without a subschema, the key of a banned member. */
struct visit {
    const struct subschema *subschema;
    uint32_t node; /* counted from the root */
    uint32_t next; /* 1 + the index of the same object's next visit, once they are linked */
};

/* How much had been learnt at some moment, so that what a failed branch added can be forgotten. */
struct checkpoint {
    size_t visits, evaluated;
};

struct schema_validator {
    const struct json_node *root;
    unsigned flags;
    uint64_t excuses; /* a bit for each enum keyword */
    struct budget budget;
    unsigned depth;
    bool ranks_branches;
    struct fault fault;
    const struct subschema *blamed_branch; /* of the choice that failed last, if one stood out */
    struct matcher *matcher;

    struct buf visits;    /* struct visit */
    struct buf evaluated; /* uint32_t: positions among the children of the values in progress */
    struct buf ticks;     /* a stack of arrays of bool */
    struct buf per_node;  /* uint32_t: an object's first visit, or whether a key is unknown */
    struct buf unknown;   /* pointers to keys */
    struct buf stripped;  /* struct json_node: the instance without its unknown members */
    struct buf slots, decoded, canonical;

    struct buf pointer, reason, mend;
    struct schema_result result;
};

static inline bool spend(struct schema_validator *v, uint64_t steps)
{
    return budget_spend(&v->budget, steps);
}

static inline bool out_of_memory(struct schema_validator *v)
{
    return budget_exhaust(&v->budget, "memory");
}

static inline bool is_excused(const struct schema_validator *v, const struct frame *frame,
                              enum keyword keyword)
{
    return frame->lenience & LENIENCE_EXCUSES && v->excuses >> keyword & 1;
}

/* Records a fault, and returns whether the value passes even so. */
static inline bool refuse(struct schema_validator *v, const struct frame *frame,
                          const struct op *op, size_t detail)
{
    v->fault = (struct fault){ op, frame->subschema, frame->value, detail, 0 };
    return is_excused(v, frame, op->keyword);
}

static inline bool check_size(struct schema_validator *v, const struct frame *frame,
                              const struct op *op)
{
    size_t size = frame->value->count;
    return (size >= op->min && size <= op->max) || refuse(v, frame, op, size);
}

static inline enum keyword contains_fault_keyword(const struct op *op, size_t matches)
{
    return matches > op->max ? KEYWORD_MAX_CONTAINS
           : op->min > 1     ? KEYWORD_MIN_CONTAINS
                             : KEYWORD_CONTAINS;
}

static inline struct checkpoint checkpoint_of(const struct schema_validator *v)
{
    return (struct checkpoint){ v->visits.len, v->evaluated.len };
}

static inline void roll_back(struct schema_validator *v, struct checkpoint checkpoint)
{
    buf_truncate(&v->visits, checkpoint.visits);
    buf_truncate(&v->evaluated, checkpoint.evaluated);
}

/* Whether one more passing subschema could matter for more than the verdict on this value. */
static inline bool wants_every_match(const struct schema_validator *v, const struct frame *frame)
{
    return frame->tracks_evaluated || (v->flags & SCHEMA_REFUSE_INVENTED && frame->value->span > 1);
}

static inline struct visit *visit_at(const struct schema_validator *v, size_t index)
{
    return (struct visit *)v->visits.ptr + index;
}

/* evaluate.c */
bool schema_evaluate(struct schema_validator *v, const struct frame *parent,
                     const struct subschema *subschema, const struct json_node *value,
                     unsigned lenience);
bool schema_add_visit(struct schema_validator *v, const struct json_node *node,
                      const struct subschema *subschema);
bool schema_mark_evaluated(struct schema_validator *v, const struct frame *frame, size_t position);

/* Pushes `count` ticks, all false, for the caller to pop. */
bool schema_push_ticks(struct schema_validator *v, size_t count);

/* Pushes a tick for each child of the frame's value, true if it has been evaluated. */
bool schema_push_evaluated(struct schema_validator *v, const struct frame *frame);

/* value.c. A string that was read lasts until the next one is. */
bool schema_read_string(struct schema_validator *v, const struct json_node *string,
                        struct text *ret);
bool schema_is_listed(struct schema_validator *v, const struct op *op,
                      const struct json_node *value);
bool schema_check_value(struct schema_validator *v, const struct frame *frame, const struct op *op);
bool schema_check_unique(struct schema_validator *v, const struct frame *frame,
                         const struct op *op);

/* array.c, object.c, choice.c */
bool schema_check_array(struct schema_validator *v, const struct frame *frame, const struct op *op);
bool schema_check_object(struct schema_validator *v, const struct frame *frame,
                         const struct op *op);
bool schema_check_choice(struct schema_validator *v, const struct frame *frame,
                         const struct op *op);

/* unknown.c. After the root has passed: refuses the first unknown member, or lists them all. */
bool schema_check_unknown(struct schema_validator *v);

/* Steps through the visits of `object`, from NULL to NULL, once that check has linked them. */
const struct visit *schema_next_visit(const struct schema_validator *v,
                                      const struct json_node *object, const struct visit *previous);

/* A copy of the instance without the members listed. NULL if the budget runs out. */
const struct json_node *schema_strip_unknown(struct schema_validator *v);

/* explain.c. Fills in the result from the fault. */
void schema_explain(struct schema_validator *v);
