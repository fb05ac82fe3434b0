/* A strict JSON scanner that keeps byte offsets. It copies nothing: a document is a flat array of
 * nodes over the caller's text, which must outlive it. */
#pragma once

#include "base/buf.h"

enum json_kind {
    JSON_KIND_NULL,
    JSON_KIND_FALSE,
    JSON_KIND_TRUE,
    JSON_KIND_NUMBER,
    JSON_KIND_STRING,
    JSON_KIND_ARRAY,
    JSON_KIND_OBJECT,
};

/* A container's children follow it at once; an object's are key, value, key, value. */
struct json_node {
    const char *start; /* in the text; a string includes its quotes */
    uint32_t len;
    uint32_t span;  /* nodes in this subtree, so `node + node->span` is the next sibling */
    uint32_t count; /* elements or members */
    uint8_t kind;   /* enum json_kind */
    bool escaped;   /* a string with a backslash in it */
};

enum json_fault {
    JSON_FAULT_SYNTAX = 1,
    JSON_FAULT_UTF8,
    JSON_FAULT_REPEATED_KEY, /* compared after decoding escapes */
    JSON_FAULT_DEPTH,
    JSON_FAULT_SIZE, /* too many values, or no memory for them */
};

struct json_failure {
    enum json_fault fault;
    size_t offset;
    const char *reason; /* static; never quotes the text */
};

/* All zeroes is an empty document. Scanning into a used one reuses its memory. */
struct json_doc {
    struct json_node *nodes; /* the root comes first */
    size_t node_count;
    size_t node_capacity;
    struct buf scratch;
    struct buf key_slots;
};

#define JSON_DEFAULT_DEPTH 128
#define JSON_MAX_DEPTH 1024 /* a larger `max_depth` means this, so callers may recurse */
#define JSON_MAX_NODES (4 * MIB)

/* Scans exactly one value with optional white space around it. NULL on failure, else the root. */
const struct json_node *json_scan(struct json_doc *doc, struct text text, unsigned max_depth,
                                  struct json_failure *failure);
void json_doc_free(struct json_doc *doc);

extern const struct json_node json_empty_object;

#define JSON_EACH_ELEMENT(element, array)                                                          \
    for (const struct json_node *(element) = (array) + 1; (element) < (array) + (array)->span;     \
         (element) += (element)->span)

/* The member's value is `key + 1`. */
#define JSON_EACH_MEMBER(key, object)                                                              \
    for (const struct json_node *(key) = (object) + 1; (key) < (object) + (object)->span;          \
         (key) += 1 + (key)[1].span)

static inline bool json_is(const struct json_node *node, enum json_kind kind)
{
    return node && node->kind == kind;
}

static inline struct text json_source(const struct json_node *node)
{
    return (struct text){ node->start, node->len };
}

/* The member's value. NULL if it is absent, or `object` is NULL or not an object. */
const struct json_node *json_member(const struct json_node *object, const char *name);

/* A string's decoded bytes: borrowed from the text if it has no escapes, else from `scratch`,
 * which is cleared first. A lone surrogate becomes its three-byte form, which is not UTF-8. */
struct text json_decode(const struct json_node *string, struct buf *scratch);

/* Whether `node` is a string that decodes to `text`. It may be NULL. */
bool json_decodes_to(const struct json_node *node, struct text text);

/* Orders two strings by their decoded code points, as strcmp() does. */
int json_compare_strings(const struct json_node *a, const struct json_node *b);

/* Code points in a string. A lone surrogate counts as one. */
size_t json_count_characters(const struct json_node *string);

/* Whether a number has no fraction, exactly: 1.0 and 2e1 have none. */
bool json_is_integral(const struct json_node *number);

/* Orders two numbers exactly, as strcmp() does, in time linear in their spelling. */
int json_compare_numbers(const struct json_node *a, const struct json_node *b);

/* Reads a non-negative integer, however spelt; one too large becomes UINT64_MAX. False for
 * anything else, NULL included. */
bool json_read_count(const struct json_node *node, uint64_t *ret);

#define JSON_MAX_DIVISOR_DIGITS 256

/* Whether `node` is a positive number of at most JSON_MAX_DIVISOR_DIGITS significant digits. */
bool json_is_divisor(const struct json_node *node);

/* Exact, and linear in the spelling of `number`. `divisor` must pass json_is_divisor(). */
bool json_is_multiple(const struct json_node *number, const struct json_node *divisor);

/* "null", "boolean", "number", "string", "array" or "object". */
const char *json_kind_name(enum json_kind kind);

/* Adds the JSON Pointer from `root` to `node`, a value or key inside it. */
void json_add_pointer(struct buf *out, const struct json_node *root, const struct json_node *node);

/* Adds one more step of a JSON Pointer: a slash and `name`, escaped. */
void json_add_pointer_step(struct buf *out, struct text name);

/* Adds one spelling for all spellings of a value: no white space, members sorted by key, strings
 * and numbers normalised. */
void json_add_canonical(struct buf *out, const struct json_node *node);
