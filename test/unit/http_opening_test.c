#include "http_recorder.h"

#define GET "GET / HTTP/1.1\r\n\r\n"
#define PROXY_1 "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"
#define PROXY_2 "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\14abcd\r\n\0\0\1\2\3\4"
#define BAD_LINE "broken@0: the first line is malformed"

static void proxy_headers_and_white_space_are_skipped(UNUSED void **state)
{
    EXPECT("1>GET /@6{} 1>. | 1!", READ("\r\n\r\n \t" GET));
    EXPECT("1>GET /@36{} 1>. | 1!", READ(PROXY_1 GET));
    EXPECT("1>GET /@30{} 1>. | 1!", READ(PROXY_2 "\r\n" GET));
    EXPECT("foreign", READ(PROXY_1 "\x16\x03"));
    EXPECT("broken@36: a second proxy header", READ(PROXY_1 PROXY_1 GET));
    EXPECT("1>PROXY /@0{} 1>. | 1!", READ("PROXY / HTTP/1.1\r\n\r\n"));
}

static void binary_is_foreign_at_its_first_byte(UNUSED void **state)
{
    EXPECT("foreign", READ("\x16"));
    EXPECT("foreign", READ("\0"));
    EXPECT("foreign", READ("Q\0"));
    EXPECT("foreign", READ("\r\n\r\n\0\1"));
    EXPECT("foreign", READ("\xfe" GET), WRITE("HTTP/1.1 200 OK\r\n\r\n"));
}

static void text_is_foreign_once_its_line_ends(UNUSED void **state)
{
    EXPECT("|", READ("SSH-2.0-x\r"));
    EXPECT("foreign", READ("SSH-2.0-x\r\n" GET));
    EXPECT("foreign", READ("SET key x://y\r\n"));
    EXPECT("foreign", READ("{\"jsonrpc\":\"2.0\"}\n"));
}

static void what_some_server_would_run_is_never_foreign(UNUSED void **state)
{
    EXPECT(BAD_LINE, READ("POST / http/1.1\n"));
    EXPECT(BAD_LINE, READ("POST /mcp\r\n"));
    EXPECT(BAD_LINE, READ("GET_PARAMETER * RTSP/1.0\r\n"));
    EXPECT(BAD_LINE, READ("POST  x://h/mcp RTSP/1.0\r\n"));
    EXPECT(BAD_LINE, READ("\x1cPOST / HTTP/1.1\r\n"));
    EXPECT(BAD_LINE, READ("POST\xa0/ HTTP/1.1\r\n"));
    EXPECT(BAD_LINE, READ("POST /\1 HTTP/1.1\r\n"));
    EXPECT(BAD_LINE, READ("\x85\r\n" GET));
    EXPECT("broken@0: a line has a bare carriage return or a nul", READ("POST\r/ HTTP/1.1\r\n"));
    EXPECT("broken@0: a line has a bare carriage return or a nul", READ("POST / HTTP/1.1\rx"));
    EXPECT("broken@0: the http/2 preface is wrong", READ("PRI * HTTP/2.0\r\n\r\nX"));
    EXPECT("1>GET /@0{} 1>. 1! broken@18: the first line is malformed", READ(GET "hello\r\n"));
}

static void an_endless_first_line_is_cut_off(UNUSED void **state)
{
    AUTO(buf_free) struct buf filler = { 0 };

    add_repeated(&filler, "a", HTTP_MAX_HEAD_BYTES);
    EXPECT("broken@0: the head is too large", READ("POST /"), read_of(&filler));
    EXPECT("foreign", READ("{\""), read_of(&filler));
}

static void only_a_whole_request_line_starts_a_request(UNUSED void **state)
{
    assert_true(http_starts_request(TEXT("POST /mcp?a HTTP/1.1\r\nHo")));
    assert_true(http_starts_request(TEXT("M-SEARCH * HTTP/1.0\n")));
    assert_false(http_starts_request(TEXT("POST /mcp HTTP/1.1\r")));
    assert_false(http_starts_request(TEXT("OST /mcp HTTP/1.1\r\n")));
    assert_false(http_starts_request(TEXT("PRI * HTTP/2.0\r\n")));
    assert_false(http_starts_request(TEXT("\n")));
    assert_false(http_starts_request((struct text){ 0 }));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(proxy_headers_and_white_space_are_skipped),
        cmocka_unit_test(binary_is_foreign_at_its_first_byte),
        cmocka_unit_test(text_is_foreign_once_its_line_ends),
        cmocka_unit_test(what_some_server_would_run_is_never_foreign),
        cmocka_unit_test(an_endless_first_line_is_cut_off),
        cmocka_unit_test(only_a_whole_request_line_starts_a_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
