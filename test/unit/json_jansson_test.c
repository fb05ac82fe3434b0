/* The scanner against jansson, on generated documents and on damaged copies of them. */
#include "test/unit/jansson_fixture.h"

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

static void both_read_the_same(UNUSED void **state)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    size_t accepted = 0;

    for (size_t round = 0; round < ROUNDS; round++) {
        buf_clear(&text);
        generate(&text, 0);
        if (round % 2)
            damage(&text);
        accepted += scan_beside_jansson(&doc, buf_text(&text)) != NULL;
    }
    assert_in_range(accepted, ROUNDS / 4, ROUNDS * 3 / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(both_read_the_same) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
