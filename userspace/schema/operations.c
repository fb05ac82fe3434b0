/* Turns the keywords of one subschema into operations, and refuses values that make no sense. */
#include "schema/compiler.h"

#include <errno.h>

/* The subschema being compiled. */
struct site {
    struct compiler *c;
    struct subschema *subschema;
    const struct json_node *values[KEYWORD_COUNT];
};

static bool expect(struct compiler *c, const struct json_node *value, enum json_kind kind)
{
    return value->kind == kind || schema_reject(c, value, "expected %s, got %s",
                                                json_kind_name(kind), json_kind_name(value->kind));
}

static bool read_count(struct compiler *c, const struct json_node *value, uint64_t *ret)
{
    return json_read_count(value, ret) ||
           schema_reject(c, value, "expected a non-negative integer");
}

static bool reserve_children(struct site *site, struct op *op, size_t count)
{
    op->children = schema_allocate(site->c, count, sizeof(*op->children));
    return op->children != NULL;
}

static bool add_child(struct site *site, struct op *op, const struct json_node *node)
{
    struct subschema *child = schema_subschema_at(site->c, node, site->subschema->resource);

    op->children[op->child_count++] = child;
    return child != NULL;
}

static bool compile_child(struct site *site, struct op *op)
{
    return reserve_children(site, op, 1) && add_child(site, op, op->value);
}

static bool compile_child_list(struct site *site, struct op *op)
{
    if (!expect(site->c, op->value, JSON_KIND_ARRAY) ||
        !reserve_children(site, op, op->value->count))
        return false;
    JSON_EACH_ELEMENT(element, op->value)
        if (!add_child(site, op, element))
            return false;
    return true;
}

static bool compile_branches(struct site *site, struct op *op)
{
    return compile_child_list(site, op) &&
           (op->child_count > 0 ||
            schema_reject(site->c, op->value, "expected at least one schema"));
}

static bool add_type(struct compiler *c, struct op *op, const struct json_node *name)
{
    for (size_t i = 0; i < TYPE_NAME_COUNT; i++) {
        if (json_decodes_to(name, text_of(schema_type_names[i].name))) {
            op->types |= schema_type_names[i].type;
            return true;
        }
    }
    return schema_reject(c, name,
                         "expected object, array, string, number, integer, boolean or null");
}

static bool compile_type(struct compiler *c, struct op *op)
{
    if (op->value->kind != JSON_KIND_ARRAY || op->value->count == 0)
        return add_type(c, op, op->value);
    JSON_EACH_ELEMENT(name, op->value)
        if (!add_type(c, op, name))
            return false;
    return true;
}

static bool keep_canonical(struct compiler *c, const struct json_node *value, struct text *ret)
{
    buf_clear(&c->scratch);
    json_add_canonical(&c->scratch, value);
    return c->scratch.failed ? schema_out_of_memory(c)
                             : schema_keep_text(c, buf_text(&c->scratch), ret);
}

/* Makes a set of `count` siblings from `node` on; in an object, of the keys alone. */
static bool compile_names(struct compiler *c, struct op *op, const struct json_node *node,
                          size_t count)
{
    bool are_values = op->keyword == KEYWORD_CONST || op->keyword == KEYWORD_ENUM;
    bool are_keys = !are_values && op->value->kind == JSON_KIND_OBJECT;
    struct names *names = &op->names;

    names->list = schema_allocate(c, count, sizeof(*names->list));
    names->sorted = schema_allocate(c, count, sizeof(*names->sorted));
    if (!names->list || !names->sorted)
        return false;
    for (; names->count < count; node += are_keys ? 1 + node[1].span : node->span)
        if (!(are_values ? keep_canonical : schema_keep_string)(c, node,
                                                                &names->list[names->count++]))
            return false;
    schema_names_index(names);
    return true;
}

static bool compile_names_in(struct compiler *c, struct op *op, enum json_kind container)
{
    return expect(c, op->value, container) && compile_names(c, op, op->value + 1, op->value->count);
}

static const struct regex *regex_for(struct compiler *c, const struct json_node *string)
{
    AUTO(buf_free) struct buf why = { 0 };
    struct text source;

    if (!schema_keep_string(c, string, &source))
        return NULL;
    const struct regex *known = table_get(&c->regexes_by_source, source);
    if (known)
        return known;
    int r = schema_regex_compile(source, !c->options->no_jit, &c->schema->regexes, &why);
    if (r == 0)
        r = table_put(&c->regexes_by_source, source, c->schema->regexes);
    if (r == -ENOMEM)
        schema_out_of_memory(c);
    else if (r < 0)
        schema_reject(c, string, "cannot use the pattern: %s", buf_string(&why));
    else if (schema_account(c, schema_regex_bytes(c->schema->regexes)))
        return c->schema->regexes;
    return NULL;
}

static bool compile_pattern_properties(struct site *site, struct op *op)
{
    if (!expect(site->c, op->value, JSON_KIND_OBJECT) ||
        !reserve_children(site, op, op->value->count))
        return false;
    op->regexes = schema_allocate(site->c, op->value->count, sizeof(*op->regexes));
    if (!op->regexes)
        return false;
    JSON_EACH_MEMBER(key, op->value) {
        op->regexes[op->child_count] = regex_for(site->c, key);
        if (!op->regexes[op->child_count] || !add_child(site, op, key + 1))
            return false;
    }
    site->subschema->pattern_properties = op;
    return true;
}

/* A list of names that one member calls for becomes a subschema that requires them. */
static bool add_requirement(struct site *site, struct op *op, const struct json_node *list)
{
    struct subschema *child = schema_allocate(site->c, 1, sizeof(*child));
    struct op *required = schema_allocate(site->c, 1, sizeof(*required));

    if (!child || !required)
        return false;
    *required = (struct op){ .keyword = op->keyword, .applies_to = TYPE_OBJECT, .value = list };
    *child = (struct subschema){
        .ops = required, .op_count = 1, .resource = site->subschema->resource, .source = list
    };
    op->children[op->child_count++] = child;
    return compile_names_in(site->c, required, JSON_KIND_ARRAY);
}

static bool compile_named_children(struct site *site, struct op *op)
{
    if (!compile_names_in(site->c, op, JSON_KIND_OBJECT) ||
        !reserve_children(site, op, op->value->count))
        return false;
    JSON_EACH_MEMBER(key, op->value) {
        bool is_list = op->keyword == KEYWORD_DEPENDENT_REQUIRED ||
                       (op->keyword == KEYWORD_DEPENDENCIES && key[1].kind == JSON_KIND_ARRAY);
        if (!(is_list ? add_requirement : add_child)(site, op, key + 1))
            return false;
    }
    if (op->keyword == KEYWORD_PROPERTIES && op->child_count > 0)
        site->subschema->properties = op;
    return true;
}

/* prefixItems and items in 2020-12 are what items and additionalItems were before it. */
static bool compile_items(struct site *site, struct op *op)
{
    const struct dialect *dialect = &site->subschema->resource->dialect;
    bool is_old_tuple = dialect->old_tuples && !site->values[KEYWORD_PREFIX_ITEMS] &&
                        json_is(site->values[KEYWORD_ITEMS], JSON_KIND_ARRAY);
    bool is_2020 = dialect->draft == SCHEMA_2020_12 && !is_old_tuple;
    const struct json_node *tuple = site->values[is_2020 ? KEYWORD_PREFIX_ITEMS : KEYWORD_ITEMS];
    bool is_array = op->value->kind == JSON_KIND_ARRAY;

    op->is_tuple = op->value == tuple && (is_2020 || is_array);
    if (op->is_tuple)
        return compile_child_list(site, op);
    if (is_2020 && is_array)
        return schema_reject(site->c, op->value,
                             "2020-12 lists items under prefixItems; "
                             "use that, or declare draft-07 in $schema");
    op->first_item = json_is(tuple, JSON_KIND_ARRAY) ? tuple->count : 0;
    return compile_child(site, op);
}

static bool compile_contains(struct site *site, struct op *op)
{
    const struct json_node *min = site->values[KEYWORD_MIN_CONTAINS];
    const struct json_node *max = site->values[KEYWORD_MAX_CONTAINS];

    op->min = 1;
    op->max = UINT64_MAX;
    return (!min || read_count(site->c, min, &op->min)) &&
           (!max || read_count(site->c, max, &op->max)) && compile_child(site, op);
}

static bool compile_condition(struct site *site, struct op *op)
{
    static const enum keyword parts[] = { KEYWORD_IF, KEYWORD_THEN, KEYWORD_ELSE };

    if (!reserve_children(site, op, ARRAY_SIZE(parts)))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (!site->values[parts[i]])
            op->child_count++;
        else if (!add_child(site, op, site->values[parts[i]]))
            return false;
    }
    return true;
}

static bool compile_reference(struct site *site, struct op *op)
{
    if (!reserve_children(site, op, 1))
        return false;
    op->children[op->child_count++] = schema_resolve(site->c, site->subschema->resource, op);
    return op->children[0] != NULL;
}

static bool compile_op(struct site *site, struct op *op)
{
    struct compiler *c = site->c;

    switch (op->keyword) {
    case KEYWORD_FALSE:
        return true;
    case KEYWORD_TYPE:
        return compile_type(c, op);
    case KEYWORD_CONST:
        return compile_names(c, op, op->value, 1);
    case KEYWORD_ENUM:
    case KEYWORD_REQUIRED:
        return compile_names_in(c, op, JSON_KIND_ARRAY);
    case KEYWORD_MINIMUM ... KEYWORD_EXCLUSIVE_MAXIMUM:
        return expect(c, op->value, JSON_KIND_NUMBER);
    case KEYWORD_MULTIPLE_OF:
        return json_is_divisor(op->value) ||
               schema_reject(c, op->value, "expected a positive number of at most %d digits",
                             JSON_MAX_DIVISOR_DIGITS);
    case KEYWORD_MIN_LENGTH:
    case KEYWORD_MIN_ITEMS:
    case KEYWORD_MIN_PROPERTIES:
        op->max = UINT64_MAX;
        return read_count(c, op->value, &op->min);
    case KEYWORD_MAX_LENGTH:
    case KEYWORD_MAX_ITEMS:
    case KEYWORD_MAX_PROPERTIES:
        return read_count(c, op->value, &op->max);
    case KEYWORD_PATTERN:
        op->regex = regex_for(c, op->value);
        return op->regex != NULL;
    case KEYWORD_PREFIX_ITEMS ... KEYWORD_ADDITIONAL_ITEMS:
        return compile_items(site, op);
    case KEYWORD_CONTAINS:
        return compile_contains(site, op);
    case KEYWORD_UNIQUE_ITEMS:
        return expect(c, op->value, JSON_KIND_TRUE);
    case KEYWORD_PROPERTIES:
    case KEYWORD_DEPENDENT_REQUIRED ... KEYWORD_DEPENDENCIES:
        return compile_named_children(site, op);
    case KEYWORD_PATTERN_PROPERTIES:
        return compile_pattern_properties(site, op);
    case KEYWORD_REF ... KEYWORD_RECURSIVE_REF:
        return compile_reference(site, op);
    case KEYWORD_ALL_OF ... KEYWORD_ONE_OF:
        return compile_branches(site, op);
    case KEYWORD_IF:
        return compile_condition(site, op);
    default:
        return compile_child(site, op);
    }
}

/* Finds the keywords that have an effect here. */
static void read_keywords(struct site *site)
{
    struct subschema *subschema = site->subschema;
    const struct json_node **values = site->values, *source = subschema->source;

    if (source->kind != JSON_KIND_OBJECT) {
        values[KEYWORD_FALSE] = subschema_is_false(subschema) ? source : NULL;
        return;
    }
    schema_find_keywords(source, subschema->resource->dialect, values);
    const struct json_node *reference = values[KEYWORD_REF];
    if (reference && subschema->resource->dialect.draft == SCHEMA_DRAFT_07) {
        memset(site->values, 0, sizeof(site->values));
        values[KEYWORD_REF] = reference;
    } else {
        subschema->is_open = values[KEYWORD_ADDITIONAL_PROPERTIES] ||
                             values[KEYWORD_PATTERN_PROPERTIES] ||
                             json_member(source, "unevaluatedProperties");
    }
    if (!json_is(values[KEYWORD_ITEMS], JSON_KIND_ARRAY))
        values[KEYWORD_ADDITIONAL_ITEMS] = NULL;
    if (json_is(values[KEYWORD_UNIQUE_ITEMS], JSON_KIND_FALSE))
        values[KEYWORD_UNIQUE_ITEMS] = NULL;
    subschema->has_default = json_member(source, "default") != NULL;
    subschema->has_unevaluated =
        values[KEYWORD_UNEVALUATED_ITEMS] || values[KEYWORD_UNEVALUATED_PROPERTIES];
}

bool schema_compile_subschema(struct compiler *c, struct subschema *subschema)
{
    struct site site = { .c = c, .subschema = subschema };
    size_t count = 0;

    read_keywords(&site);
    for (enum keyword keyword = 0; keyword <= KEYWORD_UNEVALUATED_PROPERTIES; keyword++)
        count += site.values[keyword] != NULL;
    subschema->ops = schema_allocate(c, count, sizeof(*subschema->ops));
    if (!subschema->ops)
        return false;
    for (enum keyword keyword = 0; keyword <= KEYWORD_UNEVALUATED_PROPERTIES; keyword++) {
        if (!site.values[keyword])
            continue;
        struct op *op = &subschema->ops[subschema->op_count++];
        op->keyword = keyword;
        op->applies_to = schema_keywords[keyword].applies_to;
        op->value = site.values[keyword];
        if (!compile_op(&site, op))
            return false;
    }
    return true;
}
