/* The scanner against jansson, on generated documents and on damaged copies of them. */
#include "unit.h"

#include <jansson.h>

#include "json/json.h"

#define SEED 0x63616c6c67617465
#define ROUNDS 20000
#define PICK(choices) (choices)[random_below(ARRAY_SIZE(choices))]

static uint64_t random_state = SEED;

static size_t random_below(size_t limit)
{
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return random_state % limit;
}

static void generate_string(struct buf *out)
{
    static const char *const pieces[] = {
        "a",    "b",   "\\u0061",        "é",   "\\u00E9",
        "€",    "🌿",   "\\ud83c\\udf3f", "\\n", "\\\"",
        "\\\\", "\\/", "\x7f",           "{}",  "a run of more than sixteen bytes",
    };

    buf_add_char(out, '"');
    for (size_t count = random_below(5); count > 0; count--)
        buf_add_string(out, PICK(pieces));
    buf_add_char(out, '"');
}

static void generate(struct buf *out, unsigned depth);

static void generate_container(struct buf *out, unsigned depth, bool is_object)
{
    size_t count = random_below(depth == 0 ? 20 : 4);

    buf_add_char(out, is_object ? '{' : '[');
    for (size_t i = 0; i < count; i++) {
        buf_add_string(out, i ? "," : "");
        if (is_object) {
            generate_string(out);
            buf_add_char(out, ':');
        }
        generate(out, depth + 1);
    }
    buf_add_char(out, is_object ? '}' : ']');
}

static void generate(struct buf *out, unsigned depth)
{
    static const char *const spaces[] = { "", "", "", " ", "\t", "\r\n" };
    static const char *const scalars[] = {
        "null",  "true",  "false", "0",        "-0",
        "17",    "-2.50", "1e3",   "0.001E+2", "12345678901234567890",
        "3e-30",
    };
    size_t kind = random_below(depth < 4 ? 4 : 2);

    buf_add_string(out, PICK(spaces));
    if (kind == 0)
        buf_add_string(out, PICK(scalars));
    else if (kind == 1)
        generate_string(out);
    else
        generate_container(out, depth, kind == 2);
    buf_add_string(out, PICK(spaces));
}

static void damage(struct buf *text)
{
    static const char syntax[] = "\"\\,:[]{}0-.eu ";
    size_t at = random_below(text->len);

    if (random_below(4) == 0)
        buf_truncate(text, at);
    else if (random_below(2) == 0)
        text->ptr[at] = syntax[random_below(sizeof(syntax) - 1)];
    else
        text->ptr[at] = (char)(1 + random_below(255));
}

static json_t *load(struct text text, json_error_t *error)
{
    return json_loadb(
        text.ptr, text.len,
        JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, error);
}

/* jansson cannot hold these, though they are JSON. */
static bool is_beyond_jansson(const json_error_t *error)
{
    return json_error_code(error) == json_error_numeric_overflow ||
           json_error_code(error) == json_error_null_byte_in_key ||
           strstr(error->text, "invalid Unicode");
}

static void assert_same_children(const struct json_node *ours, const json_t *theirs);

static void assert_same(const struct json_node *ours, const json_t *theirs)
{
    static const json_type types[] = {
        [JSON_KIND_NULL] = JSON_NULL,     [JSON_KIND_FALSE] = JSON_FALSE,
        [JSON_KIND_TRUE] = JSON_TRUE,     [JSON_KIND_NUMBER] = JSON_REAL,
        [JSON_KIND_STRING] = JSON_STRING, [JSON_KIND_ARRAY] = JSON_ARRAY,
        [JSON_KIND_OBJECT] = JSON_OBJECT,
    };

    assert_true(theirs && json_typeof(theirs) == types[ours->kind]);
    if (ours->kind == JSON_KIND_NUMBER)
        assert_true(strtod(ours->start, NULL) == json_real_value(theirs));
    else if (ours->kind == JSON_KIND_STRING)
        assert_true(json_decodes_to(
            ours, (struct text){ json_string_value(theirs), json_string_length(theirs) }));
    else
        assert_same_children(ours, theirs);
}

static void assert_same_children(const struct json_node *ours, const json_t *theirs)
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

static void assert_canonical_keeps_meaning(const struct json_node *ours, const json_t *theirs)
{
    AUTO(buf_free) struct buf canonical = { 0 };

    json_add_canonical(&canonical, ours);
    json_t *reread = load(buf_text(&canonical), NULL);
    assert_true(json_equal(reread, theirs));
    json_decref(reread);
}

static void both_read_the_same(UNUSED void **state)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    size_t accepted = 0;

    for (size_t round = 0; round < ROUNDS; round++) {
        json_error_t error;
        buf_clear(&text);
        generate(&text, 0);
        if (round % 2)
            damage(&text);
        const struct json_node *ours = json_scan(&doc, buf_text(&text), JSON_DEFAULT_DEPTH, NULL);
        json_t *theirs = load(buf_text(&text), &error);
        if (!ours != !theirs && (theirs || !is_beyond_jansson(&error)))
            fail_msg("only %s accepts %s", ours ? "the scanner" : "jansson", text.ptr);
        if (ours && theirs) {
            assert_same(ours, theirs);
            assert_canonical_keeps_meaning(ours, theirs);
            accepted++;
        }
        json_decref(theirs);
    }
    assert_in_range(accepted, ROUNDS / 4, ROUNDS * 3 / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(both_read_the_same) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
