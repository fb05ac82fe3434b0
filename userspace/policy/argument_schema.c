#include "policy/argument_schema.h"

#include <errno.h>

#include "base/spelling.h"

#define FIRST_ALLOWANCE 64

struct schema_rule {
    struct schema *schema;
    const char *id;
};

static enum json_kind scalar_kind(const struct tree *scalar)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    const struct json_node *node =
        scalar->plain ? json_scan(&doc, text_of(scalar->text), 1, &failure) : NULL;
    return node && node->kind < JSON_KIND_STRING ? node->kind : JSON_KIND_STRING;
}

enum json_kind argument_add_json(struct buf *out, const struct tree *value)
{
    bool is_object = value->kind == TREE_MAPPING;

    if (value->kind == TREE_NULL) {
        buf_add_string(out, "null");
        return JSON_KIND_NULL;
    }
    if (value->kind == TREE_SCALAR) {
        enum json_kind kind = scalar_kind(value);
        (kind == JSON_KIND_STRING ? buf_add_json_string : buf_add_text)(out, text_of(value->text));
        return kind;
    }
    buf_add_char(out, is_object ? '{' : '[');
    for (const struct tree_item *item = value->items; item; item = item->next) {
        if (item != value->items)
            buf_add_char(out, ',');
        if (is_object) {
            buf_add_json_string(out, text_of(item->key->text));
            buf_add_char(out, ':');
        }
        argument_add_json(out, item->value);
    }
    buf_add_char(out, is_object ? '}' : ']');
    return is_object ? JSON_KIND_OBJECT : JSON_KIND_ARRAY;
}

static void destroy_schema(void *schema)
{
    schema_free(schema);
}

int argument_schema_compile(const struct field *field, const struct buf *json, const char *rule,
                            void **ret)
{
    AUTO(buf_free) struct buf why = { 0 };
    struct schema_rule *compiled = arena_alloc(field->arena, 1, sizeof(*compiled));

    if (!compiled || json->failed)
        return field_error(field, "out of memory");
    if (schema_compile(buf_text(json), NULL, &compiled->schema, &why) < 0)
        return field_error(field, "'%s' cannot be used: %s", field->name, buf_string(&why));
    if (policy_own(field->policy, destroy_schema, compiled->schema) < 0)
        return field_error(field, "out of memory");
    compiled->id = rule;
    *ret = compiled;
    return 0;
}

enum keyword_shape {
    HOLDS_DATA,
    HOLDS_SCHEMAS, /* one, or a list */
    HOLDS_NAMED_SCHEMAS,
    KEYWORD_SHAPES,
};

static const char *const keywords[KEYWORD_SHAPES] = {
    [HOLDS_DATA] = "$schema $id $ref $anchor $dynamicRef $dynamicAnchor $recursiveRef "
                   "$recursiveAnchor $comment type const enum minimum maximum exclusiveMinimum "
                   "exclusiveMaximum multipleOf minLength maxLength pattern minItems maxItems "
                   "uniqueItems minContains maxContains required dependentRequired minProperties "
                   "maxProperties title description default examples deprecated readOnly "
                   "writeOnly format contentEncoding contentMediaType contentSchema ",
    [HOLDS_SCHEMAS] = "allOf anyOf oneOf not if then else items prefixItems additionalItems "
                      "unevaluatedItems contains propertyNames additionalProperties "
                      "unevaluatedProperties ",
    [HOLDS_NAMED_SCHEMAS] =
        "properties patternProperties dependentSchemas dependencies $defs definitions ",
};

/* Returns the keyword's shape. */
static int find_keyword(const struct field *member)
{
    struct spelling spelling = { .wrong = text_of(member->name) };

    for (int shape = 0; shape < KEYWORD_SHAPES; shape++)
        for (const char *at = keywords[shape]; *at; at += strcspn(at, " ") + 1) {
            struct text keyword = { at, strcspn(at, " ") };
            if (text_equal(keyword, spelling.wrong))
                return shape;
            spelling_consider(&spelling, keyword);
        }
    return field_error(member, "unknown keyword '%s' in a schema; the nearest is '%.*s'",
                       member->name, TEXT_ARGS(spelling.nearest));
}

/* JSON Schema ignores a misspelt keyword, which in a policy would be a rule that never applies. */
static int check_keywords(const struct field *field, enum keyword_shape shape)
{
    bool is_schema = shape == HOLDS_SCHEMAS && field->value->kind == TREE_MAPPING;

    for (const struct tree_item *item = field->value->items; item; item = item->next) {
        struct field member = field_of_item(field, item);
        int inner = is_schema ? find_keyword(&member) : HOLDS_SCHEMAS;
        if (inner < 0 || (inner != HOLDS_DATA && check_keywords(&member, inner) < 0))
            return -EINVAL;
    }
    return 0;
}

int argument_schema_read(const struct field *field, void **ret)
{
    AUTO(buf_free) struct buf json = { 0 };

    if (field_expect(field, TREE_MAPPING) < 0 || check_keywords(field, HOLDS_SCHEMAS) < 0)
        return -EINVAL;
    argument_add_json(&json, field->value);
    return argument_schema_compile(field, &json, "argument.schema", ret);
}

/* A validation does not say what it used. So that many values share one budget, each pays for a
 * small allowance, and for a larger one only if that runs out. NULL once nothing is left. */
static const struct schema_result *validate(const struct schema *schema,
                                            struct inspection *inspection)
{
    uint64_t allowance = FIRST_ALLOWANCE + inspection->value->len / BYTES_PER_STEP;

    for (;; allowance *= 4) {
        allowance = MIN(allowance, MAX(inspection->budget.steps, 1));
        if (!inspection_spend(inspection, allowance))
            return NULL;
        const struct schema_result *result =
            schema_validate(inspection->call->validator, schema, inspection->value, 0, allowance);
        if (result->valid || strcmp(result->rule, "schema.budget") != 0)
            return result;
    }
}

void argument_schema_check(const void *data, struct inspection *inspection)
{
    AUTO(buf_free) struct buf mend = { 0 };
    const struct schema_rule *rule = data;
    const struct schema_result *result = validate(rule->schema, inspection);

    if (!result || result->valid)
        return;
    buf_printf(&mend, "To meet the policy, %.*s.", TEXT_ARGS(result->mend));
    inspection_object(inspection, (struct objection){ .rule = rule->id,
                                                      .pointer = result->pointer,
                                                      .reason = result->reason,
                                                      .mend = buf_text(&mend) });
}
