#include "test/unit/coding_fixture.h"
#include "wire/body.h"

#define JSON "application/json"
#define CALL "{\"id\":7,\"method\":\"m\"}"
#define CALL_READ "closed " CALL " id=7 M"
#define LIMIT 100

static const struct {
    const char *label;
    enum coding coding;
    int window_bits;
} codings[] = {
    { "gzip", CODING_GZIP, GZIP_WINDOW_BITS },
    { "X-Gzip", CODING_GZIP, GZIP_WINDOW_BITS },
    { "deflate", CODING_ZLIB, MAX_WBITS },
};

static void describe_body(struct buf *out, const struct body *body)
{
    static const char *const states[] = { "undecided", "open", "closed", "other" };
    static const char *const faults[] = { "encoding", "charset",  "smuggling",
                                          "trailing", "disguise", "memory" };

    buf_add_string(out, body->state == BODY_FAULTY ? faults[body->fault] : states[body->state]);
    if (body->value.len) {
        buf_add_char(out, ' ');
        buf_add_text(out, buf_text(&body->value));
    }
    if (body->value.len != body->value_len)
        buf_printf(out, " (%zu)", body->value_len);
    if (body->hints.id_len)
        buf_printf(out, " id=%.*s", body->hints.id_len, body->hints.id);
    buf_printf(out, "%s%s", body->hints.has_jsonrpc ? " J" : "",
               body->hints.has_method ? " M" : "");
}

static void describe(struct buf *out, const struct http_head *head, struct text input,
                     size_t split_number)
{
    AUTO(body_free) struct body body;
    struct split split = split_of(input, split_number);

    body_begin(&body, head, LIMIT);
    for (struct text piece; next_piece(&split, &piece);) {
        size_t taken = body_feed(&body, piece);
        if (taken == piece.len)
            continue;
        assert_int_equal(body.state, BODY_CLOSED);
        assert_int_equal(body.fed, body.encoded ? body.fed : body.start + body.value_len);
        assert_int_equal(body_feed(&body, text_skip(piece, taken)), piece.len - taken);
    }
    body_end(&body);
    assert_int_equal(body.fed, input.len);
    if (body.encoded)
        assert_int_equal(body.start, 0);
    else if (body.value.len)
        assert_memory_equal(input.ptr + body.start, body.value.ptr, body.value.len);
    describe_body(out, &body);
}

static void expect_raw(const char *type, const char *coding, struct text input,
                       const char *expected)
{
    for (size_t i = 0; i < split_count(input); i++) {
        AUTO(buf_free) struct buf out = { 0 };
        describe(&out, head_with(type, coding), input, i);
        assert_text(buf_text(&out), expected);
    }
}

/* As it is, and compressed. */
static void expect(const char *type, struct text input, const char *expected)
{
    AUTO(buf_free) struct buf packed = { 0 };

    expect_raw(type, NULL, input, expected);
    add_compressed(&packed, CODING_GZIP, input);
    expect_raw(type, "gzip", buf_text(&packed), expected);
}

static void a_call_is_found_whatever_its_label(UNUSED void **state)
{
    static const char *const types[] = { JSON,
                                         NULL,
                                         "",
                                         "text/plain",
                                         "image/png",
                                         "application/x-www-form-urlencoded",
                                         "multipart/form-data; boundary=x" };

    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        expect(types[i], TEXT(CALL), CALL_READ);
}

static void what_a_server_may_trim_is_skipped(UNUSED void **state)
{
    expect(JSON, TEXT(UTF8_BOM " \t\r\n" CALL " \t\r\n"), CALL_READ);
    expect(JSON, TEXT("\v\f\x1e\xc2\xa0\xe2\x80\xa8\xe3\x80\x80" UTF8_BOM CALL), CALL_READ);
    expect(JSON, TEXT("\xc2\xa9" CALL), "other");
    expect(JSON, TEXT(UTF8_BOM " \n"), "other");
}

static void values_span_lines(UNUSED void **state)
{
    expect(JSON, TEXT("{\r\n\"id\":\n 7\r\n}"), "closed {\r\n\"id\":\n 7\r\n} id=7");
    expect(JSON, TEXT("[\n\"]\",\n[]\n]"), "closed [\n\"]\",\n[]\n]");
    expect(JSON, TEXT("{\"method\":1,\"id\":7"), "closed {\"method\":1,\"id\":7 id=7 M");
}

static void ordinary_bodies_are_other_at_once(UNUSED void **state)
{
    for (const char *first = "a-<%\x89\"1#/"; *first; first++) {
        AUTO(body_free) struct body body;
        body_begin(&body, head_with("text/plain", NULL), LIMIT);
        assert_int_equal(body_feed(&body, (struct text){ first, 1 }), 1);
        assert_int_equal(body.state, BODY_OTHER);
    }
    expect(NULL, TEXT("\xff\xd8\xff\xe0{"), "other");
    expect(NULL, TEXT("\0\0\0 ftyp"), "other");
    expect(NULL, TEXT("\0\0\0\0{a gRPC message of 123 bytes"), "other");
    expect(NULL, TEXT("PK\3\4"), "other");
    expect(JSON, TEXT(""), "other");
}

static void a_batch_has_the_keys_of_its_members(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "[1,{\"a\":{}},\n{\"id\":1,\"\\u006dethod\":x}]", " M" },
        { "[{\"a\":[1,2],\"json\\u0072pc\":", " J" },
        { "[{\"a\":1],{\"Method\":1}]", " M" },
        { "[\"method\",\"{\",\"jsonrpc\"]", "" },
        { "[[1,\"method\"],[{\"method\":1}]]", "" },
        { "[{\"a\":{\"b\":1,\"method\":1},\"c\":\"method\"},\"method\"]", "" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buf_free) struct buf expected = { 0 };
        buf_printf(&expected, "closed %s%s", cases[i][0], cases[i][1]);
        expect(JSON, text_of(cases[i][0]), buf_string(&expected));
    }
}

static void what_trails_leaves_the_hints_alone(UNUSED void **state)
{
    expect(JSON, TEXT(CALL "\n{\"id\":8}"), "trailing " CALL " id=7 M");
    expect(JSON, TEXT(CALL "\0"), "trailing " CALL " id=7 M");
    expect(NULL, TEXT("[section]\nmethod=1"), "trailing [section]");
}

static void an_id_is_no_hint_until_it_is_whole(UNUSED void **state)
{
    AUTO(body_free) struct body body;

    body_begin(&body, head_with(JSON, NULL), LIMIT);
    body_feed(&body, TEXT("{\"id\":\"a"));
    assert_int_equal(body.state, BODY_OPEN);
    assert_int_equal(body.hints.id_len, 0);
    body_feed(&body, TEXT("\","));
    assert_int_equal(body.hints.id_len, 3);
}

static void wide_json_is_a_fault(UNUSED void **state)
{
    expect(NULL, TEXT("\xff\xfe{\0}\0"), "charset");
    expect(NULL, TEXT("\xfe\xff\0[\0]"), "charset");
    expect(NULL, TEXT("\0\0\0{\0\0\0}"), "charset");
    expect(NULL, TEXT(" \0\n\0{\0}\0"), "charset");
    expect(NULL, TEXT("{\0}\0"), "charset {");
    expect(NULL, TEXT("[\0\0\0]\0\0\0"), "charset [");
    expect(NULL, TEXT("\xff\xfeh\0i\0"), "other");
}

static void a_declared_charset_counts_in_any_spelling(UNUSED void **state)
{
    static const char *const utf8[] = { "a/b;charset=utf-8", "a/b; CHARSET = \"UTF8\" ; x=y",
                                        "a/b;charset=us-ascii, a/b", "a/charset" };
    static const char *const supersets[] = { "a/b;charset=ISO-8859-15", "a/b;charset='latin1'",
                                             "a/b;charset=windows-1252;charset=utf-8" };
    static const char *const foreign[] = { "a/b;charset=utf-7",
                                           "a/b;\tCharset\t=\t\"UTF-16\"",
                                           "a/b;charset=utf-8;charset=cp037",
                                           "a/b;charset=latin1\na/b;charset=utf-7",
                                           "a/b;charset*=utf-8''utf-7",
                                           "a/b;charset=\"utf-8;7\"",
                                           "a/b;charset=utf-8 7",
                                           "a/b;charset=",
                                           "a/b;charset=utf-8-and-a-long-tail" };

    for (size_t i = 0; i < ARRAY_SIZE(utf8); i++)
        expect(utf8[i], TEXT(CALL), CALL_READ);
    for (size_t i = 0; i < ARRAY_SIZE(supersets); i++) {
        expect(supersets[i], TEXT("\xa0{}"), "charset");
        expect(supersets[i], TEXT("text"), "other");
    }
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++) {
        expect(foreign[i], TEXT("+AHs-"), "charset");
        expect(foreign[i], TEXT(""), "other");
    }
}

static void a_request_line_is_smuggling(UNUSED void **state)
{
    expect("text/plain", TEXT("\r\nPOST /mcp HTTP/1.1\r\n"), "smuggling");
    expect(JSON, TEXT("PRI * HTTP/2.0\r\n"), "smuggling");
    expect(NULL, TEXT("UPDATEREDIRECTREF  http://a/ HTTP/"), "smuggling");
    expect(NULL, TEXT("GET\vx \tHTTP/1.1\r\n"), "smuggling");
    expect(NULL, TEXT("GET /index.html 200\n"), "other");
    expect(NULL, TEXT("UPDATEREDIRECTREFS /"), "other");
    expect(NULL, TEXT("GET well: soon"), "other");
    expect(NULL, TEXT("DELETE FROM t"), "other");
    expect(NULL, TEXT("post /mcp"), "other");
    expect(NULL, TEXT("POST"), "other");
}

static void a_comment_is_a_disguise_where_json_is_expected(UNUSED void **state)
{
    static const char *const bodies[] = { "/**/{}", " //\n{}", "#\n{}", ")]}'\n{}" };

    for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
        expect("text/plain\napplication/x+JSON", text_of(bodies[i]), "disguise");
        expect(NULL, text_of(bodies[i]), "disguise");
        expect("text/x-c", text_of(bodies[i]), "other");
    }
    expect(JSON, TEXT("/\0*\0"), "disguise");
    expect(JSON, TEXT("/srv"), "other");
    expect("application/x-www-form-urlencoded; a=" JSON, TEXT("method=m"), "disguise");
}

static void only_one_known_coding_is_read(UNUSED void **state)
{
    static const char *const unread[] = {
        "br", "zstd", "compress", "gzip, gzip", "gzip\ngzip", "identity\ngzip", "identity, gzip"
    };

    expect_raw(JSON, "Identity", TEXT(CALL), CALL_READ);
    expect_raw(JSON, "", TEXT(CALL), CALL_READ);
    for (size_t i = 0; i < ARRAY_SIZE(unread); i++) {
        AUTO(body_free) struct body body;
        body_begin(&body, head_with(JSON, unread[i]), LIMIT);
        body_feed(&body, TEXT("\x1f"));
        assert_int_equal(body.state, BODY_FAULTY);
        assert_int_equal(body.fault, BODY_FAULT_ENCODING);
        expect_raw(JSON, unread[i], TEXT(""), "other");
    }
}

static void a_compressed_stream_must_be_whole_and_alone(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(codings); i++) {
        AUTO(buf_free) struct buf packed = { 0 };
        const char *label = codings[i].label;
        add_compressed(&packed, codings[i].coding, TEXT(CALL));
        size_t len = packed.len;
        expect_raw(JSON, label, buf_text(&packed), CALL_READ);
        expect_raw(JSON, label, (struct text){ packed.ptr, len - 1 }, "encoding " CALL " id=7 M");
        add_compressed(&packed, codings[i].coding, TEXT(" "));
        expect_raw(JSON, label, buf_text(&packed), "trailing " CALL " id=7 M");
        packed.ptr[len - 1] ^= 1;
        expect_raw(JSON, label, buf_text(&packed), "encoding " CALL " id=7 M");
        expect_raw(JSON, label, TEXT(CALL), "encoding");
        expect_raw(JSON, label, TEXT("{"), "encoding");
        expect_raw(JSON, label, TEXT(""), "other");
    }
}

static void a_call_cannot_hide_in_a_second_member(UNUSED void **state)
{
    AUTO(buf_free) struct buf after_nothing = { 0 }, halved = { 0 };

    add_compressed(&after_nothing, CODING_GZIP, TEXT(""));
    add_compressed(&after_nothing, CODING_GZIP, TEXT(CALL));
    expect_raw(JSON, "gzip", buf_text(&after_nothing), "encoding");
    add_compressed(&halved, CODING_GZIP, TEXT("{"));
    add_compressed(&halved, CODING_GZIP, TEXT("\"method\":1}"));
    expect_raw(JSON, "gzip", buf_text(&halved), "encoding {");
}

static void deflate_that_also_reads_as_bare_blocks_is_a_fault(UNUSED void **state)
{
    expect_raw(JSON, "deflate", TEXT("\x78\x01\x00\xfe\xff\x01\x00text"), "encoding");
    expect_raw(JSON, "deflate", TEXT("\x78\x01\x00\xfd\xff\x02\x00text"), "other");
}

static void a_value_is_kept_up_to_the_limit_or_until_dropped(UNUSED void **state)
{
    AUTO(buf_free) struct buf input = { 0 }, expected = { 0 };
    AUTO(body_free) struct body body;

    buf_printf(&input, "[%*s]", LIMIT - 2, "");
    buf_printf(&expected, "closed %s", input.ptr);
    expect(JSON, buf_text(&input), expected.ptr);
    buf_clear(&input);
    buf_printf(&input, "[%*s]", LIMIT - 1, CALL);
    expect(JSON, buf_text(&input), "closed (101) M");

    body_begin(&body, head_with(JSON, NULL), SIZE_MAX);
    size_t idle = body_memory(&body);
    body_feed(&body, TEXT("{\"id\":7,"));
    assert_true(body_memory(&body) > idle);
    body_drop_value(&body);
    body_feed(&body, TEXT("\"method\":1}"));
    assert_int_equal(body_memory(&body), idle);
    buf_clear(&expected);
    describe_body(&expected, &body);
    assert_text(buf_text(&expected), "closed (19) id=7 M");
}

static void a_bomb_is_inflated_only_up_to_the_bound(UNUSED void **state)
{
    static const char *const cases[][2] = { { " ", "encoding" },
                                            { "[", "encoding (65636)" },
                                            { "a", "other" } };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buf_free) struct buf plain = { 0 }, packed = { 0 }, out = { 0 };
        AUTO(body_free) struct body body;
        add_repeated(&plain, cases[i][0][0], 4 * MIB);
        add_compressed(&packed, CODING_GZIP, buf_text(&plain));
        body_begin(&body, head_with(JSON, "gzip"), LIMIT);
        size_t idle = body_memory(&body);
        body_feed(&body, (struct text){ packed.ptr, 1 });
        assert_true(body_memory(&body) > idle + 4 * KIB);
        body_feed(&body, text_skip(buf_text(&packed), 1));
        assert_int_equal(body_memory(&body), idle);
        describe_body(&out, &body);
        assert_text(buf_text(&out), cases[i][1]);
    }
}

static void assert_inflates_to_call(struct text packed, int window_bits)
{
    char plain[2 * LIMIT];
    z_stream zlib = { .next_in = (const Bytef *)packed.ptr,
                      .avail_in = packed.len,
                      .next_out = (Bytef *)plain,
                      .avail_out = sizeof(plain) - 1 };
    size_t front_len = strlen(CALL) - 1;

    assert_int_equal(inflateInit2(&zlib, window_bits), Z_OK);
    assert_int_equal(inflate(&zlib, Z_FINISH), Z_STREAM_END);
    inflateEnd(&zlib);
    assert_int_equal(zlib.avail_in, 0);
    plain[zlib.total_out] = '\0';
    assert_memory_equal(plain, CALL, front_len);
    assert_string_equal(plain + front_len + strspn(plain + front_len, " "), "}");
}

static void a_replacement_fits_any_length_that_is_enough(UNUSED void **state)
{
    AUTO(buf_free) struct buf json = { 0 };

    buf_printf(&json, "%.*s%*s", (int)strlen(CALL) - 1, CALL, LIMIT, "}");
    for (size_t i = 0; i < ARRAY_SIZE(codings); i++) {
        AUTO(buf_free) struct buf shortest = { 0 };
        AUTO(body_free) struct body body;
        add_compressed(&shortest, codings[i].coding, TEXT(CALL));
        body_begin(&body, head_with(JSON, codings[i].label), LIMIT);
        body_feed(&body, buf_text(&shortest));
        for (size_t len = 1; len < MIB; len += len < LIMIT ? 1 : 7 * len + 1) {
            AUTO(freep) char *out = malloc(len);
            assert_int_equal(body_encode(&body, buf_text(&json), out, len), len >= shortest.len);
            if (len >= shortest.len)
                assert_inflates_to_call((struct text){ out, len }, codings[i].window_bits);
        }
    }
}

static void mutated_bodies_read_the_same_however_split(UNUSED void **state)
{
    static const char *const seeds[] = { UTF8_BOM CALL " ", "[" CALL ",\n" CALL "]",
                                         "POST http://a/", ")]}'" };
    uint32_t seed = 1;

    for (size_t round = 0; round < 4000; round++) {
        AUTO(buf_free) struct buf input = { 0 }, whole = { 0 }, pieces = { 0 };
        const char *plain = seeds[next_random(&seed) % ARRAY_SIZE(seeds)];
        size_t pick = next_random(&seed) % (4 * ARRAY_SIZE(codings));
        const char *label = pick < ARRAY_SIZE(codings) ? codings[pick].label : NULL;
        if (label)
            add_compressed(&input, codings[pick].coding, text_of(plain));
        else
            buf_add_string(&input, plain);
        mutate(&input, &seed);
        describe(&whole, head_with(JSON, label), buf_text(&input), 0);
        describe(&pieces, head_with(JSON, label), buf_text(&input), input.len + round);
        assert_true(text_equal(buf_text(&whole), buf_text(&pieces)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_is_found_whatever_its_label),
        cmocka_unit_test(what_a_server_may_trim_is_skipped),
        cmocka_unit_test(values_span_lines),
        cmocka_unit_test(ordinary_bodies_are_other_at_once),
        cmocka_unit_test(a_batch_has_the_keys_of_its_members),
        cmocka_unit_test(what_trails_leaves_the_hints_alone),
        cmocka_unit_test(an_id_is_no_hint_until_it_is_whole),
        cmocka_unit_test(wide_json_is_a_fault),
        cmocka_unit_test(a_declared_charset_counts_in_any_spelling),
        cmocka_unit_test(a_request_line_is_smuggling),
        cmocka_unit_test(a_comment_is_a_disguise_where_json_is_expected),
        cmocka_unit_test(only_one_known_coding_is_read),
        cmocka_unit_test(a_compressed_stream_must_be_whole_and_alone),
        cmocka_unit_test(a_call_cannot_hide_in_a_second_member),
        cmocka_unit_test(deflate_that_also_reads_as_bare_blocks_is_a_fault),
        cmocka_unit_test(a_value_is_kept_up_to_the_limit_or_until_dropped),
        cmocka_unit_test(a_bomb_is_inflated_only_up_to_the_bound),
        cmocka_unit_test(a_replacement_fits_any_length_that_is_enough),
        cmocka_unit_test(mutated_bodies_read_the_same_however_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
