/* Words a fault for the model that has to mend its call. From the instance it takes only member
 * names, types and sizes; every value that it quotes is the schema's. */
#include "base/spelling.h"
#include "schema/describe.h"
#include "schema/validator.h"

#define MAX_SENTENCE_BYTES 600
#define MAX_POINTER_BYTES (4 * KIB)
#define MAX_SPELLINGS 512

static void say(struct schema_validator *v, const char *reason, const char *mend)
{
    buf_add_string(&v->reason, reason);
    buf_add_string(&v->mend, mend);
}

static void explain_type(struct schema_validator *v)
{
    enum json_kind got = v->fault.value->kind;
    unsigned wanted = v->fault.wanted_types;

    say(v, "expected ", "send a value of type ");
    schema_describe_types(&v->reason, wanted);
    buf_printf(&v->reason, ", got %s", json_kind_name(got));
    schema_describe_types(&v->mend, wanted);
    if (got == JSON_KIND_STRING && wanted & (TYPE_OBJECT | TYPE_ARRAY))
        buf_add_string(&v->mend, ", as JSON itself and not encoded in a string");
    else if (got == JSON_KIND_STRING)
        buf_add_string(&v->mend, ", without quotes");
    else if (got == JSON_KIND_NUMBER && wanted & TYPE_INTEGER)
        buf_add_string(&v->mend, ", without a fraction");
    else if (got == JSON_KIND_NULL)
        buf_add_string(&v->mend, "; if it is optional, leave it out instead of sending null");
}

static void explain_number(struct schema_validator *v, const struct op *op)
{
    static const char *const relations[] = {
        [KEYWORD_MINIMUM] = "at least ",
        [KEYWORD_MAXIMUM] = "at most ",
        [KEYWORD_EXCLUSIVE_MINIMUM] = "greater than ",
        [KEYWORD_EXCLUSIVE_MAXIMUM] = "less than ",
        [KEYWORD_MULTIPLE_OF] = "a multiple of ",
    };

    say(v, "must be ", "send a number that is ");
    say(v, relations[op->keyword], relations[op->keyword]);
    schema_describe_literal(&v->reason, json_source(op->value));
    schema_describe_literal(&v->mend, json_source(op->value));
}

static void explain_size(struct schema_validator *v, const struct op *op, const char *unit)
{
    bool too_few = v->fault.detail < op->min;
    const char *relation = too_few ? "at least" : "at most";
    uintmax_t limit = too_few ? op->min : op->max;
    const char *plural = limit == 1 ? "" : "s";

    buf_printf(&v->reason, "expected %s %ju %s%s, got %zu", relation, limit, unit, plural,
               v->fault.detail);
    buf_printf(&v->mend, "send %s %ju %s%s", relation, limit, unit, plural);
}

static void explain_contains(struct schema_validator *v, const struct op *op)
{
    v->result.rule = schema_keywords[contains_fault_keyword(op, v->fault.detail)].rule;
    explain_size(v, op, "matching item");
    buf_add_string(&v->mend, ": ");
    schema_describe(&v->mend, op->children[0]);
}

/* The undeclared member, if any, that looks like a misspelling of `name`. */
static const struct json_node *find_misspelling(struct schema_validator *v,
                                                const struct conjuncts *conjuncts, struct text name)
{
    size_t tried = 0;

    JSON_EACH_MEMBER(key, v->fault.value) {
        struct spelling spelling = { .wrong = json_decode(key, &v->decoded) };
        spelling_consider(&spelling, name);
        if (spelling_is_close(&spelling) && !schema_conjuncts_property(conjuncts, spelling.wrong))
            return key;
        if (++tried == MAX_SPELLINGS)
            break;
    }
    return NULL;
}

static void explain_missing(struct schema_validator *v, const struct op *op)
{
    struct text name = op->names.list[v->fault.detail];
    struct conjuncts conjuncts = { 0 };

    json_add_pointer_step(&v->pointer, name);
    say(v, "missing required property ", "add ");
    schema_describe_name(&v->reason, name);
    schema_describe_name(&v->mend, name);
    if (op->keyword != KEYWORD_REQUIRED) {
        /* The list is the value of the member that calls for it. */
        say(v, ", which must accompany ", ", or remove ");
        schema_describe_literal(&v->reason, json_source(op->value - 1));
        schema_describe_literal(&v->mend, json_source(op->value - 1));
        return;
    }

    schema_gather_conjuncts(&conjuncts, v->fault.subschema);
    const struct subschema *property = schema_conjuncts_property(&conjuncts, name);
    const struct json_node *misspelt = property ? find_misspelling(v, &conjuncts, name) : NULL;
    if (misspelt) {
        buf_add_string(&v->mend, " in place of ");
        schema_describe_name(&v->mend, json_decode(misspelt, &v->decoded));
    }
    if (property) {
        buf_add_string(&v->mend, ": ");
        schema_describe(&v->mend, property);
    }
}

static void explain_undeclared(struct schema_validator *v, const struct conjuncts *conjuncts)
{
    struct spelling spelling = { .wrong = json_decode(v->fault.value, &v->decoded) };

    for (size_t i = 0; i < conjuncts->count; i++) {
        const struct op *properties = conjuncts->list[i]->properties;
        for (size_t j = 0; properties && j < MIN(properties->names.count, MAX_SPELLINGS); j++)
            spelling_consider(&spelling, properties->names.list[j]);
    }
    schema_describe_name(&v->reason, spelling.wrong);
    say(v, " is not a declared property", "remove it");
    if (spelling_is_close(&spelling)) {
        say(v, "; did you mean ", " or rename it to ");
        schema_describe_name(&v->reason, spelling.nearest);
        schema_describe_name(&v->mend, spelling.nearest);
        buf_add_char(&v->reason, '?');
    }
    if (spelling.nearest.ptr) {
        buf_add_string(&v->mend, "; the declared names are ");
        schema_describe_declared(&v->mend, conjuncts);
    }
}

static void explain_banned(struct schema_validator *v, const struct op *op)
{
    const struct subschema *subschema = v->fault.subschema;
    const struct op *patterns = subschema->pattern_properties;
    struct conjuncts conjuncts = { 0 };

    /* additionalProperties does not see what $ref and allOf declare. */
    if (op->keyword == KEYWORD_ADDITIONAL_PROPERTIES)
        conjuncts.list[conjuncts.count++] = subschema;
    else
        schema_gather_conjuncts(&conjuncts, subschema);
    explain_undeclared(v, &conjuncts);
    if (!patterns)
        return;
    JSON_EACH_MEMBER(key, patterns->value) {
        if (v->mend.len >= FULL_LIST_BYTES)
            break;
        buf_add_string(&v->mend, "; a name may match ");
        schema_describe_literal(&v->mend, json_source(key));
    }
}

static void explain_invented(struct schema_validator *v)
{
    const struct json_node *object = v->root + v->fault.detail;
    const struct visit *visit = NULL;
    struct conjuncts conjuncts = { 0 };

    while (conjuncts.count < MAX_CONJUNCTS && (visit = schema_next_visit(v, object, visit)))
        conjuncts.list[conjuncts.count++] = visit->subschema;
    v->result.rule = "schema.unknown_argument";
    v->result.takes_no_arguments = conjuncts.count == 0;
    explain_undeclared(v, &conjuncts);
    if (v->result.takes_no_arguments)
        say(v, "; the tool declares no arguments", " and call the tool with no arguments");
}

static void explain_choice(struct schema_validator *v, const struct op *op)
{
    if (v->fault.wanted_types) {
        explain_type(v);
        return;
    }
    if (v->fault.detail > 1)
        say(v, "fits more than one of the permitted forms",
            "send what fits exactly one of these: ");
    else
        say(v, "fits none of the permitted forms", "send one of these: ");
    schema_describe_branches(&v->mend, op);
}

static void explain_keyword(struct schema_validator *v, const struct op *op)
{
    v->result.rule = schema_keywords[op->keyword].rule;
    switch (op->keyword) {
    case KEYWORD_TYPE:
        explain_type(v);
        break;
    case KEYWORD_CONST:
    case KEYWORD_ENUM:
        say(v, "expected ", "send ");
        schema_describe_values(&v->reason, op);
        schema_describe_values(&v->mend, op);
        break;
    case KEYWORD_MINIMUM ... KEYWORD_MULTIPLE_OF:
        explain_number(v, op);
        break;
    case KEYWORD_MIN_LENGTH:
    case KEYWORD_MAX_LENGTH:
        explain_size(v, op, "character");
        break;
    case KEYWORD_PATTERN:
        say(v, "does not match the pattern", "send a string that matches ");
        schema_describe_literal(&v->mend, json_source(op->value));
        break;
    case KEYWORD_MIN_ITEMS:
    case KEYWORD_MAX_ITEMS:
        explain_size(v, op, "item");
        break;
    case KEYWORD_ITEMS:
    case KEYWORD_ADDITIONAL_ITEMS:
    case KEYWORD_UNEVALUATED_ITEMS:
        say(v, "the array takes no item here", "remove this item");
        break;
    case KEYWORD_CONTAINS:
        explain_contains(v, op);
        break;
    case KEYWORD_UNIQUE_ITEMS:
        buf_printf(&v->reason, "the item at index %zu repeats an earlier one", v->fault.detail);
        buf_add_string(&v->mend, "send each item only once");
        break;
    case KEYWORD_REQUIRED:
    case KEYWORD_DEPENDENT_REQUIRED:
    case KEYWORD_DEPENDENCIES:
        explain_missing(v, op);
        break;
    case KEYWORD_MIN_PROPERTIES:
    case KEYWORD_MAX_PROPERTIES:
        explain_size(v, op, "member");
        break;
    case KEYWORD_PROPERTY_NAMES:
        say(v, "this name is not permitted", "remove it, or use as its name: ");
        schema_describe(&v->mend, op->children[0]);
        break;
    case KEYWORD_ADDITIONAL_PROPERTIES:
    case KEYWORD_UNEVALUATED_PROPERTIES:
        explain_banned(v, op);
        break;
    case KEYWORD_ANY_OF:
    case KEYWORD_ONE_OF:
        explain_choice(v, op);
        break;
    case KEYWORD_NOT:
        say(v, "has a form that the schema rules out", "send something other than ");
        schema_describe(&v->mend, op->children[0]);
        break;
    default:
        say(v, "no value is permitted here", "leave it out");
    }
}

static struct text finish(const struct buf *buf, size_t limit)
{
    return text_clip((struct text){ buf_string(buf), buf->len }, limit);
}

void schema_explain(struct schema_validator *v)
{
    if (v->budget.exhausted) {
        v->result.rule = "schema.budget";
        buf_printf(&v->reason, "too costly to check: the limit on %s was reached",
                   v->budget.exhausted);
        buf_add_string(&v->mend, "send smaller or simpler arguments");
    } else {
        json_add_pointer(&v->pointer, v->root, v->fault.value);
        if (v->fault.op)
            explain_keyword(v, v->fault.op);
        else
            explain_invented(v);
    }
    v->result.pointer = finish(&v->pointer, MAX_POINTER_BYTES);
    v->result.reason = finish(&v->reason, MAX_SENTENCE_BYTES);
    v->result.mend = finish(&v->mend, MAX_SENTENCE_BYTES);
}
