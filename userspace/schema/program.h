/* What a schema compiles to. Each subschema is a flat run of operations, one for each keyword that
 * can refuse something, with every reference resolved and every name indexed. */
#pragma once

#include "base/arena.h"
#include "schema/names.h"
#include "schema/regex.h"
#include "schema/schema.h"

/* In the order in which they run: the plainest faults are found first, and the unevaluated
 * keywords follow all that they depend on. */
enum keyword {
    KEYWORD_FALSE, /* the whole of the schema `false` */
    KEYWORD_TYPE,
    KEYWORD_CONST,
    KEYWORD_ENUM,
    KEYWORD_MINIMUM,
    KEYWORD_MAXIMUM,
    KEYWORD_EXCLUSIVE_MINIMUM,
    KEYWORD_EXCLUSIVE_MAXIMUM,
    KEYWORD_MULTIPLE_OF,
    KEYWORD_MIN_LENGTH,
    KEYWORD_MAX_LENGTH,
    KEYWORD_PATTERN,
    KEYWORD_MIN_ITEMS,
    KEYWORD_MAX_ITEMS,
    KEYWORD_PREFIX_ITEMS,
    KEYWORD_ITEMS,
    KEYWORD_ADDITIONAL_ITEMS,
    KEYWORD_CONTAINS,
    KEYWORD_UNIQUE_ITEMS,
    KEYWORD_REQUIRED,
    KEYWORD_MIN_PROPERTIES,
    KEYWORD_MAX_PROPERTIES,
    KEYWORD_PROPERTY_NAMES,
    KEYWORD_PROPERTIES,
    KEYWORD_PATTERN_PROPERTIES,
    KEYWORD_ADDITIONAL_PROPERTIES,
    KEYWORD_DEPENDENT_REQUIRED,
    KEYWORD_DEPENDENT_SCHEMAS,
    KEYWORD_DEPENDENCIES,
    KEYWORD_REF,
    KEYWORD_DYNAMIC_REF,
    KEYWORD_RECURSIVE_REF,
    KEYWORD_ALL_OF,
    KEYWORD_ANY_OF,
    KEYWORD_ONE_OF,
    KEYWORD_NOT,
    KEYWORD_IF,
    KEYWORD_UNEVALUATED_ITEMS,
    KEYWORD_UNEVALUATED_PROPERTIES,
    /* The rest have no operation of their own. */
    KEYWORD_THEN,
    KEYWORD_ELSE,
    KEYWORD_MIN_CONTAINS,
    KEYWORD_MAX_CONTAINS,
    KEYWORD_CONTENT_SCHEMA,
    KEYWORD_DEFS,
    KEYWORD_DEFINITIONS,
    KEYWORD_COUNT,
};

/* One bit for each enum json_kind, and one for numbers without a fraction. */
enum type_set {
    TYPE_NULL = 1 << JSON_KIND_NULL,
    TYPE_BOOLEAN = 1 << JSON_KIND_FALSE | 1 << JSON_KIND_TRUE,
    TYPE_NUMBER = 1 << JSON_KIND_NUMBER,
    TYPE_STRING = 1 << JSON_KIND_STRING,
    TYPE_ARRAY = 1 << JSON_KIND_ARRAY,
    TYPE_OBJECT = 1 << JSON_KIND_OBJECT,
    TYPE_INTEGER = TYPE_OBJECT << 1,
    TYPE_ANY = TYPE_INTEGER - 1,
};

enum vocabulary {
    VOCABULARY_CORE = 1 << 0,
    VOCABULARY_APPLICATOR = 1 << 1,
    VOCABULARY_UNEVALUATED = 1 << 2,
    VOCABULARY_VALIDATION = 1 << 3,
    VOCABULARY_ALL = (1 << 4) - 1,
};

struct dialect {
    enum schema_dialect draft;
    unsigned vocabularies;
    bool old_tuples; /* see schema_options */
};

enum nesting {
    NESTS_NOTHING,
    NESTS_SCHEMAS, /* one, or an array of them */
    NESTS_NAMED_SCHEMAS,
};

struct keyword_info {
    struct text name;
    const char *rule;
    unsigned applies_to; /* enum type_set */
    enum nesting nesting;
    enum vocabulary vocabulary;
    unsigned drafts; /* a bit for each enum schema_dialect */
};

struct type_name {
    const char *name;
    enum type_set type;
};

#define TYPE_NAME_COUNT 7

extern const struct keyword_info schema_keywords[KEYWORD_COUNT];
extern const struct type_name schema_type_names[TYPE_NAME_COUNT];

/* Sets the entry of each keyword that `object` has and `dialect` knows to that keyword's value. */
void schema_find_keywords(const struct json_node *object, struct dialect dialect,
                          const struct json_node *values[KEYWORD_COUNT]);

struct dynamic_anchor {
    struct dynamic_anchor *next;
    struct text name; /* empty for $recursiveAnchor */
    const struct subschema *target;
};

/* A document, or a part of one that has its own $id. */
struct resource {
    struct text uri;
    const struct json_node *root;
    struct dialect dialect;
    struct dynamic_anchor *dynamic_anchors;
};

struct op {
    enum keyword keyword;
    unsigned applies_to;           /* enum type_set */
    const struct json_node *value; /* the keyword's, in the schema */
    struct subschema **children;   /* for `if`: itself, `then` and `else`, which may be NULL */
    size_t child_count;
    union {
        unsigned types;
        struct {
            uint64_t min, max; /* of a size, or of the matches of `contains` */
        };
        struct {
            size_t first_item;
            bool is_tuple; /* a child for each item, rather than one for all */
        };
        struct names names; /* members, in step with any children; or canonical values */
        const struct regex *regex;
        const struct regex **regexes;        /* in step with the children */
        const struct dynamic_anchor *anchor; /* NULL if the reference is static after all */
    };
};

/* What a subschema asks, where that is simple: see outline.h. All zeroes says nothing. */
struct outline {
    uint8_t free_kinds;     /* enum type_set: the scalars that pass whatever their value */
    uint8_t outlined_kinds; /* the containers of which it asks only what follows */
    uint32_t steps;
    uint32_t min_items, max_items;
    uint64_t required; /* a bit for each of the properties */
    const struct subschema *items, *additional;
};

struct subschema {
    struct outline outline;
    struct op *ops;
    size_t op_count;
    const struct op *properties; /* NULL unless it declares some */
    const struct op *pattern_properties;
    const struct resource *resource;
    const struct json_node *source;
    struct subschema *next; /* all of a schema's, in order of discovery */
    unsigned height;        /* of the chain of subschemas that it applies to the same value */
    bool is_open;           /* it says what becomes of undeclared members */
    bool has_default;       /* itself, or through $ref and allOf */
    bool has_unevaluated;
};

struct document {
    struct document *next;
    struct text uri;
    struct json_doc json;
};

struct schema {
    struct arena arena;
    struct document *documents;
    struct regex *regexes;
    struct subschema *root;
    bool has_outlines;
};

static inline const struct op *ops_end(const struct subschema *subschema)
{
    return subschema->ops + subschema->op_count;
}

/* How many of the operation's children always apply to the value that it is given. */
static inline size_t op_conjunct_count(const struct op *op)
{
    bool always =
        op->keyword == KEYWORD_ALL_OF ||
        (op->keyword >= KEYWORD_REF && op->keyword <= KEYWORD_RECURSIVE_REF && !op->anchor);
    return always ? op->child_count : 0;
}

static inline bool subschema_is_false(const struct subschema *subschema)
{
    return subschema->source->kind == JSON_KIND_FALSE;
}

/* The subschema that `properties` gives for `name`, or NULL. */
static inline const struct subschema *subschema_property(const struct subschema *subschema,
                                                         struct text name)
{
    const struct op *op = subschema->properties;
    size_t index = op ? schema_names_find(&op->names, name) : NAME_ABSENT;
    return index == NAME_ABSENT ? NULL : op->children[index];
}
