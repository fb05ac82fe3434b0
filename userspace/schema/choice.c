/* anyOf and oneOf: which branches pass and, if none does, which one the caller had in mind. */
#include "schema/validator.h"

/* How likely a failed branch is to be the intended one. Each declared member adds one. */
enum {
    RANK_WRONG_TYPE,
    RANK_WRONG_CONSTANT,
    RANK_PLAUSIBLE,
    RANK_PER_MATCHED_TAG = 1000,
};

/* How well an object's members suit a branch. A tag is a property with one permitted value. */
struct fit {
    uint64_t score;
    bool has_wrong_tag;
};

struct ranking {
    struct fault best;
    const struct subschema *best_branch;
    uint64_t best_rank;
    bool is_tied;
    unsigned wanted_types;
};

static void fit_tag(struct schema_validator *v, const struct subschema *property,
                    const struct json_node *value, struct fit *fit)
{
    for (const struct op *op = property->ops; op < ops_end(property); op++) {
        if ((op->keyword != KEYWORD_CONST && op->keyword != KEYWORD_ENUM) || op->names.count != 1)
            continue;
        if (schema_is_listed(v, op, value))
            fit->score += RANK_PER_MATCHED_TAG;
        else
            fit->has_wrong_tag = true;
    }
}

static void fit_members(struct schema_validator *v, const struct subschema *branch,
                        const struct json_node *object, struct fit *fit)
{
    struct text name;

    JSON_EACH_MEMBER(key, object) {
        if (!schema_read_string(v, key, &name))
            return;
        const struct subschema *property = subschema_property(branch, name);
        if (property) {
            fit->score++;
            fit_tag(v, property, key + 1, fit);
        }
    }
    for (const struct op *op = branch->ops; op < ops_end(branch); op++)
        for (size_t i = 0; i < op_conjunct_count(op) && spend(v, 1); i++)
            fit_members(v, op->children[i], object, fit);
}

static uint64_t rank_failure(struct schema_validator *v, const struct subschema *branch,
                             const struct json_node *value)
{
    enum keyword keyword = v->fault.op->keyword;
    struct fit fit = { 0 };

    if (v->fault.value == value && (v->fault.wanted_types || keyword == KEYWORD_FALSE))
        return RANK_WRONG_TYPE;
    if (v->fault.value == value && (keyword == KEYWORD_CONST || keyword == KEYWORD_ENUM))
        return RANK_WRONG_CONSTANT;
    if (value->kind == JSON_KIND_OBJECT)
        fit_members(v, branch, value, &fit);
    return fit.has_wrong_tag ? RANK_WRONG_CONSTANT : RANK_PLAUSIBLE + fit.score;
}

static void consider_failure(struct schema_validator *v, const struct frame *frame,
                             const struct subschema *branch, struct ranking *ranking)
{
    if (!v->ranks_branches || v->budget.exhausted)
        return;
    uint64_t rank = rank_failure(v, branch, frame->value);
    if (rank == RANK_WRONG_TYPE) {
        ranking->wanted_types |= v->fault.wanted_types;
    } else if (rank > ranking->best_rank) {
        ranking->best = v->fault;
        ranking->best_branch = branch;
        ranking->best_rank = rank;
        ranking->is_tied = false;
    } else if (rank == ranking->best_rank) {
        ranking->is_tied |=
            v->fault.op != ranking->best.op || v->fault.value != ranking->best.value;
    }
}

static void blame(struct schema_validator *v, const struct frame *frame, const struct op *op,
                  const struct ranking *ranking)
{
    refuse(v, frame, op, 0);
    v->blamed_branch = ranking->is_tied ? NULL : ranking->best_branch;
    if (ranking->best_rank == RANK_WRONG_TYPE)
        v->fault.wanted_types = ranking->wanted_types;
    else if (!ranking->is_tied)
        v->fault = ranking->best;
}

/* Counts as far as it matters. If none passes, records the fault. */
static size_t count_passing(struct schema_validator *v, const struct frame *frame,
                            const struct op *op, unsigned lenience)
{
    size_t enough = op->keyword == KEYWORD_ONE_OF ? 2 : wants_every_match(v, frame) ? SIZE_MAX : 1;
    struct ranking ranking = { 0 };
    size_t passing = 0;

    for (size_t i = 0; i < op->child_count && passing < enough && !v->budget.exhausted; i++) {
        if (schema_evaluate(v, frame, op->children[i], frame->value, lenience))
            passing++;
        else
            consider_failure(v, frame, op->children[i], &ranking);
    }
    if (passing == 0)
        blame(v, frame, op, &ranking);
    return passing;
}

/* How many nodes stripping would take for the members banned since `since`. */
static uint64_t banned_nodes(struct schema_validator *v, struct checkpoint since)
{
    size_t end = v->visits.len / sizeof(struct visit);
    uint64_t nodes = 0;

    for (size_t i = since.visits / sizeof(struct visit); i < end && spend(v, 1); i++)
        if (!visit_at(v, i)->subschema)
            nodes += 1 + v->root[visit_at(v, i)->node + 1].span;
    return nodes;
}

static void cut(struct buf *buf, size_t from, size_t to)
{
    if (from == to)
        return;
    memmove(buf->ptr + from, buf->ptr + to, buf->len - to);
    buf_truncate(buf, buf->len - (to - from));
}

/* Of the branches that pass once banned members are stripped, keeps the one that loses least. */
static bool pass_by_stripping(struct schema_validator *v, const struct frame *frame,
                              const struct op *op)
{
    struct checkpoint start = checkpoint_of(v);
    struct ranking ranking = { 0 };
    uint64_t least = UINT64_MAX;

    for (size_t i = 0; i < op->child_count && !v->budget.exhausted; i++) {
        struct checkpoint before = checkpoint_of(v);
        if (!schema_evaluate(v, frame, op->children[i], frame->value, frame->lenience)) {
            consider_failure(v, frame, op->children[i], &ranking);
            continue;
        }
        uint64_t lost = banned_nodes(v, before);
        if (lost >= least) {
            roll_back(v, before);
            continue;
        }
        least = lost;
        cut(&v->visits, start.visits, before.visits);
        cut(&v->evaluated, start.evaluated, before.evaluated);
    }
    if (least == UINT64_MAX)
        blame(v, frame, op, &ranking);
    return least != UINT64_MAX;
}

/* Lenience is granted only once the value has failed without it. Otherwise it could make a second
 * branch of a oneOf pass, or strip a member that another branch declares. */
static bool check_branches(struct schema_validator *v, const struct frame *frame,
                           const struct op *op)
{
    unsigned defaults = frame->lenience & SCHEMA_DEFAULTS_SATISFY_REQUIRED;
    bool is_exclusive = op->keyword == KEYWORD_ONE_OF, has_children = frame->value->span > 1;
    size_t passing = count_passing(v, frame, op, is_exclusive ? 0 : defaults);

    if (passing == 0 && is_exclusive && defaults)
        passing = count_passing(v, frame, op, defaults);
    if (passing == 0 && has_children && frame->lenience & SCHEMA_COLLECT_UNKNOWN)
        return pass_by_stripping(v, frame, op);
    if (passing > 1 && is_exclusive) {
        v->blamed_branch = NULL;
        return refuse(v, frame, op, passing);
    }
    return passing > 0;
}

/* Keeps the names that a branch declares from counting as invented, though it did not pass. */
static bool admit_declared(struct schema_validator *v, const struct subschema *branch,
                           const struct json_node *object)
{
    if (!spend(v, 1 + branch->op_count) ||
        ((branch->properties || branch->is_open) && !schema_add_visit(v, object, branch)))
        return false;
    for (const struct op *op = branch->ops; op < ops_end(branch); op++)
        for (size_t i = 0; i < op_conjunct_count(op); i++)
            if (!admit_declared(v, op->children[i], object))
                return false;
    return true;
}

/* Were excuses to hold in every branch, one for `type` would let any string through a branch that
 * is there for null. So they hold only in the branch that gets the blame. */
static bool check_excusing(struct schema_validator *v, const struct frame *frame,
                           const struct op *op)
{
    struct frame strict = *frame;

    strict.lenience &= ~LENIENCE_EXCUSES;
    if (check_branches(v, &strict, op))
        return true;
    if (v->budget.exhausted)
        return false;
    if (v->blamed_branch)
        return schema_evaluate(v, frame, v->blamed_branch, frame->value, frame->lenience);
    if (!is_excused(v, frame, op->keyword))
        return false;
    if (frame->value->kind != JSON_KIND_OBJECT || !(v->flags & SCHEMA_REFUSE_INVENTED))
        return true;
    for (size_t i = 0; i < op->child_count; i++)
        if (!admit_declared(v, op->children[i], frame->value))
            return false;
    return true;
}

bool schema_check_choice(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    return frame->lenience & LENIENCE_EXCUSES ? check_excusing(v, frame, op)
                                              : check_branches(v, frame, op);
}
