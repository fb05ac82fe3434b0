#include "test/unit/coding_fixture.h"
#include "wire/answers.h"

#define JSON "application/json"
#define EVENTS "text/event-stream"
#define LIMIT 16

DEFINE_AUTO(struct answers *, answers_free)

static const struct {
    const char *label;
    enum coding coding;
} codings[] = {
    { "gzip", CODING_GZIP }, { "deflate", CODING_ZLIB }, { "deflate", CODING_RAW_DEFLATE },
    { "br", CODING_BROTLI }, { "zstd", CODING_ZSTD },
};

struct listener {
    struct buf log;
    size_t limit;
    const char *last_ptr;
};

static void listener_free(struct listener *listener)
{
    buf_free(&listener->log);
}

static void take(void *context, enum answer_kind kind, struct text bytes)
{
    static const char *const marks[] = { "<", "<endpoint ", "<missed" };
    struct listener *listener = context;

    buf_add_string(&listener->log, marks[kind]);
    buf_add_text(&listener->log, bytes);
    buf_add_char(&listener->log, '>');
    listener->last_ptr = bytes.ptr;
}

static size_t limit(void *context)
{
    return ((struct listener *)context)->limit;
}

static struct answers *listen_to(struct listener *listener, const char *type, const char *coding)
{
    static const struct answers_handler handler = { take, limit };

    *listener = (struct listener){ .limit = LIMIT };
    return answers_new(head_with(type, coding), &handler, listener);
}

static void read_split(struct listener *listener, const char *type, const char *coding,
                       struct split split)
{
    AUTO(answers_freep) struct answers *answers = listen_to(listener, type, coding);

    for (struct text piece; next_piece(&split, &piece);)
        answers_feed(answers, piece);
    answers_end(answers);
}

static void expect_raw(const char *type, const char *coding, struct text input,
                       const char *expected)
{
    for (size_t i = 0; i < split_count(input); i++) {
        AUTO(listener_free) struct listener listener;
        read_split(&listener, type, coding, split_of(input, i));
        assert_text(buf_text(&listener.log), expected);
    }
}

static void expect(const char *type, const char *input, const char *expected)
{
    expect_raw(type, NULL, text_of(input), expected);
}

static void the_content_type_picks_the_reader(UNUSED void **state)
{
    struct listener listener;
    AUTO(answers_freep)
    struct answers *events = listen_to(&listener, "Text/Event-Stream;a=b", NULL);
    AUTO(answers_freep) struct answers *json = listen_to(&listener, "application/x+json", NULL);

    assert_true(answers_are_events(events));
    assert_false(answers_are_events(json));
    assert_null(listen_to(&listener, "text/html", NULL));
    assert_null(listen_to(&listener, NULL, NULL));
}

static void a_json_body_is_one_value(UNUSED void **state)
{
    expect(JSON, UTF8_BOM "\n {\r\n\"a\":\"}\"\n}\n{}", "<{\r\n\"a\":\"}\"\n}>");
    expect(JSON, "[\n{},\n{}]", "<[\n{},\n{}]>");
    expect(JSON, "null\n{}", "");
    expect(JSON, "{\"a\":", "");
}

static void lines_end_in_three_ways(UNUSED void **state)
{
    expect(EVENTS, "data:a\n\ndata:b\r\n\r\ndata:c\r\rdata:d\n\r", "<a><b><c><d>");
    expect(EVENTS, "data:a\r\ndata\rdata:  b:c\n\n", "<a\n\n b:c>");
    expect(EVENTS, "data:a\n\ndata:b\r\n", "<a>");
}

static void only_the_first_byte_order_mark_is_skipped(UNUSED void **state)
{
    expect(EVENTS, UTF8_BOM "data:a\n\n" UTF8_BOM "data:b\n\n", "<a>");
    expect(EVENTS, UTF8_BOM "event:endpoint\ndata:a\n\n", "<endpoint a>");
}

static void only_data_of_known_events_is_taken(UNUSED void **state)
{
    expect(EVENTS, ": data:x\nid: 1\nretry: 5\ndata: a\n:\ndatabase-name: x\nData:x\n\n", "<a>");
    expect(EVENTS, "id: 1\ndata:\n\nid: 2\ndata: \n\nevent: message\n\n", "");
    expect(EVENTS, "event: endpoint\ndata: /m?s=1\n\ndata: a\n\n", "<endpoint /m?s=1><a>");
    expect(EVENTS, "data:a\nevent:ping\n\nevent:endpoint-of-old\ndata:b\n\n", "");
    expect(EVENTS, "event:ping\nevent:message\ndata:a\n\nevent:ping\nevent\ndata:b\n\n", "<a><b>");
}

static void a_message_over_the_limit_is_missed_once(UNUSED void **state)
{
    expect(JSON, "[12345678901234]", "<[12345678901234]>");
    expect(JSON, "[123456789012345,6]", "<missed>");
    expect(EVENTS, "data:12345678\ndata:1234567\n\n", "<12345678\n1234567>");
    expect(EVENTS, "data:12345678\ndata:12345678\ndata:9\n\ndata:a\n\n", "<missed><a>");
    expect(EVENTS, "event:ping\ndata:12345678901234567\n\n", "");
}

static void a_lowered_limit_frees_what_was_kept(UNUSED void **state)
{
    AUTO(listener_free) struct listener listener;
    AUTO(answers_freep) struct answers *answers = listen_to(&listener, EVENTS, NULL);
    size_t idle = answers_memory(answers);

    answers_feed(answers, TEXT("data:1234"));
    assert_true(answers_memory(answers) > idle);
    listener.limit = 4;
    answers_feed(answers, TEXT("5"));
    answers_feed(answers, TEXT("6"));
    assert_int_equal(answers_memory(answers), idle);
    answers_feed(answers, TEXT("\n\n"));
    assert_text(buf_text(&listener.log), "<missed>");
}

static void a_message_within_one_piece_is_taken_at_once_and_in_place(UNUSED void **state)
{
    static const char *const cases[][2] = { { JSON, " {}" }, { EVENTS, "data: {}\nid: 1\n\n" } };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(listener_free) struct listener listener;
        AUTO(answers_freep) struct answers *answers = listen_to(&listener, cases[i][0], NULL);
        answers_feed(answers, text_of(cases[i][1]));
        assert_ptr_equal(listener.last_ptr, strchr(cases[i][1], '{'));
    }
}

static void every_coding_is_undone(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(codings); i++) {
        AUTO(buf_free) struct buf json = { 0 }, events = { 0 };
        enum coding coding = codings[i].coding;
        add_compressed(&json, coding, TEXT("{\"a\":1}"));
        expect_raw(JSON, codings[i].label, buf_text(&json), "<{\"a\":1}>");
        add_compressed(&events, coding, TEXT("data:a\n\ndata:b\n\ndata:"));
        expect_raw(EVENTS, codings[i].label, buf_text(&events), "<a><b>");
        add_compressed(&events, coding, TEXT("c\n\n"));
        expect_raw(EVENTS, codings[i].label, buf_text(&events),
                   coding == CODING_GZIP || coding == CODING_ZSTD ? "<a><b><c>" : "<a><b><missed>");
    }
}

static void a_message_may_outgrow_a_decoding_step(UNUSED void **state)
{
    AUTO(buf_free) struct buf plain = { 0 }, expected = { 0 };

    buf_printf(&plain, "data:%0*d\r\r", 200000, 1);
    buf_printf(&expected, "<%0*d>", 200000, 1);
    for (size_t i = 0; i < ARRAY_SIZE(codings); i++) {
        AUTO(buf_free) struct buf packed = { 0 };
        AUTO(listener_free) struct listener listener;
        AUTO(answers_freep)
        struct answers *answers = listen_to(&listener, EVENTS, codings[i].label);
        size_t idle = answers_memory(answers);
        listener.limit = SIZE_MAX;
        add_compressed(&packed, codings[i].coding, buf_text(&plain));
        answers_feed(answers, buf_text(&packed));
        assert_true(text_equal(buf_text(&listener.log), buf_text(&expected)));
        assert_in_range(answers_memory(answers), idle + 4 * KIB, MIB);
        answers_end(answers);
        assert_int_equal(answers_memory(answers), idle);
    }
}

static void what_does_not_decode_is_missed_once(UNUSED void **state)
{
    expect_raw(EVENTS, "gzip", TEXT("data:a\n\ndata:b\n\n"), "<missed>");
    expect_raw(JSON, "zstd", TEXT("{\"a\":12345}"), "<missed>");
    expect_raw(JSON, "br", TEXT("\xff\xff\xff\xff"), "<missed>");
    expect_raw(JSON, "gzip, br", TEXT("{}"), "<missed>");
    expect_raw(JSON, "compress", TEXT(""), "");
}

static void a_zstd_window_is_bounded(UNUSED void **state)
{
    expect_raw(JSON, "zstd", TEXT("\x28\xb5\x2f\xfd\0\x68\x11\0\0{}"), "<{}>");
    expect_raw(JSON, "zstd", TEXT("\x28\xb5\x2f\xfd\0\x70\x11\0\0{}"), "<missed>");
}

static void a_bomb_is_given_up(UNUSED void **state)
{
    AUTO(buf_free) struct buf plain = { 0 }, frame = { 0 }, bomb = { 0 };
    AUTO(listener_free) struct listener listener;
    AUTO(answers_freep) struct answers *answers = listen_to(&listener, EVENTS, "zstd");
    size_t idle = answers_memory(answers);

    add_repeated(&plain, ':', MIB);
    add_compressed(&frame, CODING_ZSTD, buf_text(&plain));
    for (int i = 0; i < 10000; i++)
        buf_add_text(&bomb, buf_text(&frame));
    add_compressed(&bomb, CODING_ZSTD, TEXT("\ndata:a\n\n"));
    answers_feed(answers, buf_text(&bomb));
    assert_text(buf_text(&listener.log), "<missed>");
    assert_int_equal(answers_memory(answers), idle);
}

static void mutated_bodies_read_the_same_however_split(UNUSED void **state)
{
    static const char *const seeds[][2] = {
        { JSON, UTF8_BOM "{\"a\":[\"\\\"\"]}" },
        { EVENTS, UTF8_BOM "event: endpoint\r\ndata: /m\r\n\r\n:x\rdata:{\ndata: }\n\ndata:1\n\n" },
    };
    uint32_t seed = 1;

    for (size_t round = 0; round < 3000; round++) {
        AUTO(buf_free) struct buf input = { 0 };
        AUTO(listener_free) struct listener whole, pieces;
        const char *type = seeds[round % 2][0], *plain = seeds[round % 2][1];
        size_t pick = next_random(&seed) % (3 * ARRAY_SIZE(codings));
        const char *label = pick < ARRAY_SIZE(codings) ? codings[pick].label : NULL;
        enum coding coding = label ? codings[pick].coding : CODING_IDENTITY;
        if (label)
            add_compressed(&input, coding, text_of(plain));
        else
            buf_add_string(&input, plain);
        mutate(&input, &seed);
        read_split(&whole, type, label, split_of(buf_text(&input), 0));
        read_split(&pieces, type, label, split_of(buf_text(&input), input.len + round));
        /* These two lose what they had decoded in the step that fails. */
        if ((coding == CODING_BROTLI || coding == CODING_ZSTD) &&
            strstr(buf_string(&whole.log), "<missed>"))
            continue;
        assert_int_equal(whole.log.len, pieces.log.len);
        assert_memory_equal(whole.log.ptr, pieces.log.ptr, whole.log.len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_content_type_picks_the_reader),
        cmocka_unit_test(a_json_body_is_one_value),
        cmocka_unit_test(lines_end_in_three_ways),
        cmocka_unit_test(only_the_first_byte_order_mark_is_skipped),
        cmocka_unit_test(only_data_of_known_events_is_taken),
        cmocka_unit_test(a_message_over_the_limit_is_missed_once),
        cmocka_unit_test(a_lowered_limit_frees_what_was_kept),
        cmocka_unit_test(a_message_within_one_piece_is_taken_at_once_and_in_place),
        cmocka_unit_test(every_coding_is_undone),
        cmocka_unit_test(a_message_may_outgrow_a_decoding_step),
        cmocka_unit_test(what_does_not_decode_is_missed_once),
        cmocka_unit_test(a_zstd_window_is_bounded),
        cmocka_unit_test(a_bomb_is_given_up),
        cmocka_unit_test(mutated_bodies_read_the_same_however_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
