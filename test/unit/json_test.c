#include "unit.h"

#include "json/json.h"

static struct json_doc first_doc, second_doc;
static struct buf out;

static const struct json_node *scan_into(struct json_doc *doc, const char *text)
{
    struct json_failure failure;
    const struct json_node *root = json_scan(doc, text_of(text), JSON_DEFAULT_DEPTH, &failure);

    if (!root)
        fail_msg("%.80s: %s", text, failure.reason);
    return root;
}

static const struct json_node *scan(const char *text)
{
    return scan_into(&first_doc, text);
}

/* Scans an exact-sized copy, so that AddressSanitizer sees any read past the end. */
static struct json_failure failure_of(struct text text)
{
    AUTO(freep) char *copy = malloc(MAX(text.len, 1));
    struct json_failure failure = { 0 };

    memcpy(copy, text.ptr, text.len);
    json_scan(&first_doc, (struct text){ copy, text.len }, JSON_DEFAULT_DEPTH, &failure);
    return failure;
}

static void repeat(struct buf *buf, const char *piece, size_t count)
{
    while (count--)
        buf_add_string(buf, piece);
}

static void nodes_keep_offsets(UNUSED void **state)
{
    const struct json_node *root = scan(" {\"a\" : [1, {\"b\":null}], \"\\u0063\":\"x\"}\r\n");

    assert_int_equal(root->count, 2);
    assert_int_equal(root->span, 9);
    assert_text(json_source(json_member(root, "a")), "[1, {\"b\":null}]");
    assert_text(json_source(json_member(root, "c")), "\"x\"");
    assert_null(json_member(root, "b"));
    assert_null(json_member(json_member(root, "a"), "b"));
    assert_null(json_member(NULL, "a"));
}

static void bad_syntax_is_refused(UNUSED void **state)
{
    static const char *const texts[] = {
        "",      " ",       "01",          "-",       "1.",    ".5",         "1e",
        "1e+",   "+1",      "NaN",         "tru",     "True",  "[1,]",       "[,1]",
        "[1 2]", "[}",      "{]",          "{\"a\"}", "{a:1}", "{\"a\":1,}", "1 2",
        "'a'",   "\"\\x\"", "\"\\u12g4\"", "\"\t\"",  "[]]",   "\f1",        "\357\273\2771",
        "/**/1",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (failure_of(text_of(texts[i])).fault != JSON_FAULT_SYNTAX)
            fail_msg("not a syntax error: %s", texts[i]);
    assert_int_equal(failure_of(TEXT("[1]\0")).offset, 3);
}

static void every_prefix_is_refused(UNUSED void **state)
{
    struct text whole =
        TEXT("{\"k\\u00e9y\":[-1.5e+3,true,false,null,\"a long run of text, €\\n\"]}");

    for (size_t len = 0; len < whole.len; len++)
        assert_int_not_equal(failure_of((struct text){ whole.ptr, len }).fault, 0);
    assert_int_equal(failure_of(whole).fault, 0);
}

static void bad_utf8_is_refused(UNUSED void **state)
{
    static const char *const texts[] = {
        "\"\xe9\"", "\"\xc0\xaf\"", "\"\xed\xa0\x80\"", "\"\xf4\x90\x80\x80\"",
        "\"\x80\"", "\"\xe2\x82\"",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_int_equal(failure_of(text_of(texts[i])).fault, JSON_FAULT_UTF8);
}

/* Puts every byte where the vector, word and byte loops will each meet it. */
static void every_byte_is_judged_at_every_offset(UNUSED void **state)
{
    char text[32];

    for (size_t at = 1; at < sizeof(text) - 1; at++) {
        for (int byte = 0; byte < 256; byte++) {
            memset(text, 'x', sizeof(text));
            text[0] = text[sizeof(text) - 1] = '"';
            text[at] = (char)byte;
            bool plain = byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
            assert_int_equal(failure_of((struct text){ text, sizeof(text) }).fault == 0, plain);
        }
    }
}

static void repeated_keys_are_found_after_decoding(UNUSED void **state)
{
    struct json_failure failure = failure_of(TEXT("{\"a\":1,\"b\":2,\"a\":3}"));

    assert_int_equal(failure.fault, JSON_FAULT_REPEATED_KEY);
    assert_int_equal(failure.offset, 13);
    assert_int_equal(failure_of(TEXT("[{\"a\":1,\"\\u0061\":2}]")).fault, JSON_FAULT_REPEATED_KEY);
    assert_int_equal(failure_of(TEXT("{\"🌿\":1,\"\\ud83c\\uDF3F\":2}")).fault,
                     JSON_FAULT_REPEATED_KEY);
    assert_int_equal(scan("{\"a\":{\"a\":1},\"A\":2,\"a\\u0000\":3}")->count, 3);
}

static void huge_objects_are_checked(UNUSED void **state)
{
    buf_clear(&out);
    for (int i = 0; i < 200000; i++)
        buf_printf(&out, "%c\"key%d\":0", i ? ',' : '{', i);
    buf_add_char(&out, '}');
    assert_int_equal(scan(out.ptr)->count, 200000);
    buf_truncate(&out, out.len - 1);
    buf_add_string(&out, ",\"k\\u0065y777\":0}");
    assert_int_equal(failure_of(buf_text(&out)).fault, JSON_FAULT_REPEATED_KEY);
}

static void depth_and_size_are_bounded(UNUSED void **state)
{
    struct json_failure failure;

    buf_clear(&out);
    repeat(&out, "[", JSON_DEFAULT_DEPTH);
    repeat(&out, "]", JSON_DEFAULT_DEPTH);
    assert_int_equal(scan(out.ptr)->span, JSON_DEFAULT_DEPTH);
    assert_null(json_scan(&first_doc, buf_text(&out), JSON_DEFAULT_DEPTH - 1, &failure));
    assert_int_equal(failure.fault, JSON_FAULT_DEPTH);

    buf_clear(&out);
    repeat(&out, "[", 100000);
    assert_null(json_scan(&first_doc, buf_text(&out), UINT32_MAX, &failure));
    assert_int_equal(failure.offset, JSON_MAX_DEPTH);

    buf_truncate(&out, 1);
    repeat(&out, "0,0,0,0,0,0,0,0,", JSON_MAX_NODES / 8);
    assert_int_equal(failure_of(buf_text(&out)).fault, JSON_FAULT_SIZE);
    scan("1");
    assert_true(first_doc.node_capacity < KIB);
}

static void strings_decode(UNUSED void **state)
{
    const struct json_node *string =
        scan("\"a\\n\\/\\\\\\u00e9€\\ud83c\\udf3f\\ud83c\\u0041\\udf3f\"");
    struct text decoded = TEXT("a\n/\\é€🌿\355\240\274A\355\274\277");

    assert_text(json_decode(string, &out), decoded.ptr);
    assert_int_equal(json_count_characters(string), 10);
    assert_true(json_decodes_to(string, decoded));
    assert_false(json_decodes_to(string, (struct text){ decoded.ptr, decoded.len - 1 }));
    assert_false(json_decodes_to(string, (struct text){ decoded.ptr, decoded.len + 1 }));
    assert_false(json_decodes_to(scan("1"), TEXT("1")));
}

static struct text canonical(const char *text)
{
    buf_clear(&out);
    json_add_canonical(&out, scan(text));
    return buf_text(&out);
}

static void numbers_are_ordered_exactly(UNUSED void **state)
{
    /* Ascending rows of equal numbers, each led by its canonical spelling. */
    static const char *const rows[][3] = {
        { "-1e400", "-10e399", "-0.1E+401" },
        { "-1.5", "-15e-1", "-1.500" },
        { "0", "-0.0", "0e99999999999999999999999" },
        { "1e-100000000000000000000", "10e-100000000000000000001", "0.1e-99999999999999999999" },
        { "0.001", "1e-3", "0.0100e-0001" },
        { "10", "10.0", "0.01e3" },
        { "10.01", "1001e-2", "1.001e1" },
        { "9007199254740992", "9007199254740992.0", "9.007199254740992e15" },
        { "9007199254740993", "9007199254740993.0", "9.007199254740993e15" },
        { "1e99999999999999999999", "0.1e100000000000000000000", "10e99999999999999999998" },
        { "1e100000000000000000000", "10e99999999999999999999", "1.0e100000000000000000000" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows) * 3; i++) {
        assert_text(canonical(rows[i / 3][i % 3]), rows[i / 3][0]);
        for (size_t j = 0; j < ARRAY_SIZE(rows) * 3; j++)
            assert_int_equal(json_compare_numbers(scan(rows[i / 3][i % 3]),
                                                  scan_into(&second_doc, rows[j / 3][j % 3])),
                             (i / 3 > j / 3) - (i / 3 < j / 3));
    }
}

static void integers_are_told_by_value(UNUSED void **state)
{
    uint64_t count;

    assert_true(json_is_integral(scan("-0.0")));
    assert_true(json_is_integral(scan("1.25e2")));
    assert_true(json_is_integral(scan("100e-2")));
    assert_true(json_is_integral(scan("1.5e99999999999999999999999")));
    assert_false(json_is_integral(scan("1.0000000000000000000001")));
    assert_false(json_is_integral(scan("1e-99999999999999999999999")));
    assert_true(json_read_count(scan("1.20e2"), &count) && count == 120);
    assert_true(json_read_count(scan("1e999999999999"), &count) && count == UINT64_MAX);
    assert_false(json_read_count(scan("-1"), &count));
    assert_false(json_read_count(scan("0.5"), &count));
}

static bool is_multiple(const char *number, const char *divisor)
{
    assert_true(json_is_divisor(scan_into(&second_doc, divisor)));
    return json_is_multiple(scan(number), second_doc.nodes);
}

static void multiples_are_exact(UNUSED void **state)
{
    assert_true(is_multiple("0.3", "0.1"));
    assert_true(is_multiple("-19.99", "0.01"));
    assert_true(is_multiple("0", "7"));
    assert_true(is_multiple("1e99999999999999999999", "8192"));
    assert_true(is_multiple("1e200", "1267650600228229401496703205376")); /* 2^100 */
    assert_true(is_multiple("999999999999999999999999999999999999", "999999999999999999"));
    assert_false(is_multiple("1e99", "1267650600228229401496703205376"));
    assert_false(is_multiple("1e99999999999999999999", "3"));
    assert_false(is_multiple("9007199254740993", "2"));
    assert_false(is_multiple("0.00751", "0.0001"));
    assert_false(json_is_divisor(scan("0.0")));
    assert_false(json_is_divisor(scan("-2")));
}

static void pointers_lead_to_keys_and_values(UNUSED void **state)
{
    static const char *const pointers[] = {
        "", "/a~1b", "/a~1b", "/a~1b/0", "/a~1b/1", "/a~1b/1/~0", "/a~1b/1/~0", "/", "/",
    };
    const struct json_node *root = scan("{\"a\\/b\":[[],{\"~\":1}],\"\":2}");

    assert_int_equal(root->span, ARRAY_SIZE(pointers));
    for (size_t i = 0; i < root->span; i++) {
        buf_clear(&out);
        json_add_pointer(&out, root, root + i);
        assert_text(buf_text(&out), pointers[i]);
    }
}

static void canonical_form_is_one_spelling(UNUSED void **state)
{
    assert_text(canonical("{ \"b\":[1.0, true], \"\\u0061\":\"\\/\\n\\u0022\\uD83C\", \"a!\":{} }"),
                "{\"a\":\"/\\u000a\\\"\\ud83c\",\"a!\":{},\"b\":[1,true]}");
}

static int free_shared(UNUSED void **state)
{
    json_doc_free(&first_doc);
    json_doc_free(&second_doc);
    buf_free(&out);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_keep_offsets),
        cmocka_unit_test(bad_syntax_is_refused),
        cmocka_unit_test(every_prefix_is_refused),
        cmocka_unit_test(bad_utf8_is_refused),
        cmocka_unit_test(every_byte_is_judged_at_every_offset),
        cmocka_unit_test(repeated_keys_are_found_after_decoding),
        cmocka_unit_test(huge_objects_are_checked),
        cmocka_unit_test(depth_and_size_are_bounded),
        cmocka_unit_test(strings_decode),
        cmocka_unit_test(numbers_are_ordered_exactly),
        cmocka_unit_test(integers_are_told_by_value),
        cmocka_unit_test(multiples_are_exact),
        cmocka_unit_test(pointers_lead_to_keys_and_values),
        cmocka_unit_test(canonical_form_is_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, free_shared);
}
