/* The schema compiler, the validator and the translation of patterns. Input: the dialect, or 3 for
 * a lone pattern; then the schema, and instances, as parts. */
#include "policy/rewrite.h"
#include "schema/program.h"
#include "test/fuzz/fuzz.h"

#define LONE_PATTERN 3
#define AS_CONTRACT (SCHEMA_REFUSE_INVENTED | SCHEMA_DEFAULTS_SATISFY_REQUIRED)
#define STEPS 20000
#define MAX_EXPLANATION 600

enum outcome {
    VALID,
    INVALID,
    OVER_BUDGET
};

static struct schema_validator *validator;

static enum outcome outcome_of(const struct schema_result *result)
{
    if (result->valid)
        return VALID;
    assert_true(text_starts_with(text_of(result->rule), TEXT("schema.")));
    assert_in_range(result->reason.len, 1, MAX_EXPLANATION);
    assert_in_range(result->mend.len, 0, MAX_EXPLANATION);
    return strcmp(result->rule, "schema.budget") == 0 ? OVER_BUDGET : INVALID;
}

static enum outcome validate(const struct schema *schema, struct text instance, unsigned flags)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    const struct json_node *root = json_scan(&doc, instance, JSON_DEFAULT_DEPTH, NULL);

    assert_non_null(root);
    return outcome_of(schema_validate(validator, schema, root, flags, STEPS));
}

static void assert_alike(enum outcome a, enum outcome b)
{
    assert_true(a == b || a == OVER_BUDGET || b == OVER_BUDGET);
}

/* What passes once its unknown members are set aside must pass without them. */
static void check_stripping(const struct schema *schema, const struct json_node *root)
{
    const struct schema_result *result = schema_validate(
        validator, schema, root, SCHEMA_REFUSE_INVENTED | SCHEMA_COLLECT_UNKNOWN, STEPS);

    if (outcome_of(result) != VALID || result->unknown_count == 0)
        return;
    ISOLATED(stripped, json_source(root));
    for (size_t i = 0; i < result->unknown_count; i++) {
        const struct json_node *key = result->unknown[i];
        rewrite_blank_item(stripped_bytes, key->start - root->start,
                           key[1].start + key[1].len - root->start);
    }
    assert_alike(validate(schema, stripped, 0), VALID);
}

static void check_instance(const struct schema *schema, const struct schema *interpreted,
                           struct text part)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf canonical = { 0 };
    ISOLATED(instance, part);
    const struct json_node *root = json_scan(&doc, instance, JSON_DEFAULT_DEPTH, NULL);

    if (!root)
        return;
    enum outcome plain = validate(schema, instance, 0);
    json_add_canonical(&canonical, root);
    assert_alike(validate(interpreted, buf_text(&canonical), 0), plain);
    enum outcome strict = validate(schema, instance, SCHEMA_REFUSE_INVENTED);
    assert_alike(validate(interpreted, instance, SCHEMA_REFUSE_INVENTED), strict);
    if (strict == VALID)
        assert_alike(plain, VALID);
    assert_alike(validate(interpreted, instance, AS_CONTRACT),
                 validate(schema, instance, AS_CONTRACT));
    check_stripping(schema, root);
}

static struct schema *compile(struct text part, enum schema_dialect dialect, bool no_jit)
{
    const struct schema_options options = { .dialect = dialect, .no_jit = no_jit };
    AUTO(buf_free) struct buf why = { 0 };
    struct schema *schema = NULL;
    ISOLATED(source, part);

    if (schema_compile(source, &options, &schema, &why) < 0)
        assert_true(why.len > 0 && !schema);
    return schema;
}

void fuzz_schema(struct text input)
{
    AUTO(buf_free) struct buf wrapped = { 0 };
    unsigned choice = take_choice(&input, LONE_PATTERN + 1);
    enum schema_dialect dialect = choice % LONE_PATTERN;
    struct text source = take_part(&input);

    if (choice == LONE_PATTERN) {
        buf_add_string(&wrapped, "{\"pattern\":");
        buf_add_json_string(&wrapped, source);
        buf_add_char(&wrapped, '}');
        source = buf_text(&wrapped);
    }
    AUTO(schema_freep) struct schema *schema = compile(source, dialect, false);
    if (!schema)
        return;
    AUTO(schema_freep) struct schema *interpreted = compile(source, dialect, true);
    assert_non_null(interpreted);
    interpreted->has_outlines = false; /* so that it takes no shortcut at all */
    validator = validator ?: schema_validator_new();
    while (input.len)
        check_instance(schema, interpreted, take_part(&input));
}
