/* Whether the input schema says what each argument is, and which there are. */
#include "audit/grade_exam.h"

#define MAX_OBJECTS_NAMED 4

static bool is_fixed(UNUSED struct outline *outline, const struct json_node *schema,
                     UNUSED void *context)
{
    const struct json_node *values = json_member(schema, "enum");

    return json_member(schema, "const") || (values && values->count == 1);
}

/* A description covers the members too. An object without one is left to its members, if any of
 * them has one. */
static bool owes_description(const struct parameter *parameter)
{
    for (const struct parameter *above = parameter->parent; above; above = above->parent)
        if (above->description || !above->has_described_member)
            return false;
    return parameter->description || !parameter->has_described_member;
}

static void check_descriptions(struct exam *exam)
{
    unsigned owed = 0, missing = 0;

    EACH_PARAMETER(parameter, &exam->outline) {
        if (!owes_description(parameter) ||
            parameter_ensures(&exam->outline, parameter, is_fixed, NULL))
            continue;
        owed++;
        if (parameter->description)
            continue;
        missing++;
        exam_problem(exam, "\"%s\" has no description", parameter->label);
        exam_fix(exam,
                 "Add a \"description\" to \"%s\": what it means, its format or unit, and an "
                 "example.",
                 parameter->label);
        exam_report(exam, FLAW_NO_PARAMETER_DESCRIPTION, parameter->declarations[0]);
    }
    if (missing)
        exam->costs[FLAW_NO_PARAMETER_DESCRIPTION] =
            (flaw_costs[FLAW_NO_PARAMETER_DESCRIPTION] * missing + owed - 1) / owed;
}

static bool is_typed(UNUSED struct outline *outline, const struct json_node *schema,
                     UNUSED void *context)
{
    return json_member(schema, "type") || json_member(schema, "enum") ||
           json_member(schema, "const") || json_member(schema, "properties");
}

static bool has_typed_items(struct outline *outline, const struct json_node *schema,
                            UNUSED void *context)
{
    const struct json_node *items = json_member(schema, "items");

    return subschema_settles(schema, "array") || json_member(schema, "prefixItems") ||
           json_member(schema, "properties") || json_is(items, JSON_KIND_ARRAY) ||
           (items && outline_ensures(outline, items, is_typed, NULL));
}

static void check_type(struct exam *exam, const struct parameter *parameter)
{
    if (!parameter_ensures(&exam->outline, parameter, is_typed, NULL)) {
        exam_problem(exam, "\"%s\" has no type", parameter->label);
        exam_fix(exam, "Give \"%s\" a \"type\", or an \"enum\" of its values.", parameter->label);
    } else if (!parameter_ensures(&exam->outline, parameter, has_typed_items, NULL)) {
        exam_problem(exam, "the elements of \"%s\" have no type", parameter->label);
        exam_fix(exam, "Give \"%s\" \"items\" with a \"type\".", parameter->label);
    } else {
        return;
    }
    exam_report(exam, FLAW_UNTYPED_PARAMETER, parameter->declarations[0]);
}

/* A map with typed values counts as closed: its keys are data. */
static bool is_closed(struct outline *outline, const struct json_node *schema, UNUSED void *context)
{
    const struct json_node *others =
        json_member(schema, "additionalProperties") ?: json_member(schema, "unevaluatedProperties");
    uint64_t most;

    return subschema_settles(schema, "object") ||
           (json_read_count(json_member(schema, "maxProperties"), &most) && most == 0) ||
           (others && outline_ensures(outline, others, is_typed, NULL));
}

/* What has no type at all is another finding. */
static bool is_open(struct outline *outline, const struct json_node *schema)
{
    return !outline_ensures(outline, schema, is_closed, NULL) &&
           outline_ensures(outline, schema, is_typed, NULL);
}

static const struct json_node *find_open(struct outline *outline, const struct parameter *parameter)
{
    const struct json_node *schema = parameter->declarations[0];
    const struct json_node *items = parameter_find(outline, parameter, "items");

    if (is_open(outline, schema) && !parameter_ensures(outline, parameter, is_closed, NULL))
        return schema;
    return is_open(outline, items) ? items : NULL;
}

/* Beside a combinator, additionalProperties would ban what the branches declare. */
static const char *closing_keyword(const struct json_node *schema)
{
    bool is_composed = json_member(schema, "allOf") || json_member(schema, "anyOf") ||
                       json_member(schema, "oneOf") || json_member(schema, "$ref");

    return is_composed ? "unevaluatedProperties" : "additionalProperties";
}

static void check_top_level(struct exam *exam)
{
    const struct json_node *root = exam->outline.root;

    if (outline_ensures(&exam->outline, root, is_closed, NULL))
        return;
    exam_problem(exam, "inputSchema accepts arguments that it does not declare");
    exam_fix(exam, "Add \"%s\": false to \"inputSchema\"%s.", closing_keyword(root),
             exam->outline.parameters ? "" : ", and any arguments under \"properties\"");
    exam_report(exam, FLAW_OPEN_SCHEMA, root);
}

/* One finding for all, since schema generators leave every object open or none. */
static void check_inner_objects(struct exam *exam)
{
    AUTO(buf_free) struct buf names = { 0 };
    const struct json_node *first = NULL;
    const char *previous = "";
    size_t count = 0;

    EACH_PARAMETER(parameter, &exam->outline) {
        const struct json_node *open = find_open(&exam->outline, parameter);
        if (!open || (first && !strcmp(previous, parameter->label)))
            continue;
        first = first ?: open;
        previous = parameter->label;
        if (++count <= MAX_OBJECTS_NAMED)
            buf_printf(&names, "%s\"%s\"", count > 1 ? ", " : "", parameter->label);
    }
    if (!first)
        return;
    if (count > MAX_OBJECTS_NAMED)
        buf_printf(&names, " and %zu more", count - MAX_OBJECTS_NAMED);
    exam->sheet->failed |= names.failed;
    exam_problem(exam, "undeclared members are accepted in %s", buf_string(&names));
    exam_fix(exam,
             "In %s, declare the members under \"properties\" and add "
             "\"additionalProperties\": false; for a map, set it to the values' schema.",
             buf_string(&names));
    exam_report(exam, FLAW_OPEN_SCHEMA, first);
}

void examine_parameters(struct exam *exam)
{
    if (!exam->outline.root)
        return;
    check_top_level(exam);
    check_inner_objects(exam);
    EACH_PARAMETER(parameter, &exam->outline)
        check_type(exam, parameter);
    check_descriptions(exam);
}
