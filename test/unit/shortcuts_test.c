/* The quick ways through the scanner and the framer must end where the slow ways do. */
#include "unit.h"

#include "base/simd.h"
#include "wire/framer.h"
#include "json/internal.h"

#define SWEEP (2 * BLOCK_BYTES + 8)

static uint32_t random_below(uint32_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33) % limit;
}

static int need_simd(UNUSED void **state)
{
    if (!simd_enabled)
        print_message("SKIP: this processor lacks AVX2, so only the portable path is tested\n");
    return 0;
}

/* With no slack after it, so that the sanitizer sees a read past the end. */
static char *exact_copy(struct text text)
{
    return memcpy(malloc(text.len), text.ptr, text.len);
}

static void add_run(struct buf *out, char byte, size_t count)
{
    memset(buf_extend(out, count), byte, count);
}

static bool scans_alike(struct text text)
{
    static struct json_doc quick, portable;
    AUTO(freep) char *copy = exact_copy(text);
    struct json_failure ours = { 0 }, theirs = { 0 };
    bool was_enabled = simd_enabled;

    text.ptr = copy;
    bool scanned = json_scan(&quick, text, JSON_DEFAULT_DEPTH, &ours);
    simd_enabled = false;
    json_scan(&portable, text, JSON_DEFAULT_DEPTH, &theirs);
    simd_enabled = was_enabled;

    bool alike = quick.node_count == portable.node_count && ours.fault == theirs.fault &&
                 ours.offset == theirs.offset && ours.reason == theirs.reason;
    for (size_t i = 0; alike && i < quick.node_count; i++)
        alike = quick.nodes[i].len == portable.nodes[i].len &&
                quick.nodes[i].escaped == portable.nodes[i].escaped;
    if (!alike)
        fail_msg("the two paths scan this differently: %.*s", TEXT_ARGS(text));
    return scanned;
}

/* Blocks begin at the first character that is not plain. What follows the string is no part of it,
 * and must not count. */
static bool string_scans(size_t before, struct text piece, size_t after, size_t trailing)
{
    static struct buf text;

    buf_clear(&text);
    buf_add_string(&text, "[ \"é");
    add_run(&text, 'x', before);
    buf_add_text(&text, piece);
    add_run(&text, 'x', after);
    buf_add_string(&text, "\",\"\\n\"]");
    add_run(&text, '\n', trailing);
    return scans_alike(buf_text(&text));
}

// clang-format off
static const char *const good_pieces[] = {
    "", "\\\"", "\\\\", "\\/\\b\\f\\n\\r\\t", "\\\\\\\\\\\"", "\\\\u", "\\u00e9", "\\uD83d\\ude42",
    "\x7f", "\xc2\x80", "\xdf\xbf", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xef\xbf\xbf",
    "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf",
};
static const char *const bad_pieces[] = {
    "\"", "\\\\\"", "\\x", "\\é", "\\u", "\\u0", "\\u00", "\\u00e", "\\u00eg", "\\u\\u0000", "\n",
    "\x1f", "\\\n", "\x80", "\xc2", "\xe1\x80", "\xf1\x80\x80", "\xc2\x80\x80", "\xc1\xbf",
    "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf5\x80\x80\x80", "\xff",
};
// clang-format on

static void expect_at_every_place(const char *piece, bool is_good)
{
    for (size_t before = 0; before < SWEEP; before++) {
        assert_int_equal(string_scans(before, text_of(piece), 0, 0), is_good);
        assert_int_equal(string_scans(before, text_of(piece), 0, BLOCK_BYTES), is_good);
        assert_int_equal(string_scans(before, text_of(piece), BLOCK_BYTES, 0), is_good);
    }
}

static void each_kind_of_character_is_judged_at_every_place(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(good_pieces); i++)
        expect_at_every_place(good_pieces[i], true);
    for (size_t i = 0; i < ARRAY_SIZE(bad_pieces); i++)
        expect_at_every_place(bad_pieces[i], false);
}

static void every_lead_and_escape_is_judged_alike(UNUSED void **state)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        char escape[] = { '\\', (char)byte }, digit[] = { '\\', 'u', '0', (char)byte, '0', '0' };
        string_scans(9, (struct text){ escape, sizeof(escape) }, BLOCK_BYTES, 0);
        string_scans(9, (struct text){ digit, sizeof(digit) }, BLOCK_BYTES, 0);
        for (unsigned second = 0x78; second < 0xc8; second += 8) {
            char character[] = { (char)byte, (char)second, '\x80', '\xbf' };
            for (size_t len = 1; len <= sizeof(character); len++)
                string_scans(9, (struct text){ character, len }, BLOCK_BYTES, 0);
        }
    }
}

static void add_good_pieces(struct buf *out, size_t len)
{
    while (out->len < len)
        buf_add_string(out, good_pieces[random_below(ARRAY_SIZE(good_pieces))]);
}

static void mixtures_scan_alike_however_they_are_cut(UNUSED void **state)
{
    for (int round = 0; round < 3000; round++) {
        AUTO(buf_free) struct buf text = { 0 };
        buf_add_char(&text, '"');
        add_run(&text, 'x', random_below(4));
        add_good_pieces(&text, random_below(300));
        add_run(&text, '\\', (size_t)random_below(2) * 2 * random_below(70));
        add_good_pieces(&text, text.len + random_below(100));
        buf_add_char(&text, '"');
        assert_true(scans_alike(buf_text(&text)));
        assert_false(scans_alike((struct text){ text.ptr, 1 + random_below(text.len - 1) }));
        text.ptr[random_below(text.len)] = (char)random_below(256);
        scans_alike(buf_text(&text));
    }
}

/* Giving up early would be right, too, and slow. */
static void blocks_reach_the_end_of_a_good_string(UNUSED void **state)
{
    AUTO(buf_free) struct buf text = { 0 };
    bool escaped = false;

    if (!simd_enabled)
        skip();
    add_run(&text, ' ', STRING_LOOKBEHIND);
    add_good_pieces(&text, 64 * KIB);
    add_run(&text, '"', BLOCK_BYTES);
    assert_ptr_equal(
        json_skip_string_blocks(text.ptr + STRING_LOOKBEHIND, text.ptr + text.len, &escaped),
        text.ptr + text.len - BLOCK_BYTES);
}

static void describe_frames(struct buf *out, struct framer framer, struct text input,
                            size_t piece_len)
{
    for (size_t at = 0; at < input.len;) {
        size_t len = MIN(piece_len, input.len - at);
        AUTO(freep) char *piece = exact_copy((struct text){ input.ptr + at, len });
        struct framer_step step = framer_feed(&framer, (struct text){ piece, len });
        at += step.skipped + step.taken;
        if (!step.ended && (at < input.len || !framer.open))
            continue;
        const struct frame_hints *hints = &framer.hints;
        const size_t state[] = {
            at,           framer.len,      framer.spans_lines, framer.in_string,  framer.member,
            framer.depth, hints->trailing, hints->has_jsonrpc, hints->has_method, hints->id_len,
        };
        buf_add(out, state, sizeof(state));
        buf_add(out, hints->id, hints->id_len);
    }
}

/* Fed a byte at a time, the framer can take no shortcut. */
static void expect_framed_alike(struct framer framer, struct text input)
{
    const size_t piece_lens[] = { SIZE_MAX, 2 + random_below(SWEEP), SIZE_MAX };
    AUTO(buf_free) struct buf slow = { 0 }, quick = { 0 };
    bool was_enabled = simd_enabled;

    describe_frames(&slow, framer, input, 1);
    for (size_t i = 0; i < ARRAY_SIZE(piece_lens); i++) {
        buf_clear(&quick);
        simd_enabled = was_enabled && i < 2;
        describe_frames(&quick, framer, input, piece_lens[i]);
        simd_enabled = was_enabled;
        if (!text_equal(buf_text(&slow), buf_text(&quick)))
            fail_msg("framed differently in pieces of %zu: %.*s", piece_lens[i], TEXT_ARGS(input));
    }
}

static void each_mark_is_framed_alike_at_every_place(UNUSED void **state)
{
    static const char *const marks[] = {
        "]", "[[]]]", "\n", "\"\r", "\\\"]\"", "\"]}\"", "\"\\\"]\"", "\"\\\\\"]", "\"\\\n{}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
        for (size_t before = 0; before < SWEEP; before++) {
            AUTO(buf_free) struct buf input = { 0 };
            buf_printf(&input, "{\"a\":[%*s%s],\"id\":1}\n{}", (int)before, "", marks[i]);
            expect_framed_alike((struct framer){ .whole_values = before % 3 == 0 },
                                buf_text(&input));
        }
    }
}

static void random_streams_are_framed_alike(UNUSED void **state)
{
    // clang-format off
    static const char *const pieces[] = {
        "{", "[", "}", "]", ",", ":", " ", "0", "17", "\"id\":", "\"id\":12,", "\"id\":\"a b\",",
        "\"id\":01,", "\"ID\":3,", "\"\\u0069d\":4,", "\"Method\":\"m\",", "\"jsonrpc\":\"2.0\",",
        "\"p\":{\"q\":[", "{\"a\":[{}]}", "\"é]\\\"}\\\\\"", "\"some [longer] text, {quoted}\"",
        "\"", "\\", "\n", "\r", /* these four come less often */
    };
    // clang-format on

    for (int round = 0; round < 1500; round++) {
        AUTO(buf_free) struct buf input = { 0 };
        buf_add_string(&input, random_below(3) ? "{" : "[{");
        for (size_t count = random_below(60); count > 0; count--)
            buf_add_string(&input,
                           pieces[random_below(ARRAY_SIZE(pieces) - 4 * !!random_below(4))]);
        expect_framed_alike(
            (struct framer){ .lenient = round % 3 == 1, .whole_values = round % 3 == 2 },
            buf_text(&input));
    }
}

static void the_longest_id_is_the_same_either_way(UNUSED void **state)
{
    for (int len = WIRE_MAX_ID; len <= WIRE_MAX_ID + 1; len++) {
        AUTO(buf_free) struct buf input = { 0 };
        buf_printf(&input, "{\"id\":1%0*d,\"a\":1}", len - 1, 0);
        expect_framed_alike((struct framer){ 0 }, buf_text(&input));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_character_is_judged_at_every_place),
        cmocka_unit_test(every_lead_and_escape_is_judged_alike),
        cmocka_unit_test(mixtures_scan_alike_however_they_are_cut),
        cmocka_unit_test(blocks_reach_the_end_of_a_good_string),
        cmocka_unit_test(each_mark_is_framed_alike_at_every_place),
        cmocka_unit_test(random_streams_are_framed_alike),
        cmocka_unit_test(the_longest_id_is_the_same_either_way),
    };
    return cmocka_run_group_tests(tests, need_simd, NULL);
}
