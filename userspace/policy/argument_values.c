/* Rules that say which values an argument may have. */
#include <errno.h>

#include "policy/argument_schema.h"
#include "policy/handles.h"

static unsigned add_choice(struct buf *json, const struct tree *choice)
{
    unsigned type = TYPE_BIT(argument_add_json(json, choice));

    return type & TYPE_BOOLEAN ? TYPE_BOOLEAN : type;
}

static int read_equals(const struct field *field, struct argument_rule *rule)
{
    AUTO(buf_free) struct buf json = { 0 };

    buf_add_string(&json, "{\"const\":");
    rule->types = add_choice(&json, field->value);
    buf_add_char(&json, '}');
    return argument_schema_compile(field, &json, "argument.equals", &rule->data);
}

static int read_one_of(const struct field *field, struct argument_rule *rule)
{
    AUTO(buf_free) struct buf json = { 0 };

    if (field_expect(field, TREE_SEQUENCE) < 0)
        return -EINVAL;
    if (field->value->count == 0)
        return field_error(field, "'one_of' is empty, and so can never match");
    rule->types = 0;
    buf_add_string(&json, "{\"enum\":[");
    for (const struct tree_item *item = field->value->items; item; item = item->next) {
        rule->types |= add_choice(&json, item->value);
        buf_add_string(&json, item->next ? "," : "]}");
    }
    return argument_schema_compile(field, &json, "argument.one_of", &rule->data);
}

static int read_glob(const struct field *field, struct argument_rule *rule)
{
    struct string_list *globs = argument_rule_alloc(field, rule, sizeof(*globs));

    return globs ? field_read_globs(field, globs) : -ENOMEM;
}

static void check_glob(const void *globs, struct inspection *inspection)
{
    if (!inspection_any_glob_matches(inspection, globs, inspection->string))
        inspection_refuse_listing(inspection, "argument.glob",
                                  "the value matches none of the policy's patterns",
                                  "Send a value that matches one of these:", globs);
}

static int read_regex(const struct field *field, struct argument_rule *rule)
{
    AUTO(buf_free) struct buf json = { 0 };

    if (field_expect(field, TREE_SCALAR) < 0)
        return -EINVAL;
    buf_add_string(&json, "{\"pattern\":");
    buf_add_json_string(&json, text_of(field->value->text));
    buf_add_char(&json, '}');
    return argument_schema_compile(field, &json, "argument.regex", &rule->data);
}

struct bound {
    const char *text; /* NULL if there is none */
    struct json_doc doc;
};

struct bounds {
    struct bound min, max;
    bool are_counts;
};

static void bounds_free(struct bounds *bounds)
{
    json_doc_free(&bounds->min.doc);
    json_doc_free(&bounds->max.doc);
}

static int read_bound(const struct field *field, void *target)
{
    struct bounds *bounds = target;
    struct bound *bound = strcmp(field->name, "min") == 0 ? &bounds->min : &bounds->max;
    struct json_failure failure;
    uint64_t count;

    bound->text = field->value->text;
    const struct json_node *number = json_scan(&bound->doc, text_of(bound->text), 1, &failure);
    if (bounds->are_counts ? json_read_count(number, &count) : json_is(number, JSON_KIND_NUMBER))
        return 0;
    return field_error(field, "'%s' takes %s", field->name,
                       bounds->are_counts ? "a whole number from 0" : "a number, as in JSON");
}

static int read_bounds(const struct field *field, struct bounds *bounds)
{
    static const struct key keys[] = { { "min", read_bound }, { "max", read_bound }, { 0 } };

    if (field_read_mapping(field, keys, bounds) < 0)
        return -EINVAL;
    if (!bounds->min.text && !bounds->max.text)
        return field_error(field, "'%s' needs 'min', 'max' or both", field->name);
    if (bounds->min.text && bounds->max.text &&
        json_compare_numbers(bounds->min.doc.nodes, bounds->max.doc.nodes) > 0)
        return field_error(field, "'%s' can never match: 'min' is above 'max'", field->name);
    return 0;
}

/* Adds the keywords "min" and "max" + `suffix`, opening the object if they are its first. */
static void add_bounds(struct buf *json, const struct bounds *bounds, const char *suffix)
{
    if (bounds->min.text)
        buf_printf(json, "%c\"min%s\":%s", json->len ? ',' : '{', suffix, bounds->min.text);
    if (bounds->max.text)
        buf_printf(json, "%c\"max%s\":%s", json->len ? ',' : '{', suffix, bounds->max.text);
}

static int read_range(const struct field *field, struct argument_rule *rule)
{
    AUTO(bounds_free) struct bounds bounds = { 0 };
    AUTO(buf_free) struct buf json = { 0 };

    if (read_bounds(field, &bounds) < 0)
        return -EINVAL;
    add_bounds(&json, &bounds, "imum");
    buf_add_char(&json, '}');
    return argument_schema_compile(field, &json, "argument.range", &rule->data);
}

static int read_length(const struct field *field, struct argument_rule *rule)
{
    AUTO(bounds_free) struct bounds bounds = { .are_counts = true };
    AUTO(buf_free) struct buf json = { 0 };

    if (read_bounds(field, &bounds) < 0)
        return -EINVAL;
    add_bounds(&json, &bounds, "Length");
    add_bounds(&json, &bounds, "Items");
    buf_add_char(&json, '}');
    return argument_schema_compile(field, &json, "argument.length", &rule->data);
}

static int read_schema(const struct field *field, struct argument_rule *rule)
{
    return argument_schema_read(field, &rule->data);
}

static int read_handle(const struct field *field, struct argument_rule *rule)
{
    struct handle_rule *handle = NULL;
    int r = handle_rule_read(field, &handle);

    rule->data = handle;
    return r;
}

static void check_handle(const void *handle, struct inspection *inspection)
{
    AUTO(buf_free) struct buf pointer = { 0 };
    const struct json_node *value = inspection->value, *root = inspection->call->arguments;

    /* Finding the pointer passes over the values that come before this one. */
    if (!inspection_spend(inspection, 1 + (value - root) / 4 + value->len / BYTES_PER_STEP))
        return;
    json_add_pointer(&pointer, root, value);
    handle_rule_check(handle, inspection->call, value, buf_text(&pointer));
}

static int verify_handle(const struct argument_rule *rule, const struct guard *guard,
                         struct policy *policy, struct policy_server *server)
{
    return handle_rule_verify(rule->data, guard, policy, server);
}

const struct argument_rule_kind argument_value_rules[] = {
    { "equals", read_equals, argument_schema_check, .types = TYPE_ANY },
    { "one_of", read_one_of, argument_schema_check, .types = TYPE_ANY },
    { "glob", read_glob, check_glob, .types = TYPE_STRING },
    { "regex", read_regex, argument_schema_check, .types = TYPE_STRING },
    { "range", read_range, argument_schema_check, .types = TYPE_NUMBER },
    { "length", read_length, argument_schema_check, .types = TYPE_STRING | TYPE_ARRAY },
    { "schema", read_schema, argument_schema_check, .types = TYPE_ANY },
    { "handle", read_handle, check_handle, verify_handle, .types = TYPE_STRING | TYPE_NUMBER },
    { 0 },
};
