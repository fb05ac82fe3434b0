/* The JSON scanner against jansson, and the framer; each with SIMD against its portable self.
 * Input: a cutter, then the text. */
#include "base/simd.h"
#include "test/fuzz/fuzz.h"
#include "test/unit/jansson_fixture.h"
#include "wire/framer.h"

static void check_canonical(const struct json_node *root)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf once = { 0 }, twice = { 0 };

    json_add_canonical(&once, root);
    const struct json_node *reread = json_scan(&doc, buf_text(&once), JSON_DEFAULT_DEPTH, NULL);
    assert_non_null(reread);
    json_add_canonical(&twice, reread);
    assert_same_text(buf_text(&twice), buf_text(&once));
}

static int sign(int order)
{
    return (order > 0) - (order < 0);
}

static void check_numbers(const struct json_node *a, const struct json_node *b)
{
    AUTO(freep) char *spelt_a = strndup(a->start, a->len);
    AUTO(freep) char *spelt_b = strndup(b->start, b->len);
    double rounded_a = strtod(spelt_a, NULL), rounded_b = strtod(spelt_b, NULL);
    int order = sign(json_compare_numbers(a, b));
    uint64_t count;

    assert_true(order == -sign(json_compare_numbers(b, a)));
    if (rounded_a != rounded_b)
        assert_true(order == (rounded_a < rounded_b ? -1 : 1));
    if (json_read_count(a, &count))
        assert_true(json_is_integral(a) && (count == UINT64_MAX || (double)count == rounded_a));
    if (json_is_divisor(b) && !json_is_multiple(a, b))
        assert_true(order != 0);
}

static void check_strings(const struct json_node *a, const struct json_node *b)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct text decoded = json_decode(a, &scratch);
    int order = sign(json_compare_strings(a, b));

    assert_true(order == -sign(json_compare_strings(b, a)));
    assert_true((order == 0) == json_decodes_to(b, decoded));
    assert_true(json_count_characters(a) <= decoded.len);
}

static void check_neighbours(const struct json_node *root)
{
    for (const struct json_node *node = root + 1; node < root + root->span; node++) {
        if (node->kind == JSON_KIND_NUMBER && node[-1].kind == JSON_KIND_NUMBER)
            check_numbers(node - 1, node);
        if (node->kind == JSON_KIND_STRING && node[-1].kind == JSON_KIND_STRING)
            check_strings(node - 1, node);
    }
}

static void describe_frame(const struct framer *framer, size_t end, struct buf *out)
{
    const struct frame_hints *hints = &framer->hints;

    buf_printf(out, "<%zu to %zu %d%d%d ", framer->len, end, hints->trailing, hints->has_jsonrpc,
               hints->has_method);
    buf_add(out, hints->id, hints->id_len);
}

static void describe_frames(struct framer framer, struct text stream, struct cutter cutter,
                            struct buf *out)
{
    size_t offset = 0;

    while (stream.len) {
        ISOLATED(piece, take_piece(&stream, &cutter));
        while (piece.len) {
            struct framer_step step = framer_feed(&framer, piece);
            size_t used = step.skipped + step.taken;
            assert_true(step.ended ? used <= piece.len : used == piece.len);
            piece = text_skip(piece, used);
            offset += used;
            if (step.ended)
                describe_frame(&framer, offset, out);
        }
    }
    if (framer_finish(&framer))
        describe_frame(&framer, offset, out);
}

static void check_framer(struct framer start, struct text stream, struct cutter cutter)
{
    AUTO(buf_free) struct buf whole = { 0 }, cut = { 0 }, portable = { 0 };
    bool has_simd = simd_enabled;

    describe_frames(start, stream, (struct cutter){ 0 }, &whole);
    describe_frames(start, stream, cutter, &cut);
    simd_enabled = false;
    describe_frames(start, stream, (struct cutter){ 0 }, &portable);
    simd_enabled = has_simd;
    assert_same_text(buf_text(&cut), buf_text(&whole));
    assert_same_text(buf_text(&portable), buf_text(&whole));
}

static void check_portable_scan(struct text text)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 }, portable_doc = { 0 };
    struct json_failure failure = { 0 }, portable_failure = { 0 };
    bool has_simd = simd_enabled;

    const struct json_node *root = json_scan(&doc, text, JSON_DEFAULT_DEPTH, &failure);
    simd_enabled = false;
    const struct json_node *portable =
        json_scan(&portable_doc, text, JSON_DEFAULT_DEPTH, &portable_failure);
    simd_enabled = has_simd;
    assert_true(!root == !portable);
    if (!root) {
        assert_true(failure.fault == portable_failure.fault &&
                    failure.offset == portable_failure.offset);
        return;
    }
    assert_int_equal(root->span, portable->span);
    for (size_t i = 0; i < root->span; i++)
        assert_true(root[i].start == portable[i].start && root[i].len == portable[i].len &&
                    root[i].escaped == portable[i].escaped);
}

/* The framer's guesses are right wherever the scanner can check them. */
static void check_frame_of(const struct json_node *object)
{
    const struct json_node *id = json_member(object, "id");
    struct framer framer = { .whole_values = true };
    struct framer_step step = framer_feed(&framer, json_source(object));

    assert_true(step.ended && step.taken == object->len);
    assert_true(framer.hints.has_method || !json_member(object, "method"));
    if (id && framer.hints.id_len)
        assert_same_text((struct text){ framer.hints.id, framer.hints.id_len }, json_source(id));
}

void fuzz_json(struct text input)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct cutter cutter = take_cutter(&input);

    check_framer((struct framer){ 0 }, input, cutter);
    check_framer((struct framer){ .lenient = true }, input, cutter);
    check_framer((struct framer){ .whole_values = true }, input, cutter);

    check_portable_scan(input);
    const struct json_node *root = scan_beside_jansson(&doc, input);
    if (!root)
        return;
    check_canonical(root);
    check_neighbours(root);
    if (root->kind == JSON_KIND_OBJECT)
        check_frame_of(root);
}
