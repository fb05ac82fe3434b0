#include "unit.h"

#include "base/buf.h"
#include "wire/framer.h"

static void describe_frame(struct buf *out, const struct framer *framer, struct buf *bytes)
{
    assert_int_equal(framer->len, bytes->len);
    buf_printf(out, "<%s%s", framer->hints.trailing ? "+" : "", buf_string(bytes));
    if (framer->hints.id_len)
        buf_printf(out, " id=%.*s", framer->hints.id_len, framer->hints.id);
    buf_printf(out, "%s%s>", framer->hints.has_jsonrpc ? " J" : "",
               framer->hints.has_method ? " M" : "");
    buf_clear(bytes);
}

/* Feeds `input` in pieces of `piece_len` bytes. */
static void describe(struct buf *out, struct text input, size_t piece_len)
{
    struct framer framer = { 0 };
    AUTO(buf_free) struct buf bytes = { 0 };

    while (input.len) {
        struct framer_step step =
            framer_feed(&framer, (struct text){ input.ptr, MIN(piece_len, input.len) });
        buf_add(&bytes, input.ptr + step.skipped, step.taken);
        input = text_skip(input, step.skipped + step.taken);
        if (step.ended)
            describe_frame(out, &framer, &bytes);
    }
    if (framer_finish(&framer))
        describe_frame(out, &framer, &bytes);
}

static void expect_frames(const char *input, const char *expected)
{
    for (size_t piece_len = 1; piece_len <= strlen(input); piece_len++) {
        AUTO(buf_free) struct buf out = { 0 };
        describe(&out, text_of(input), piece_len);
        assert_text(buf_text(&out), expected);
    }
}

static void a_frame_ends_where_its_value_closes(UNUSED void **state)
{
    expect_frames(" {\"a\":[1,{}]} \r\n\n[{},{}]\n", "<{\"a\":[1,{}]}><[{},{}]>");
    expect_frames("{\"a\":\"0123456789}]\\\"0123456789\\\\\"}",
                  "<{\"a\":\"0123456789}]\\\"0123456789\\\\\"}>");
    expect_frames("{}{} x y\n{}", "<{}><+{}><+x y><{}>");
}

static void a_line_end_cuts_a_value_short(UNUSED void **state)
{
    expect_frames("{\"a\":\r{\"b\":1}\r}\n", "<{\"a\":><{\"b\":1}><}>");
    expect_frames("{\"a\":\"0123456789\n{}\n", "<{\"a\":\"0123456789><{}>");
    expect_frames("{\"a\":\"\\\n{}\n", "<{\"a\":\"\\><{}>");
}

static void only_a_whole_byte_order_mark_is_skipped(UNUSED void **state)
{
    expect_frames(UTF8_BOM "{}\n" UTF8_BOM " {}\n", "<{}><{}>");
    expect_frames("\xef\xbb{}\n", "<+{}>");
}

static void hints_survive_bad_json(UNUSED void **state)
{
    expect_frames("{\"p\":{\"id\":1},x,\"id\" : -7 }", "<{\"p\":{\"id\":1},x,\"id\" : -7 } id=-7>");
    expect_frames("{\"\\u0069d\":\"a,\\\"}\",\"METHOD\"\n",
                  "<{\"\\u0069d\":\"a,\\\"}\",\"METHOD\" id=\"a,\\\"}\" M>");
    expect_frames("{\"jsonrpc\":\"method\",\"id\":5", "<{\"jsonrpc\":\"method\",\"id\":5 id=5 J>");
}

static void a_doubtful_id_is_no_id(UNUSED void **state)
{
    static const char *const values[] = { "1,\"id\":2", "01",       "null",       "{}",
                                          "\"\\x\"",    "\"\xff\"", "\"a\"\"b\"", "" };

    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        AUTO(buf_free) struct buf input = { 0 }, expected = { 0 };
        buf_printf(&input, "{\"id\":%s}", values[i]);
        buf_printf(&expected, "<%s>", buf_string(&input));
        expect_frames(buf_string(&input), buf_string(&expected));
    }
}

static void an_id_is_kept_up_to_its_limit(UNUSED void **state)
{
    for (int len = WIRE_MAX_ID; len <= WIRE_MAX_ID + 1; len++) {
        struct framer framer = { 0 };
        AUTO(buf_free) struct buf input = { 0 };
        buf_printf(&input, "{\"id\":1%0*d}", len - 1, 0);
        assert_true(framer_feed(&framer, buf_text(&input)).ended);
        assert_int_equal(framer.hints.id_len, len == WIRE_MAX_ID ? len : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_ends_where_its_value_closes),
        cmocka_unit_test(a_line_end_cuts_a_value_short),
        cmocka_unit_test(only_a_whole_byte_order_mark_is_skipped),
        cmocka_unit_test(hints_survive_bad_json),
        cmocka_unit_test(a_doubtful_id_is_no_id),
        cmocka_unit_test(an_id_is_kept_up_to_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
