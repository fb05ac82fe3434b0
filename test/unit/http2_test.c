#include "http_recorder.h"

#include <nghttp2/nghttp2.h>

#include "wire/http2_reader.h"

#define END NGHTTP2_FLAG_END_STREAM
#define WHOLE NGHTTP2_FLAG_END_HEADERS
#define PADDED NGHTTP2_FLAG_PADDED
#define POST ":method=POST :scheme=http :path=/"
#define CANCEL TEXT("\0\0\0\10")
#define UPGRADE "POST / HTTP/1.1\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\n"
#define SWITCHING "HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n"

enum side {
    CLIENT = STEP_READ,
    SERVER = STEP_WRITE,
    UNSEEN_CLIENT = STEP_UNSEEN_READ,
    UNSEEN_SERVER = STEP_UNSEEN_WRITE,
};

/* A script in the making. Whatever one side sends in a row is one step. */
struct dialog {
    struct step steps[16];
    struct buf bytes[16];
    size_t count;
    int read_len;
    nghttp2_hd_deflater *deflaters[2];
    uint8_t block[128 * KIB];
};

static void free_dialog(struct dialog *dialog)
{
    for (size_t i = 0; i < dialog->count; i++)
        buf_free(&dialog->bytes[i]);
    for (size_t i = 0; i < ARRAY_SIZE(dialog->deflaters); i++)
        if (dialog->deflaters[i])
            nghttp2_hd_deflate_del(dialog->deflaters[i]);
}

/* These return the client's offset from before the call. */
static int say(struct dialog *dialog, enum side side, struct text bytes)
{
    int offset = dialog->read_len;

    if (dialog->count == 0 || dialog->steps[dialog->count - 1].kind != (enum step_kind)side)
        assert_true(++dialog->count < ARRAY_SIZE(dialog->steps));
    struct buf *buf = &dialog->bytes[dialog->count - 1];
    buf_add_text(buf, bytes);
    dialog->steps[dialog->count - 1] = (struct step){ (enum step_kind)side, buf_text(buf) };
    if (side == CLIENT || side == UNSEEN_CLIENT)
        dialog->read_len += bytes.len;
    return offset;
}

static int frame_header(struct dialog *dialog, enum side side, uint8_t type, uint8_t flags,
                        uint32_t stream, size_t len)
{
    char bytes[] = { len >> 16,    len >> 8,     len,         type,  flags,
                     stream >> 24, stream >> 16, stream >> 8, stream };
    return say(dialog, side, (struct text){ bytes, sizeof(bytes) });
}

static int frame(struct dialog *dialog, enum side side, uint8_t type, uint8_t flags,
                 uint32_t stream, struct text payload)
{
    int offset = frame_header(dialog, side, type, flags, stream, payload.len);

    say(dialog, side, payload);
    return offset;
}

static nghttp2_hd_deflater *deflater_of(struct dialog *dialog, enum side side)
{
    nghttp2_hd_deflater **deflater = &dialog->deflaters[side == SERVER];

    if (!*deflater)
        assert_int_equal(nghttp2_hd_deflate_new(deflater, MIB), 0);
    return *deflater;
}

/* `fields` is like "a=1 b=2". The block is valid until the next one is made. */
static struct text deflate(struct dialog *dialog, enum side side, const char *fields)
{
    nghttp2_nv list[HTTP_MAX_FIELDS + 8];
    size_t count = 0;

    while (*fields && count < ARRAY_SIZE(list)) {
        const char *value = strchrnul(fields, '=') + 1, *end = strchrnul(value, ' ');
        list[count++] =
            (nghttp2_nv){ (uint8_t *)fields, (uint8_t *)value, value - 1 - fields, end - value, 0 };
        fields = *end ? end + 1 : end;
    }
    ssize_t len = nghttp2_hd_deflate_hd(deflater_of(dialog, side), dialog->block,
                                        sizeof(dialog->block), list, count);
    assert_true(len >= 0);
    return (struct text){ (char *)dialog->block, len };
}

static int head(struct dialog *dialog, enum side side, uint8_t flags, uint32_t stream,
                const char *fields)
{
    return frame(dialog, side, NGHTTP2_HEADERS, flags | WHOLE, stream,
                 deflate(dialog, side, fields));
}

static int data(struct dialog *dialog, enum side side, uint8_t flags, uint32_t stream,
                const char *body)
{
    return frame(dialog, side, NGHTTP2_DATA, flags, stream, text_of(body));
}

#define EMPTY_DIALOG(name) AUTO(free_dialog) struct dialog name = { 0 }

/* The next frame is at offset 24. */
#define DIALOG(name)                                                                               \
    EMPTY_DIALOG(name);                                                                            \
    say(&(name), CLIENT, TEXT(HTTP2_PREFACE))

#define EXPECT_DIALOG(dialog, ...)                                                                 \
    do {                                                                                           \
        AUTO(buf_free) struct buf expected = { 0 };                                                \
        buf_printf(&expected, __VA_ARGS__);                                                        \
        expect_any_split((dialog).steps, buf_string(&expected));                                   \
    } while (0)

static void streams_interleave(UNUSED void **state)
{
    DIALOG(d);

    head(&d, CLIENT, 0, 1, POST " :authority=h a=1");
    int second = head(&d, CLIENT, 0, 5, POST " :authority=h a=1 host=g");
    data(&d, CLIENT, 0, 1, "ab");
    data(&d, CLIENT, END, 5, "cd");
    head(&d, SERVER, 0, 5, ":status=103");
    head(&d, SERVER, 0, 5, ":status=200 b=2");
    data(&d, SERVER, 0, 5, "x");
    head(&d, CLIENT, END, 1, "trailer=1");
    head(&d, SERVER, END, 1, ":status=202 b=2");
    head(&d, SERVER, END, 5, "trailer=2");
    EXPECT_DIALOG(d,
                  "1>POST /@24{host=h,a=1} 2>POST /@%d{host=h,a=1,host=g} 1>\"ab\" 2>\"cd\" 2>. "
                  "2<200{b=2} 2<\"x\" 1>. 1<202{b=2} 1<. 1! 2<. 2! |",
                  second);
}

/* Leaves stream 1 open. */
static void add_decorated_request(struct dialog *d)
{
    struct text block = deflate(d, CLIENT, POST " a=1");

    frame_header(d, CLIENT, NGHTTP2_HEADERS, PADDED | NGHTTP2_FLAG_PRIORITY, 1, 10);
    say(d, CLIENT, TEXT("\2\0\0\0\3\7"));
    say(d, CLIENT, (struct text){ block.ptr, 2 });
    say(d, CLIENT, TEXT("\0\0"));
    frame(d, CLIENT, NGHTTP2_CONTINUATION, PADDED | END, 1, TEXT(""));
    frame(d, CLIENT, NGHTTP2_CONTINUATION, WHOLE, 1, text_skip(block, 2));
    frame(d, CLIENT, NGHTTP2_PRIORITY, 0, 1, TEXT("\0\0\0\0\1"));
    frame(d, CLIENT, 0xee, 0xff, 1, TEXT("unknown"));
    frame(d, CLIENT, NGHTTP2_SETTINGS, 0, 0, TEXT(""));
    frame(d, CLIENT, NGHTTP2_DATA, PADDED, 0x80000001, TEXT("\3ab\0\0\0"));
    frame(d, CLIENT, NGHTTP2_DATA, PADDED, 1, TEXT("\1\0"));
}

static void framing_is_not_content(UNUSED void **state)
{
    DIALOG(d);

    add_decorated_request(&d);
    frame_header(&d, CLIENT, NGHTTP2_DATA, PADDED | END, 1, 5);
    say(&d, CLIENT, TEXT("\3c")); /* its padding never comes */
    EXPECT_DIALOG(d, "1>POST /@24{a=1} 1>\"abc\" 1>. | 1!");
}

static void data_outside_a_request_is_stray(UNUSED void **state)
{
    DIALOG(d);

    head(&d, CLIENT, END, 1, POST);
    data(&d, CLIENT, END, 1, "a");
    data(&d, CLIENT, END, 9, "b");
    int second = head(&d, CLIENT, 0, 3, POST);
    frame(&d, CLIENT, NGHTTP2_RST_STREAM, 0, 3, CANCEL);
    data(&d, CLIENT, 0, 3, "c");
    head(&d, SERVER, END, 3, ":status=200");
    head(&d, CLIENT, 0, 5, ":method=POST :path=/unheard");
    data(&d, CLIENT, 0, 5, "d");
    EXPECT_DIALOG(d, "1>POST /@24{} 1>. 0>\"ab\" 2>POST /@%d{} 2! 0>\"c\" | 1!", second);
}

static void the_client_may_go_on_after_the_server_has_finished(UNUSED void **state)
{
    DIALOG(d);

    head(&d, CLIENT, 0, 1, POST);
    head(&d, SERVER, END, 1, ":status=401");
    frame_header(&d, CLIENT, NGHTTP2_DATA, 0, 1, 4);
    say(&d, CLIENT, TEXT("ab"));
    frame(&d, SERVER, NGHTTP2_RST_STREAM, 0, 1, CANCEL);
    say(&d, CLIENT, TEXT("cd"));
    head(&d, CLIENT, END, 1, "late=1");
    int second = head(&d, CLIENT, 0, 3, POST " late=1");
    EXPECT_DIALOG(d, "1>POST /@24{} 1<401{} 1<. 1>\"ab\" 1! 0>\"cd\" 2>POST /@%d{late=1} | 2!",
                  second);
}

static void goaway_ends_what_will_not_be_served(UNUSED void **state)
{
    DIALOG(d);

    head(&d, CLIENT, 0, 1, POST);
    int second = head(&d, CLIENT, 0, 3, POST);
    frame(&d, CLIENT, NGHTTP2_GOAWAY, 0, 0, TEXT("\0\0\0\0\0\0\0\0"));
    frame(&d, SERVER, NGHTTP2_GOAWAY, 0, 0, TEXT("\0\0\0\1\0\0\0\0bye"));
    data(&d, CLIENT, 0, 1, "a");
    data(&d, CLIENT, 0, 3, "b");
    EXPECT_DIALOG(d, "1>POST /@24{} 2>POST /@%d{} 2! 1>\"a\" 0>\"b\" | 1!", second);
}

static void pushes_only_change_the_table(UNUSED void **state)
{
    DIALOG(d);

    head(&d, CLIENT, END, 1, POST);
    struct text block = deflate(&d, SERVER, POST " pushed=1");
    frame_header(&d, SERVER, NGHTTP2_PUSH_PROMISE, WHOLE, 1, 4 + block.len);
    say(&d, SERVER, TEXT("\0\0\0\2"));
    say(&d, SERVER, block);
    head(&d, SERVER, 0, 2, ":status=200 more=2");
    data(&d, SERVER, END, 2, "x");
    head(&d, SERVER, END, 1, ":status=204 pushed=1 more=2");
    EXPECT_DIALOG(d, "1>POST /@24{} 1>. 1<204{pushed=1,more=2} 1<. 1! |");
}

static void tables_may_grow_up_to_a_limit(UNUSED void **state)
{
    DIALOG(d);

    nghttp2_hd_deflate_change_table_size(deflater_of(&d, CLIENT), HTTP2_MAX_TABLE_BYTES);
    head(&d, CLIENT, END, 1, POST " a=1");
    nghttp2_hd_deflate_change_table_size(deflater_of(&d, SERVER), 0);
    head(&d, SERVER, END, 1, ":status=204 b=2");
    nghttp2_hd_deflate_change_table_size(deflater_of(&d, CLIENT), HTTP2_MAX_TABLE_BYTES + 1);
    int second = head(&d, CLIENT, END, 3, POST);
    EXPECT_DIALOG(
        d, "1>POST /@24{a=1} 1>. 1<204{b=2} 1<. 1! broken@%d: a header block does not decode",
        second);
}

static void the_server_may_speak_first(UNUSED void **state)
{
    EMPTY_DIALOG(d);

    frame_header(&d, SERVER, NGHTTP2_SETTINGS, 0, 0, 6);
    say(&d, CLIENT, TEXT("PROXY UNKNOWN\r\n" HTTP2_PREFACE));
    head(&d, CLIENT, END, 1, ":method=CONNECT :authority=h:1");
    say(&d, SERVER, TEXT("\0\3\0\0\0\1"));
    head(&d, SERVER, END, 1, ":status=405");
    EXPECT_DIALOG(d, "1>CONNECT h:1@39{host=h:1} 1>. 1<405{} 1<. 1! |");
}

static void an_upgraded_request_is_stream_one(UNUSED void **state)
{
    EMPTY_DIALOG(d);

    say(&d, CLIENT, TEXT("GET /unheard HTTP/1.1\r\n\r\n" UPGRADE "ab"));
    say(&d, SERVER, TEXT("HTTP/1.1 204\r\n\r\n" SWITCHING));
    head(&d, SERVER, 0, 1, ":status=200");
    say(&d, CLIENT, TEXT(HTTP2_PREFACE));
    int second = head(&d, CLIENT, 0, 3, POST);
    data(&d, CLIENT, 0, 3, "c");
    data(&d, SERVER, END, 1, "x");
    EXPECT_DIALOG(d,
                  "1>POST /@25{upgrade=h2c,content-length=2} 1>\"ab\" 1>. 1<200{} 2>POST /@%d{} "
                  "2>\"c\" 1<\"x\" 1<. 1! | 2!",
                  second);
    EXPECT(
        "1>POST /@0{upgrade=h2c,content-length=2} 1! broken@0: it is unclear where http/2 begins",
        READ(UPGRADE), WRITE(SWITCHING));
}

static void malformed_heads_are_broken(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { ":method=POST", "the method or target is missing or malformed" },
        { ":method=POST\t :path=/", "the method or target is missing or malformed" },
        { POST " :path=/b", "a pseudo-field is unknown, repeated or misplaced" },
        { POST " a=1 :authority=h", "a pseudo-field is unknown, repeated or misplaced" },
        { POST " :other=1", "a pseudo-field is unknown, repeated or misplaced" },
        { POST " :status=200", "a request has a status" },
        { POST " a:b=1", "a field name is malformed" },
        { POST " =1", "a field name is malformed" },
        { POST " a=1\r\nb:2", "a field value has a control character" },
        { POST " content-length=+1", "content-length is repeated or malformed" },
        { POST " transfer-encoding=chunked", "transfer-encoding in http/2" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        DIALOG(d);
        head(&d, CLIENT, 0, 1, cases[i][0]);
        EXPECT_DIALOG(d, "broken@24: %s", cases[i][1]);
    }
}

static void malformed_frames_are_broken(UNUSED void **state)
{
    const struct {
        uint8_t type, flags, stream;
        struct text payload;
        const char *reason;
    } cases[] = {
        { NGHTTP2_DATA, 0, 0, TEXT("a"), "a frame lacks its stream" },
        { NGHTTP2_DATA, PADDED, 3, TEXT(""), "a frame has the wrong length" },
        { NGHTTP2_DATA, PADDED, 3, TEXT("\2a"), "padding is longer than its frame" },
        { NGHTTP2_RST_STREAM, 0, 3, TEXT("12345"), "a frame has the wrong length" },
        { NGHTTP2_CONTINUATION, WHOLE, 3, TEXT(""), "a header block is not contiguous" },
        { NGHTTP2_PUSH_PROMISE, WHOLE, 3, CANCEL, "a client has promised a push" },
        { NGHTTP2_HEADERS, WHOLE, 5, TEXT("\xbe"), "a header block does not decode" },
        { NGHTTP2_HEADERS, WHOLE, 5, TEXT("\x83\x04\5/"), "a header block does not decode" },
        { NGHTTP2_HEADERS, WHOLE, 4, TEXT("\x83\x84"), "a client has opened an even stream" },
        { NGHTTP2_HEADERS, WHOLE | END, 1, TEXT("\x83\x84"),
          "a second head on a stream is not trailers" },
        { NGHTTP2_HEADERS, WHOLE, 3, TEXT(""), "a second head on a stream is not trailers" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        DIALOG(d);
        head(&d, CLIENT, 0, 3, POST);
        int at =
            frame(&d, CLIENT, cases[i].type, cases[i].flags, cases[i].stream, cases[i].payload);
        EXPECT_DIALOG(d, "1>POST /@24{} 1! broken@%d: %s", at, cases[i].reason);
    }
}

static void a_header_block_cannot_be_interrupted(UNUSED void **state)
{
    for (uint32_t stream = 1; stream <= 3; stream += 2) {
        DIALOG(d);
        frame(&d, CLIENT, NGHTTP2_HEADERS, 0, 1, TEXT("\x83\x84"));
        frame(&d, CLIENT, stream == 1 ? NGHTTP2_DATA : NGHTTP2_CONTINUATION, WHOLE, stream,
              TEXT(""));
        EXPECT_DIALOG(d, "broken@24: a header block is not contiguous");
    }
}

static void header_blocks_have_limits(UNUSED void **state)
{
    AUTO(buf_free) struct buf fields = { 0 };
    DIALOG(endless);
    DIALOG(large);
    DIALOG(bomb);

    frame(&endless, CLIENT, NGHTTP2_HEADERS, 0, 1, TEXT(""));
    for (int i = 0; i <= HTTP2_MAX_CONTINUATIONS; i++)
        frame(&endless, CLIENT, NGHTTP2_CONTINUATION, 0, 1, TEXT(""));
    EXPECT_DIALOG(endless, "broken@24: a header block has too many frames");

    frame_header(&large, CLIENT, NGHTTP2_HEADERS, 0, 1, HTTP_MAX_HEAD_BYTES + 1);
    EXPECT_DIALOG(large, "broken@24: the head is too large");

    buf_add_string(&fields, POST);
    for (int i = 0; i < 100; i++)
        buf_printf(&fields, " a=%01000d", 0);
    head(&bomb, CLIENT, 0, 1, buf_string(&fields));
    assert_true(bomb.read_len < 1000);
    EXPECT_DIALOG(bomb, "broken@24: the head is too large");
}

static void open_streams_have_a_limit(UNUSED void **state)
{
    DIALOG(d);
    RECORDER(recorder);
    int last = 0;

    for (uint32_t i = 0; i <= HTTP_MAX_EXCHANGES; i++)
        last = head(&d, CLIENT, END, 2 * i + 1, POST);
    play(&recorder, d.steps, (struct split){ 0 });
    assert_int_equal(recorder.count, HTTP_MAX_EXCHANGES);
    assert_int_equal(http_breakage(recorder.http).offset, FIRST_READ_OFFSET + last);
    assert_text(text_of(http_breakage(recorder.http).reason), "too many requests are open");
}

static void floods_cost_no_memory(UNUSED void **state)
{
    DIALOG(d);
    RECORDER(recorder);

    head(&d, CLIENT, 0, 1, POST);
    for (uint32_t stream = 3; stream < 20000; stream += 2) {
        data(&d, CLIENT, 0, 1, "");
        frame(&d, CLIENT, NGHTTP2_PING, 0, 0, TEXT("12345678"));
        head(&d, CLIENT, 0, stream, ":method=POST :path=/unheard");
        frame(&d, CLIENT, NGHTTP2_RST_STREAM, 0, stream, CANCEL);
    }
    size_t before = allocated_bytes();
    play(&recorder, d.steps, (struct split){ 0 });
    assert_int_equal(http_state(recorder.http), HTTP_FOLLOWING);
    assert_true(allocated_bytes() < before + 4 * KIB);
    assert_int_equal(http_memory(recorder.http), 0);

    feed(&recorder, READ("\0\1\0\1\4\0\1\0\1unfinished"));
    assert_in_range(http_memory(recorder.http), strlen("unfinished"), KIB);
}

static void data_can_pass_unseen(UNUSED void **state)
{
    DIALOG(d);
    RECORDER(recorder);
    void *exchange;

    head(&d, CLIENT, 0, 1, POST);
    frame_header(&d, CLIENT, NGHTTP2_DATA, END | PADDED, 1, 9);
    say(&d, CLIENT, TEXT("\4a"));
    head(&d, SERVER, 0, 1, ":status=200");
    frame_header(&d, SERVER, NGHTTP2_DATA, END, 1, 2);
    play(&recorder, d.steps, (struct split){ 0 });
    assert_int_equal(http_body_ahead(recorder.http, &exchange), 3);
    assert_int_equal(number_of(&recorder, exchange), 1);
    assert_int_equal(http_response_ahead(recorder.http, &exchange), 2);
    assert_int_equal(number_of(&recorder, exchange), 1);
    assert_false(http_is_between_requests(recorder.http));

    say(&d, UNSEEN_CLIENT, TEXT("bcd"));
    say(&d, UNSEEN_SERVER, TEXT("x"));
    say(&d, SERVER, TEXT("y"));
    EXPECT_DIALOG(d, "1>POST /@24{} 1>\"a\" 1<200{} 1>. 1<\"y\" 1<. 1! |");
}

static void requests_are_followed_after_responses_are_lost(UNUSED void **state)
{
    DIALOG(d);

    head(&d, CLIENT, END, 1, POST);
    head(&d, SERVER, 0, 1, ":status=200");
    data(&d, UNSEEN_SERVER, 0, 1, "x");
    data(&d, SERVER, END, 1, "y");
    int second = head(&d, CLIENT, 0, 3, POST);
    head(&d, SERVER, END, 3, ":status=204");
    data(&d, CLIENT, END, 3, "a");
    EXPECT_DIALOG(d, "1>POST /@24{} 1>. 1<200{} 1! lost 2>POST /@%d{} lost 2>\"a\" 2>. 2! |",
                  second);
}

static void mutations_change_nothing_that_is_promised(UNUSED void **state)
{
    DIALOG(d);

    add_decorated_request(&d);
    head(&d, SERVER, 0, 1, ":status=200 b=2");
    data(&d, SERVER, END, 1, "xyz");
    head(&d, CLIENT, 0, 3, POST " a=1");
    data(&d, CLIENT, END, 3, "cd");
    head(&d, CLIENT, END, 1, "trailer=1");
    head(&d, SERVER, 0, 3, ":status=200 b=2");
    frame(&d, SERVER, NGHTTP2_RST_STREAM, 0, 3, CANCEL);
    frame(&d, SERVER, NGHTTP2_GOAWAY, 0, 0, TEXT("\0\0\0\1\0\0\0\0"));
    expect_mutations_to_hold(d.steps, 4000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_interleave),
        cmocka_unit_test(framing_is_not_content),
        cmocka_unit_test(data_outside_a_request_is_stray),
        cmocka_unit_test(the_client_may_go_on_after_the_server_has_finished),
        cmocka_unit_test(goaway_ends_what_will_not_be_served),
        cmocka_unit_test(pushes_only_change_the_table),
        cmocka_unit_test(tables_may_grow_up_to_a_limit),
        cmocka_unit_test(the_server_may_speak_first),
        cmocka_unit_test(an_upgraded_request_is_stream_one),
        cmocka_unit_test(malformed_heads_are_broken),
        cmocka_unit_test(malformed_frames_are_broken),
        cmocka_unit_test(a_header_block_cannot_be_interrupted),
        cmocka_unit_test(header_blocks_have_limits),
        cmocka_unit_test(open_streams_have_a_limit),
        cmocka_unit_test(floods_cost_no_memory),
        cmocka_unit_test(data_can_pass_unseen),
        cmocka_unit_test(requests_are_followed_after_responses_are_lost),
        cmocka_unit_test(mutations_change_nothing_that_is_promised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
