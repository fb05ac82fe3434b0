/* Whatever fits a schema's outline must also pass its evaluation, in no more steps. */
#include "unit.h"

#include "schema/outline.h"

#define NAMES 4

static const char *const names[NAMES] = { "a", "bb", "a_rather_long_name_for_a_key", "\\u0061b" };

static uint32_t random_below(uint32_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33) % limit;
}

#define ANY_OF(list) (list)[random_below(ARRAY_SIZE(list))]

static void add_members(struct buf *out, unsigned depth, void (*add)(struct buf *, unsigned))
{
    const char *separator = "";

    buf_add_char(out, '{');
    for (size_t i = 0; i < NAMES; i++) {
        if (random_below(i == NAMES - 1 ? 8 : 2))
            continue;
        buf_printf(out, "%s\"%s\":", separator, names[i]);
        add(out, depth - 1);
        separator = ",";
    }
    buf_add_char(out, '}');
}

static void add_value(struct buf *out, unsigned depth)
{
    static const char *const leaves[] = {
        "null", "true", "1", "2.5", "\"\"", "\"ab\"", "[]", "{}"
    };

    if (depth == 0 || random_below(5) == 0) {
        buf_add_string(out, ANY_OF(leaves));
    } else if (random_below(3)) {
        add_members(out, depth, add_value);
    } else {
        for (size_t i = 0, count = 1 + random_below(2); i < count; i++) {
            buf_add_char(out, i ? ',' : '[');
            add_value(out, depth - 1);
        }
        buf_add_char(out, ']');
    }
}

static void add_schema(struct buf *out, unsigned depth)
{
    // clang-format off
    static const char *const leaves[] = { "true", "false", "{}", "{\"$ref\":\"#\"}", "{\"default\":1}" };
    static const char *const keywords[] = {
        "\"type\":\"object\"", "\"type\":[\"array\",\"integer\",\"string\"]", "\"required\":[\"a\"]",
        "\"required\":[\"bb\",\"a\"]", "\"minItems\":2", "\"maxItems\":1", "\"minLength\":1",
        "\"enum\":[1,{},[1]]", "\"maxProperties\":1", "\"uniqueItems\":true", "\"not\":{\"const\":1}",
        "\"prefixItems\":[false]", "\"patternProperties\":{\"^b\":{\"type\":\"null\"}}",
        "\"unevaluatedProperties\":false", "\"unevaluatedItems\":true", "\"title\":\"\"",
    };
    // clang-format on
    static const char *const nesters[] = { "items", "additionalProperties" };

    if (depth == 0) {
        buf_add_string(out, ANY_OF(leaves));
        return;
    }
    buf_printf(out, "{%s", ANY_OF(keywords));
    if (random_below(3)) {
        buf_add_string(out, ",\"properties\":");
        add_members(out, depth, add_schema);
    }
    for (size_t i = 0; i < ARRAY_SIZE(nesters); i++) {
        if (random_below(3))
            continue;
        buf_printf(out, ",\"%s\":", nesters[i]);
        add_schema(out, depth - 1);
    }
    buf_add_char(out, '}');
}

/* Returns whether it fits. */
static bool compare(struct schema_validator *v, struct schema *schema,
                    const struct json_node *instance, unsigned flags)
{
    uint64_t granted = 32 * (uint64_t)instance->span;

    v->flags = flags;
    v->budget = (struct budget){ .steps = granted };
    if (!schema_fits_outline(v, schema, instance))
        return false;
    schema->has_outlines = false;
    const struct schema_result *result =
        schema_validate(v, schema, instance, flags, granted - v->budget.steps);
    schema->has_outlines = true;
    if (!result->valid || result->unknown_count)
        fail_msg("with flags %u, %.*s fits only the outline of %.*s", flags,
                 TEXT_ARGS(json_source(instance)), TEXT_ARGS(json_source(schema->root->source)));
    return true;
}

static void what_fits_an_outline_is_valid(UNUSED void **state)
{
    AUTO(schema_validator_freep) struct schema_validator *v = schema_validator_new();
    AUTO(buf_free) struct buf text = { 0 }, why = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    size_t containers_fitted = 0;

    for (int round = 0; round < 1000; round++) {
        AUTO(schema_freep) struct schema *schema = NULL;
        buf_clear(&text);
        add_schema(&text, 1 + random_below(3));
        assert_int_equal(schema_compile(buf_text(&text), NULL, &schema, &why), 0);
        for (int i = 0; i < 30; i++) {
            buf_clear(&text);
            add_value(&text, 1 + random_below(3));
            const struct json_node *instance = json_scan(&doc, buf_text(&text), 8, NULL);
            containers_fitted +=
                compare(v, schema, instance, random_below(8)) && instance->span > 1;
        }
    }
    assert_true(containers_fitted > 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(what_fits_an_outline_is_valid) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
