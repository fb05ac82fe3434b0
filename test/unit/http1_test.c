#include "http_recorder.h"

#define GET "GET / HTTP/1.1\r\n\r\n"
#define POST "POST / HTTP/1.1\r\n"
#define SIZED POST "Content-Length: 4\r\n\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"
#define CONNECT "CONNECT a:1 HTTP/1.1\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define SIZED_OK OK "Content-Length: 4\r\n\r\n"
#define CHUNKED_OK OK "Transfer-Encoding: chunked\r\n\r\n"
#define NO_CONTENT "HTTP/1.1 204\r\n\r\n"
#define SWITCHING "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n"

#define SAW_GET "1>GET /@0{} 1>. "
#define SAW_SIZED "1>POST /@0{content-length=4} "
#define SAW_CHUNKED "1>POST /@0{transfer-encoding=chunked} "
#define SAW_UPGRADE "1>GET /@0{upgrade=websocket} 1>. "
#define SAW_CONNECT "1>CONNECT a:1@0{} 1>. "

#define EXPECT_BROKEN(reason, request) EXPECT("broken@0: " reason, READ(request))
#define EXPECT_BAD_CHUNK(reason, body)                                                             \
    EXPECT(SAW_CHUNKED "1>\"a\" 1! broken@0: " reason, READ(CHUNKED "1\r\na" body))

static void heads_are_normalised(UNUSED void **state)
{
    EXPECT("1>GET /a?b=%20@0{host=x,a=1  2,a=} 1>. | 1!",
           READ("GET /a?b=%20 HTTP/1.1\r\nHOST:x\r\nA: \t1  2 \r\na:\r\n\r\n"));
    EXPECT("1>post http://h/p@0(1.0){a=b} 1>. | 1!", READ("post http://h/p HTTP/1.0\na: b\n\n"));
    EXPECT("1>QUERY /@0{} 1>. | 1!", READ("QUERY / HTTP/1.1\r\n\r\n"));
}

static void pipelined_requests_are_answered_in_order(UNUSED void **state)
{
    EXPECT(SAW_SIZED "1>\"abcd\" 1>. 2>GET /@44{} 2>. 1<200{content-length=4} 1<\"wxyz\" 1<. 1! "
                     "2<204{} 2<. 2! 3>GET /@62{} 3>. | 3!",
           READ(SIZED "abcd\r\n" GET), WRITE(SIZED_OK "wxyz" NO_CONTENT), READ(GET));
}

static void a_request_after_close_is_followed(UNUSED void **state)
{
    EXPECT("1>GET /@0{connection=close} 1>. 2>GET /@37{} 2>. | 1! 2!",
           READ("GET / HTTP/1.1\r\nConnection: close\r\n\r\n" GET));
}

static void names_that_resemble_framing_are_ordinary(UNUSED void **state)
{
    EXPECT("1>POST /@0{transfer-encoding-x=chunked,content-lengths=9,content-length=1} 1>\"a\" 1>. "
           "| 1!",
           READ(POST "Transfer-Encoding-X: chunked\r\nContent-Lengths: 9\r\n"
                     "Content-Length: 1\r\n\r\na"));
}

static void chunks_lose_their_framing(UNUSED void **state)
{
    EXPECT(SAW_CHUNKED "1>\"ab\r\n0123456789\" 1>. 2>GET /@100{} 2>. | 1! 2!",
           READ(CHUNKED
                "4;a=\"\\\";\"\r\nab\r\n\r\n00A\r\n0123456789\r\n0;b\r\nHost: evil\r\n\r\n" GET));
    EXPECT(
        SAW_GET "1<200{transfer-encoding=gzip, Chunked} 1<\"abc\" 1<. 1! |", READ(GET),
        WRITE(OK "Transfer-Encoding: gzip, Chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\nA: b\r\n\r\n"));
}

static void an_exchange_can_go_unheard(UNUSED void **state)
{
    EXPECT("1>GET /@46{} 1>. 1<204{} 1<. 1! |",
           READ("POST /unheard HTTP/1.1\r\nContent-Length: 1\r\n\r\na" GET),
           WRITE(SIZED_OK "wxyz" NO_CONTENT));
}

static void interim_responses_are_passed_over(UNUSED void **state)
{
    EXPECT("1>POST /@0{expect=100-continue,content-length=1} 1>\"a\" 1>. 1<204{} 1<. 1! |",
           READ(POST "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n"),
           WRITE("HTTP/1.1 100 Continue\r\n\r\n"), READ("a"),
           WRITE("HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" NO_CONTENT));
}

static void some_responses_have_no_body(UNUSED void **state)
{
    EXPECT("1>HEAD /@0{} 1>. 2>GET /@19{} 2>. 1<200{content-length=4} 1<. 1! "
           "2<304{content-length=4} 2<. 2! |",
           READ("HEAD / HTTP/1.1\r\n\r\n" GET),
           WRITE(SIZED_OK "HTTP/1.1 304 Same\r\nContent-Length: 4\r\n\r\n"));
}

static void a_response_may_end_with_the_connection(UNUSED void **state)
{
    EXPECT(SAW_GET "1<200(1.0){a=\1} 1<\"" OK "\" | 1<. 1!", READ(GET),
           WRITE("HTTP/1.0 200 OK\r\nA: \1\r\n\r\n" OK));
}

static void a_response_may_come_early(UNUSED void **state)
{
    EXPECT(SAW_SIZED "1>\"ab\" 1<204{} 1<. 1>\"cd\" 1>. 1! |", READ(SIZED "ab"), WRITE(NO_CONTENT),
           READ("cd"));
    EXPECT("1>POST /@0{} 1>. 1<204{} 1<. 1! |", READ(POST), WRITE(SIZED_OK "wxyz"), READ("\r\n"),
           WRITE(NO_CONTENT));
}

static void ambiguous_lengths_are_broken(UNUSED void **state)
{
    static const char *const lengths[] = {
        "",
        "+1",
        "-1",
        "0x1",
        "1 1",
        "1,1",
        "1_0",
        "18446744073709551617",
        "1\r\nContent-Length: 1",
    };
    static const char *const codings[] = {
        "",         "identity", "gzip, chunked",
        "chunked,", "xchunked", "chunked\r\nTransfer-Encoding: chunked",
    };

    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
        EXPECT("broken@0: content-length is repeated or malformed", READ(POST "Content-Length: "),
               { STEP_READ, text_of(lengths[i]) }, READ("\r\n\r\n"));
    for (size_t i = 0; i < ARRAY_SIZE(codings); i++)
        EXPECT("broken@0: transfer-encoding is not just chunked", READ(POST "Transfer-Encoding: "),
               { STEP_READ, text_of(codings[i]) }, READ("\r\n\r\n"));
    EXPECT_BROKEN("both content-length and transfer-encoding",
                  POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n");
    EXPECT_BROKEN("transfer-encoding in http/1.0",
                  "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n");
}

static void ambiguous_lines_are_broken(UNUSED void **state)
{
    EXPECT_BROKEN("a field is folded", POST "A: b\r\n c\r\n");
    EXPECT_BROKEN("a field is folded", POST "\t\r\n");
    EXPECT_BROKEN("a field name is malformed", POST "Content-Length : 1\r\n");
    EXPECT_BROKEN("a field name is malformed", POST ":path: /\r\n");
    EXPECT_BROKEN("a field name is malformed", POST "A\r\n");
    EXPECT_BROKEN("a field value has a control character", POST "A: \vb\r\n\r\n");
    EXPECT_BROKEN("a line has a bare carriage return or a nul", POST "A: b\r\n\r{");
    EXPECT_BROKEN("a line has a bare carriage return or a nul", POST "A: \0");
    EXPECT_BROKEN("the first line is malformed", "POST  / HTTP/1.1\r\n");
    EXPECT_BROKEN("the first line is malformed", "POST / HTTP/1.1 \r\n");
    EXPECT_BROKEN("the first line is malformed", "POST /\xa0 HTTP/1.1\r\n");
    EXPECT_BROKEN("the first line is malformed", "POST mcp HTTP/1.1\r\n");
    EXPECT_BROKEN("the first line is malformed", "POST / HTTP/2.0\r\n");
}

static void ambiguous_chunks_are_broken(UNUSED void **state)
{
    EXPECT_BAD_CHUNK("a chunk does not end with crlf", "\n");
    EXPECT_BAD_CHUNK("a chunk does not end with crlf", "x");
    EXPECT_BAD_CHUNK("a chunk does not end with crlf", "\rx");
    EXPECT_BAD_CHUNK("chunk framing has a bare line feed", "\r\n1;a\n");
    EXPECT_BAD_CHUNK("chunk framing has a bare line feed", "\r\n0\r\n\n");
    EXPECT_BAD_CHUNK("a line has a bare carriage return or a nul", "\r\n1;\ra");
    EXPECT_BAD_CHUNK("a chunk size is malformed", "\r\n\r\n");
    EXPECT_BAD_CHUNK("a chunk size is malformed", "\r\n0x1\r\n");
    EXPECT_BAD_CHUNK("a chunk size is malformed", "\r\n1 \r\n");
    EXPECT_BAD_CHUNK("a chunk size is malformed", "\r\n1;a=\"b\\\"\r\n");
    EXPECT_BAD_CHUNK("a chunk is too large", "\r\n10000000000000001\r\n");
    EXPECT_BAD_CHUNK("a trailer is about framing", "\r\n0\r\nContent-Length: 1\r\n");
    EXPECT_BAD_CHUNK("a field name is malformed", "\r\n0\r\n" GET);
}

static void a_body_that_may_be_skipped_cannot_hold_a_request(UNUSED void **state)
{
    EXPECT("1>POST /@0{upgrade=h2c,content-length=99} 1>\"" POST "content-LENGTH\" 1! "
           "broken@0: a body that the server may skip holds a request",
           READ(POST "Upgrade: h2c\r\nContent-Length: 99\r\n\r\n" POST "content-LENGTH: 1"));
    EXPECT("1>GET /@0{transfer-encoding=chunked} 1>\"aTransfer-Encoding\" 1! "
           "broken@0: a body that the server may skip holds a request",
           READ("GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
                "ff\r\nTransfer-Encoding:"));
    EXPECT("1>POST /@0{upgrade=h2c,content-length=99} 1>\"[\n'Content-Length:\" | 1!",
           READ(POST "Upgrade: h2c\r\nContent-Length: 99\r\n\r\n[\n'Content-Length:"));
    EXPECT("1>POST /@0{content-length=99} 1>\"" SIZED "\" | 1!",
           READ(POST "Content-Length: 99\r\n\r\n" SIZED));
}

static void only_the_server_makes_a_tunnel(UNUSED void **state)
{
    EXPECT(SAW_UPGRADE "1! tunnel", READ(UPGRADE), WRITE(SWITCHING "\x81"), READ("\x81\n"));
    EXPECT(SAW_UPGRADE "2>GET /@38{} 2>. 1<204{} 1<. 1! | 2!", READ(UPGRADE GET),
           WRITE(NO_CONTENT));
    EXPECT(SAW_CONNECT "1<200{} 1<. 1! tunnel", READ(CONNECT), WRITE(OK "\r\nxx"), READ(GET));
    EXPECT(SAW_CONNECT "1<200{content-length=4} 1<\"wxyz\" 1<. 1! 2>GET /@24{} 2>. | 2!",
           READ(CONNECT), WRITE(SIZED_OK "wxyz"), READ(GET));
    EXPECT(SAW_CONNECT "1<204{} 1<. 1! |", READ(CONNECT), WRITE(NO_CONTENT));
    EXPECT(SAW_GET "1! broken@0: a change of protocol matches no request", READ(GET),
           WRITE(SWITCHING));
    EXPECT_WHOLE(SAW_GET "1! lost 2>CONNECT a:1@18{} 2>. 2! "
                         "broken@18: a change of protocol matches no request",
                 READ(GET), WRITE("junk\n"), READ(CONNECT), WRITE(OK "\r\n"));
}

static void bodies_can_pass_unseen(UNUSED void **state)
{
    EXPECT(SAW_SIZED "1>\"a\" 1>. 1<200{content-length=4} 1<\"wz\" 1<. 1! |", READ(SIZED "a"),
           UNSEEN_READ("bcd"), WRITE(SIZED_OK "w"), UNSEEN_WRITE("xy"), WRITE("z"));
    EXPECT(SAW_CHUNKED "1>\"c\" 1>. 1<200{content-length=4} 1<. 1! |", READ(CHUNKED "2\r\n"),
           UNSEEN_READ("ab"), READ("\r\n1\r\nc\r\n0\r\n\r\n"), WRITE(SIZED_OK),
           UNSEEN_WRITE("wxyz"), WRITE(""));
    EXPECT_WHOLE(SAW_SIZED "1! broken@38: bytes outside a body were not seen", READ(SIZED),
                 UNSEEN_READ("abcde"));
}

static void lost_responses_are_found_again(UNUSED void **state)
{
    EXPECT_WHOLE(SAW_GET
                 "1<200{transfer-encoding=chunked} 1! lost 2>GET /@18{} 2>. 2<204{} 2<. 2! |",
                 READ(GET), WRITE(CHUNKED_OK), UNSEEN_WRITE("1\r\n"), WRITE("a\r\n"), READ(GET),
                 WRITE("0\r\n\r\n"), WRITE(NO_CONTENT));
    EXPECT_WHOLE(
        SAW_GET "1<200{transfer-encoding=chunked} 2>GET /@18{} 2>. 1! 2<204{} 2<. 2! lost |",
        READ(GET), WRITE(CHUNKED_OK), UNSEEN_WRITE("0\r\n\r\n"), READ(GET), WRITE(NO_CONTENT));
    EXPECT_WHOLE(SAW_GET "1! lost 2>GET /@18{} 2>. 3>GET /@36{} 3>. 2! 3! lost |", READ(GET),
                 WRITE(OK "Content-Length: x\r\n\r\n"), READ(GET GET), WRITE(NO_CONTENT));
    EXPECT(SAW_SIZED "lost 1>\"abcd\" 1>. 1! |", READ(SIZED), WRITE("junk\n"), READ("abcd"));
}

static void it_tells_what_lies_ahead(UNUSED void **state)
{
    RECORDER(recorder);
    void *exchange;

    assert_true(http_is_between_requests(recorder.http));
    feed(&recorder, READ("P"));
    assert_false(http_is_between_requests(recorder.http));
    feed(&recorder, READ("UT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3"));
    assert_int_equal(http_body_ahead(recorder.http, &exchange), 0);
    feed(&recorder, READ("\r\na"));
    assert_int_equal(http_body_ahead(recorder.http, &exchange), 2);
    assert_int_equal(number_of(&recorder, exchange), 1);
    feed(&recorder, READ("bc\r\n0\r\n\r\n"));
    assert_true(http_is_between_requests(recorder.http));
    feed(&recorder, READ(POST "Upgrade: h2c\r\nContent-Length: 4\r\n\r\n"));
    assert_int_equal(http_body_ahead(recorder.http, &exchange), 0);

    feed(&recorder, WRITE(SIZED_OK "w"));
    assert_int_equal(http_response_ahead(recorder.http, &exchange), 3);
    assert_int_equal(number_of(&recorder, exchange), 1);
    feed(&recorder, WRITE("xyz" OK "\r\nabc"));
    assert_int_equal(http_response_ahead(recorder.http, &exchange), UINT64_MAX);
    assert_int_equal(number_of(&recorder, exchange), 2);
}

static void everything_has_a_limit(UNUSED void **state)
{
    AUTO(buf_free) struct buf filler = { 0 };
    AUTO(buf_free) struct buf fields = { 0 };
    RECORDER(recorder);

    add_repeated(&filler, "0", HTTP_MAX_HEAD_BYTES);
    add_repeated(&fields, "a:\r\n", HTTP_MAX_FIELDS + 1);
    EXPECT("broken@0: the head is too large", READ(POST "A: "), read_of(&filler));
    EXPECT("broken@0: the head has too many fields", READ(POST), read_of(&fields));
    EXPECT(SAW_CHUNKED "1! broken@0: a chunk's line is too long", READ(CHUNKED), read_of(&filler));
    EXPECT(SAW_CHUNKED "1! broken@0: the head has too many fields", READ(CHUNKED "0\r\n"),
           read_of(&fields));

    for (int i = 0; i < HTTP_MAX_EXCHANGES; i++)
        feed(&recorder, READ(GET));
    assert_int_equal(http_state(recorder.http), HTTP_FOLLOWING);
    feed(&recorder, READ(GET));
    assert_text(text_of(http_breakage(recorder.http).reason), "too many requests are open");
}

static void memory_is_held_only_for_an_unfinished_head(UNUSED void **state)
{
    RECORDER(recorder);

    feed(&recorder, READ(POST));
    size_t idle_bytes = allocated_bytes();
    feed(&recorder, READ("Content-Length: 1\r\n\r\n"));
    feed(&recorder, READ("aPOST /unheard HTTP/1.1\r\nTransfer-Encoding: chunked\r\nA: "));
    for (int i = 0; i < 7000; i++)
        feed(&recorder, READ("0123456789"));
    assert_in_range(http_memory(recorder.http), 70000, 2 * HTTP_MAX_HEAD_BYTES);
    feed(&recorder, READ("\r\n\r\n"));
    for (int i = 0; i < 10000; i++)
        feed(&recorder, READ("1;abcdefghijklmnop\r\na\r\n"));
    assert_int_equal(http_state(recorder.http), HTTP_FOLLOWING);
    assert_int_equal(http_memory(recorder.http), 0);
    assert_true(allocated_bytes() < idle_bytes + KIB);
}

static void mutations_change_nothing_that_is_promised(UNUSED void **state)
{
    expect_mutations_to_hold(
        SCRIPT(READ(SIZED "abcd" CHUNKED "2;a=\"b\"\r\nab\r\n"), WRITE(SIZED_OK "wxyz"),
               WRITE("HTTP/1.1 100\r\n\r\n" CHUNKED_OK "1\r\na\r\n0\r\n\r\n"),
               READ("0\r\nA: b\r\n\r\n" GET UPGRADE), WRITE(NO_CONTENT SWITCHING)),
        4000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heads_are_normalised),
        cmocka_unit_test(pipelined_requests_are_answered_in_order),
        cmocka_unit_test(a_request_after_close_is_followed),
        cmocka_unit_test(names_that_resemble_framing_are_ordinary),
        cmocka_unit_test(chunks_lose_their_framing),
        cmocka_unit_test(an_exchange_can_go_unheard),
        cmocka_unit_test(interim_responses_are_passed_over),
        cmocka_unit_test(some_responses_have_no_body),
        cmocka_unit_test(a_response_may_end_with_the_connection),
        cmocka_unit_test(a_response_may_come_early),
        cmocka_unit_test(ambiguous_lengths_are_broken),
        cmocka_unit_test(ambiguous_lines_are_broken),
        cmocka_unit_test(ambiguous_chunks_are_broken),
        cmocka_unit_test(a_body_that_may_be_skipped_cannot_hold_a_request),
        cmocka_unit_test(only_the_server_makes_a_tunnel),
        cmocka_unit_test(bodies_can_pass_unseen),
        cmocka_unit_test(lost_responses_are_found_again),
        cmocka_unit_test(it_tells_what_lies_ahead),
        cmocka_unit_test(everything_has_a_limit),
        cmocka_unit_test(memory_is_held_only_for_an_unfinished_head),
        cmocka_unit_test(mutations_change_nothing_that_is_promised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
