#include "schema/describe.h"

#define MAX_NAME_BYTES 64
#define MAX_LITERAL_BYTES 160
#define MAX_OUTLINE_DEPTH 3

void schema_gather_conjuncts(struct conjuncts *conjuncts, const struct subschema *subschema)
{
    if (conjuncts->count == MAX_CONJUNCTS)
        return;
    conjuncts->list[conjuncts->count++] = subschema;
    for (const struct op *op = subschema->ops; op < ops_end(subschema); op++)
        for (size_t i = 0; i < op_conjunct_count(op) && conjuncts->count < MAX_CONJUNCTS; i++)
            schema_gather_conjuncts(conjuncts, op->children[i]);
}

const struct subschema *schema_conjuncts_property(const struct conjuncts *conjuncts,
                                                  struct text name)
{
    const struct subschema *property = NULL;

    for (size_t i = 0; !property && i < conjuncts->count; i++)
        property = subschema_property(conjuncts->list[i], name);
    return property;
}

static const struct op *find_op(const struct conjuncts *conjuncts, enum keyword first,
                                enum keyword last)
{
    for (size_t i = 0; i < conjuncts->count; i++)
        for (const struct op *op = conjuncts->list[i]->ops; op < ops_end(conjuncts->list[i]); op++)
            if (op->keyword >= first && op->keyword <= last)
                return op;
    return NULL;
}

void schema_describe_name(struct buf *out, struct text name)
{
    buf_add_json_string(out, text_clip(name, MAX_NAME_BYTES));
    if (name.len > MAX_NAME_BYTES)
        buf_add_string(out, "...");
}

void schema_describe_literal(struct buf *out, struct text json)
{
    buf_add_printable(out, text_clip(json, MAX_LITERAL_BYTES));
    if (json.len > MAX_LITERAL_BYTES)
        buf_add_string(out, "...");
}

/* Begins an entry of a list. False if there is no room, having said how many are left out. */
static bool begin_entry(struct buf *out, size_t index, size_t count, const char *separator)
{
    if (index == 0)
        return true;
    if (out->len < FULL_LIST_BYTES && !out->failed) {
        buf_add_string(out, separator);
        return true;
    }
    buf_printf(out, " and %zu more", count - index);
    return false;
}

void schema_describe_types(struct buf *out, unsigned types)
{
    const char *separator = "";

    if (types & TYPE_NUMBER)
        types &= ~TYPE_INTEGER;
    for (size_t i = 0; i < TYPE_NAME_COUNT; i++) {
        if (types & schema_type_names[i].type) {
            buf_printf(out, "%s%s", separator, schema_type_names[i].name);
            separator = " or ";
        }
    }
}

void schema_describe_values(struct buf *out, const struct op *op)
{
    const struct names *values = &op->names;

    if (values->count != 1)
        buf_add_string(out, values->count ? "one of " : "nothing");
    for (size_t i = 0; i < values->count && begin_entry(out, i, values->count, ", "); i++)
        schema_describe_literal(out, values->list[i]);
}

/* The required names, each with its value if only one is permitted, as that tells branches apart.
 */
static void outline_required(struct buf *out, const struct conjuncts *conjuncts,
                             const struct names *names)
{
    for (size_t i = 0; i < names->count && begin_entry(out, i, names->count, ", "); i++) {
        const struct subschema *property = schema_conjuncts_property(conjuncts, names->list[i]);
        struct conjuncts own = { 0 };
        if (property)
            schema_gather_conjuncts(&own, property);
        const struct op *values = find_op(&own, KEYWORD_CONST, KEYWORD_ENUM);
        schema_describe_name(out, names->list[i]);
        if (values && values->names.count == 1) {
            buf_add_string(out, ": ");
            schema_describe_values(out, values);
        }
    }
}

static void outline_bounds(struct buf *out, const struct conjuncts *conjuncts)
{
    for (enum keyword keyword = KEYWORD_MINIMUM; keyword <= KEYWORD_MAX_ITEMS; keyword++) {
        const struct op *op = find_op(conjuncts, keyword, keyword);
        if (op) {
            buf_printf(out, ", %s ", schema_keywords[keyword].name.ptr);
            schema_describe_literal(out, json_source(op->value));
        }
    }
}

static void outline(struct buf *out, const struct subschema *subschema, unsigned depth);

static void outline_branches(struct buf *out, const struct op *op, unsigned depth)
{
    for (size_t i = 0; i < op->child_count && begin_entry(out, i, op->child_count, "; or "); i++)
        outline(out, op->children[i], depth + 1);
}

static void outline_shape(struct buf *out, const struct conjuncts *conjuncts, unsigned depth)
{
    const struct op *type = find_op(conjuncts, KEYWORD_TYPE, KEYWORD_TYPE);
    const struct op *required = find_op(conjuncts, KEYWORD_REQUIRED, KEYWORD_REQUIRED);
    const struct op *items = find_op(conjuncts, KEYWORD_PREFIX_ITEMS, KEYWORD_ITEMS);
    const struct op *pattern = find_op(conjuncts, KEYWORD_PATTERN, KEYWORD_PATTERN);

    if (type)
        schema_describe_types(out, type->types);
    else
        buf_add_string(out, required ? "object" : pattern ? "string" : "a value");
    if (required && required->names.count) {
        buf_add_string(out, " with ");
        outline_required(out, conjuncts, &required->names);
    } else if (items && !items->is_tuple && depth < MAX_OUTLINE_DEPTH) {
        buf_add_string(out, ", each item ");
        outline(out, items->children[0], depth + 1);
    } else if (pattern) {
        buf_add_string(out, " matching ");
        schema_describe_literal(out, json_source(pattern->value));
    } else {
        outline_bounds(out, conjuncts);
    }
}

static void outline(struct buf *out, const struct subschema *subschema, unsigned depth)
{
    struct conjuncts conjuncts = { 0 };

    schema_gather_conjuncts(&conjuncts, subschema);
    const struct op *values = find_op(&conjuncts, KEYWORD_CONST, KEYWORD_ENUM);
    const struct op *choice = find_op(&conjuncts, KEYWORD_ANY_OF, KEYWORD_ONE_OF);
    if (find_op(&conjuncts, KEYWORD_FALSE, KEYWORD_FALSE))
        buf_add_string(out, "nothing");
    else if (values)
        schema_describe_values(out, values);
    else if (choice && depth < MAX_OUTLINE_DEPTH &&
             !find_op(&conjuncts, KEYWORD_TYPE, KEYWORD_TYPE))
        outline_branches(out, choice, depth);
    else
        outline_shape(out, &conjuncts, depth);
}

void schema_describe_branches(struct buf *out, const struct op *op)
{
    outline_branches(out, op, 0);
}

void schema_describe(struct buf *out, const struct subschema *subschema)
{
    outline(out, subschema, 0);
}

void schema_describe_declared(struct buf *out, const struct conjuncts *conjuncts)
{
    struct conjuncts earlier = { 0 };
    const char *separator = "";

    for (size_t i = 0; i < conjuncts->count; i++) {
        const struct op *properties = conjuncts->list[i]->properties;
        for (size_t j = 0; properties && j < properties->names.count; j++) {
            if (schema_conjuncts_property(&earlier, properties->names.list[j]))
                continue;
            if (out->len >= FULL_LIST_BYTES) {
                buf_add_string(out, " and more");
                return;
            }
            buf_add_string(out, separator);
            schema_describe_name(out, properties->names.list[j]);
            separator = ", ";
        }
        earlier.list[earlier.count++] = conjuncts->list[i];
    }
}
