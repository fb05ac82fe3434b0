/* Which keywords exist in which dialect. */
#include "schema/program.h"

enum {
    NEVER = 0,
    ONLY_07 = 1 << SCHEMA_DRAFT_07,
    ONLY_2019 = 1 << SCHEMA_2019_09,
    ONLY_2020 = 1 << SCHEMA_2020_12,
    UNTIL_2019 = ONLY_07 | ONLY_2019,
    SINCE_2019 = ONLY_2019 | ONLY_2020,
    ALWAYS = ONLY_07 | SINCE_2019,
};

#define ROW(keyword, name, type, nesting, vocabulary, drafts)                                      \
    [KEYWORD_##                                                                                    \
        keyword] = { { name, sizeof(name) - 1 }, "schema." name, TYPE_##type, NESTS_##nesting,     \
                     VOCABULARY_##vocabulary,    drafts }

const struct keyword_info schema_keywords[KEYWORD_COUNT] = {
    ROW(FALSE, "false", ANY, NOTHING, CORE, NEVER),
    ROW(TYPE, "type", ANY, NOTHING, VALIDATION, ALWAYS),
    ROW(CONST, "const", ANY, NOTHING, VALIDATION, ALWAYS),
    ROW(ENUM, "enum", ANY, NOTHING, VALIDATION, ALWAYS),
    ROW(MINIMUM, "minimum", NUMBER, NOTHING, VALIDATION, ALWAYS),
    ROW(MAXIMUM, "maximum", NUMBER, NOTHING, VALIDATION, ALWAYS),
    ROW(EXCLUSIVE_MINIMUM, "exclusiveMinimum", NUMBER, NOTHING, VALIDATION, ALWAYS),
    ROW(EXCLUSIVE_MAXIMUM, "exclusiveMaximum", NUMBER, NOTHING, VALIDATION, ALWAYS),
    ROW(MULTIPLE_OF, "multipleOf", NUMBER, NOTHING, VALIDATION, ALWAYS),
    ROW(MIN_LENGTH, "minLength", STRING, NOTHING, VALIDATION, ALWAYS),
    ROW(MAX_LENGTH, "maxLength", STRING, NOTHING, VALIDATION, ALWAYS),
    ROW(PATTERN, "pattern", STRING, NOTHING, VALIDATION, ALWAYS),
    ROW(MIN_ITEMS, "minItems", ARRAY, NOTHING, VALIDATION, ALWAYS),
    ROW(MAX_ITEMS, "maxItems", ARRAY, NOTHING, VALIDATION, ALWAYS),
    ROW(PREFIX_ITEMS, "prefixItems", ARRAY, SCHEMAS, APPLICATOR, ONLY_2020),
    ROW(ITEMS, "items", ARRAY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(ADDITIONAL_ITEMS, "additionalItems", ARRAY, SCHEMAS, APPLICATOR, UNTIL_2019),
    ROW(CONTAINS, "contains", ARRAY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(UNIQUE_ITEMS, "uniqueItems", ARRAY, NOTHING, VALIDATION, ALWAYS),
    ROW(REQUIRED, "required", OBJECT, NOTHING, VALIDATION, ALWAYS),
    ROW(MIN_PROPERTIES, "minProperties", OBJECT, NOTHING, VALIDATION, ALWAYS),
    ROW(MAX_PROPERTIES, "maxProperties", OBJECT, NOTHING, VALIDATION, ALWAYS),
    ROW(PROPERTY_NAMES, "propertyNames", OBJECT, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(PROPERTIES, "properties", OBJECT, NAMED_SCHEMAS, APPLICATOR, ALWAYS),
    ROW(PATTERN_PROPERTIES, "patternProperties", OBJECT, NAMED_SCHEMAS, APPLICATOR, ALWAYS),
    ROW(ADDITIONAL_PROPERTIES, "additionalProperties", OBJECT, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(DEPENDENT_REQUIRED, "dependentRequired", OBJECT, NOTHING, VALIDATION, SINCE_2019),
    ROW(DEPENDENT_SCHEMAS, "dependentSchemas", OBJECT, NAMED_SCHEMAS, APPLICATOR, SINCE_2019),
    ROW(DEPENDENCIES, "dependencies", OBJECT, NAMED_SCHEMAS, APPLICATOR, ONLY_07),
    ROW(REF, "$ref", ANY, NOTHING, CORE, ALWAYS),
    ROW(DYNAMIC_REF, "$dynamicRef", ANY, NOTHING, CORE, ONLY_2020),
    ROW(RECURSIVE_REF, "$recursiveRef", ANY, NOTHING, CORE, ONLY_2019),
    ROW(ALL_OF, "allOf", ANY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(ANY_OF, "anyOf", ANY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(ONE_OF, "oneOf", ANY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(NOT, "not", ANY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(IF, "if", ANY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(UNEVALUATED_ITEMS, "unevaluatedItems", ARRAY, SCHEMAS, UNEVALUATED, SINCE_2019),
    ROW(UNEVALUATED_PROPERTIES, "unevaluatedProperties", OBJECT, SCHEMAS, UNEVALUATED, SINCE_2019),
    ROW(THEN, "then", ANY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(ELSE, "else", ANY, SCHEMAS, APPLICATOR, ALWAYS),
    ROW(MIN_CONTAINS, "minContains", ARRAY, NOTHING, VALIDATION, SINCE_2019),
    ROW(MAX_CONTAINS, "maxContains", ARRAY, NOTHING, VALIDATION, SINCE_2019),
    ROW(CONTENT_SCHEMA, "contentSchema", STRING, SCHEMAS, CORE, SINCE_2019),
    ROW(DEFS, "$defs", ANY, NAMED_SCHEMAS, CORE, ALWAYS),
    ROW(DEFINITIONS, "definitions", ANY, NAMED_SCHEMAS, CORE, ALWAYS),
};

const struct type_name schema_type_names[TYPE_NAME_COUNT] = {
    { "object", TYPE_OBJECT }, { "array", TYPE_ARRAY },     { "string", TYPE_STRING },
    { "number", TYPE_NUMBER }, { "integer", TYPE_INTEGER }, { "boolean", TYPE_BOOLEAN },
    { "null", TYPE_NULL },
};

static enum keyword keyword_named(const struct json_node *key)
{
    enum keyword keyword = 0;

    for (; keyword < KEYWORD_COUNT; keyword++) {
        struct text name = schema_keywords[keyword].name;
        if ((key->escaped || key->len == name.len + 2) && json_decodes_to(key, name))
            break;
    }
    return keyword;
}

void schema_find_keywords(const struct json_node *object, struct dialect dialect,
                          const struct json_node *values[KEYWORD_COUNT])
{
    JSON_EACH_MEMBER(key, object) {
        enum keyword keyword = keyword_named(key);
        if (keyword < KEYWORD_COUNT && schema_keywords[keyword].drafts & 1U << dialect.draft &&
            schema_keywords[keyword].vocabulary & dialect.vocabularies)
            values[keyword] = key + 1;
    }
    if (dialect.old_tuples && json_is(values[KEYWORD_ITEMS], JSON_KIND_ARRAY))
        values[KEYWORD_ADDITIONAL_ITEMS] = json_member(object, "additionalItems");
}

bool schema_has_no_known_keyword(const struct schema *schema)
{
    static const char *const others[] = {
        "$schema",    "$id",         "$anchor",   "$dynamicAnchor",  "$comment",
        "title",      "description", "format",    "default",         "examples",
        "deprecated", "readOnly",    "writeOnly", "contentEncoding", "contentMediaType",
    };
    const struct json_node *root = schema->root->source;

    if (root->kind != JSON_KIND_OBJECT || root->count == 0)
        return false;
    JSON_EACH_MEMBER(key, root)
        if (keyword_named(key) < KEYWORD_COUNT)
            return false;
    /* A whole tool has a title and a description too. */
    if (json_member(root, "inputSchema"))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (json_member(root, others[i]))
            return false;
    return true;
}

uint64_t schema_excuse_for(const char *rule)
{
    _Static_assert(KEYWORD_COUNT <= 64, "a set of keywords is one word");

    for (enum keyword keyword = 0; keyword < KEYWORD_COUNT; keyword++)
        if (strcmp(schema_keywords[keyword].rule, rule) == 0)
            return UINT64_C(1) << keyword;
    return 0;
}
