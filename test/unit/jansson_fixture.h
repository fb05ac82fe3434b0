/* Reads a text with our scanner and with jansson, which must agree. */
#pragma once

#include <jansson.h>

#include "test/unit/unit.h"
#include "json/json.h"

static inline json_t *load(struct text text, json_error_t *error)
{
    return json_loadb(
        text.ptr, text.len,
        JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, error);
}

/* jansson cannot hold these, though they are JSON. */
static inline bool is_beyond_jansson(const json_error_t *error)
{
    return json_error_code(error) == json_error_numeric_overflow ||
           json_error_code(error) == json_error_null_byte_in_key ||
           strstr(error->text, "invalid Unicode");
}

static inline double read_double(const struct json_node *number)
{
    AUTO(freep) char *spelling = strndup(number->start, number->len);
    return strtod(spelling, NULL);
}

static inline void assert_same_children(const struct json_node *ours, const json_t *theirs);

static inline void assert_same(const struct json_node *ours, const json_t *theirs)
{
    static const json_type types[] = {
        [JSON_KIND_NULL] = JSON_NULL,     [JSON_KIND_FALSE] = JSON_FALSE,
        [JSON_KIND_TRUE] = JSON_TRUE,     [JSON_KIND_NUMBER] = JSON_REAL,
        [JSON_KIND_STRING] = JSON_STRING, [JSON_KIND_ARRAY] = JSON_ARRAY,
        [JSON_KIND_OBJECT] = JSON_OBJECT,
    };

    assert_true(theirs && json_typeof(theirs) == types[ours->kind]);
    if (ours->kind == JSON_KIND_NUMBER)
        assert_true(read_double(ours) == json_real_value(theirs));
    else if (ours->kind == JSON_KIND_STRING)
        assert_true(json_decodes_to(
            ours, (struct text){ json_string_value(theirs), json_string_length(theirs) }));
    else
        assert_same_children(ours, theirs);
}

static inline void assert_same_children(const struct json_node *ours, const json_t *theirs)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    size_t index = 0;

    assert_int_equal(ours->count, json_array_size(theirs) + json_object_size(theirs));
    if (ours->kind == JSON_KIND_ARRAY) {
        JSON_EACH_ELEMENT(element, ours)
            assert_same(element, json_array_get(theirs, index++));
        return;
    }
    JSON_EACH_MEMBER(key, ours) {
        struct text name = json_decode(key, &scratch);
        assert_same(key + 1, json_object_getn(theirs, name.ptr, name.len));
    }
}

static inline void assert_canonical_keeps_meaning(const struct json_node *ours,
                                                  const json_t *theirs)
{
    AUTO(buf_free) struct buf canonical = { 0 };

    json_add_canonical(&canonical, ours);
    json_t *reread = load(buf_text(&canonical), NULL);
    assert_true(json_equal(reread, theirs));
    json_decref(reread);
}

/* Returns what json_scan() does. */
static inline const struct json_node *scan_beside_jansson(struct json_doc *doc, struct text text)
{
    struct json_failure failure;
    json_error_t error;
    const struct json_node *ours = json_scan(doc, text, JSON_DEFAULT_DEPTH, &failure);
    AUTO(json_decrefp) json_t *theirs = load(text, &error);

    /* jansson passes over a NUL after a number or a word. */
    if (!ours && theirs && failure.fault != JSON_FAULT_DEPTH && !memchr(text.ptr, 0, text.len))
        fail_msg("only jansson accepts %.*s", TEXT_ARGS(text));
    if (ours && !theirs && !is_beyond_jansson(&error))
        fail_msg("only the scanner accepts %.*s", TEXT_ARGS(text));
    if (ours && theirs) {
        assert_same(ours, theirs);
        assert_canonical_keeps_meaning(ours, theirs);
    }
    return ours;
}
