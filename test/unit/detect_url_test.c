#include "base/macro.h"
#include "detect/url.h"
#include "test/unit/unit.h"

static void assert_all(enum url_reach reach, bool ambiguous, const char *const *cases)
{
    struct url url;

    for (; *cases; cases++) {
        const char *fault = url_parse(text_of(*cases), &url);
        if (url.host.reach != reach || (fault != NULL) != ambiguous)
            fail_msg("%s: reach %d, fault %s", *cases, url.host.reach, fault ?: "none");
        if (reach == URL_METADATA && !url_may_name_metadata(text_of(*cases)))
            fail_msg("%s: not taken for metadata", *cases);
    }
}

// clang-format off
static void test_public(UNUSED void **state)
{
    assert_all(URL_PUBLIC, false, (const char *[]){
        "https://example.com", "HTTP://Example.COM.:8080/a b?c#d", "https://u:p@example.com/\\",
        "http://127.0.0.1@example.com", "https://example.com?@127.0.0.1", "http://172.32.0.1",
        "https://localhost.example.com", "https://xn--bcher-kva.de", "http://[2606:4700::1]:80",
        "http://[::ffff:8.8.8.8]", "http://[64:ff9b::808:808]", "http://1e100.net", NULL });
}

static void test_private(UNUSED void **state)
{
    assert_all(URL_PRIVATE, false, (const char *[]){
        "http://127.0.0.1", "http://127.1", "http://2130706433", "http://0x7F000001",
        "http://0x7f.0.1", "http://0", "http://0x", "http://127.0.0.1.", "http://10.0.0.1",
        "http://172.31.255.255", "http://192.168.1.1", "http://100.64.0.1", "http://224.0.0.1",
        "http://255.255.255.255", "http://example.com@127.0.0.1", "http://127.0.0.1#@example.com",
        "http://[::1]", "http://[::]", "http://[::ffff:127.0.0.1]", "http://[::ffff:7f00:1]",
        "http://[::127.0.0.1]", "http://[64:ff9b::7f00:1]", "http://[2002:a00:1::]",
        "http://[2001:0:1::]", "http://[fe80::1]", "http://[fd12::1]", "http://[ff02::1]",
        "http://localhost", "http://LOCALHOST.", "http://a.localhost", "http://intranet",
        "http://printer.local", "http://db.prod.svc", "http://10.0.0.1.nip.io", "file:///a",
        "mailto:a@example.com", NULL });
}

static void test_metadata(UNUSED void **state)
{
    assert_all(URL_METADATA, false, (const char *[]){
        "http://169.254.169.254", "http://2852039166", "http://0xa9fea9fe", "http://169.254.43518",
        "http://[::ffff:a9fe:a9fe]", "http://[64:ff9b::a9fe:a9fe]", "http://[2002:a9fe:a9fe::]",
        "http://[fd00:ec2::254]", "http://metadata.google.internal.", "http://metadata/",
        "http://100.100.100.200", NULL });
    assert_all(URL_METADATA, true, (const char *[]){
        "http://0251.0376.0251.0376", "http://169.254.169.%32%35%34", " http://169.254.169.254",
        "ht\ttp://169.254.\n169.254", "http://１６９。２５４．１６９｡２５４", "http:169.254.169.254",
        "http:\\\\169.254.169.254", "http://169.254.169.254\\@example.com", NULL });
}

static void test_ambiguous(UNUSED void **state)
{
    assert_all(URL_PUBLIC, true, (const char *[]){
        "http://example.com\\@127.0.0.1", "http://a@b@example.com", "http://a b@example.com",
        "http://010.0.0.1", "http://ex%61mple.com", "http://bücher.de", "http:///example.com",
        "http://example.com:80:81", "http://example.com:65536", "http://example..com",
        "http://example.com/a\tb", "http://example.com;.org", "http://[2606:4700::1]x", NULL });
    assert_all(URL_PRIVATE, true, (const char *[]){
        "", "example.com", "//example.com", "http://", "http://:80", "http://[", "http://[]",
        "http://[fe80::1%25eth0]", "http://1.2.3.4.5", "http://256.0.0.1", "http://4294967296",
        "http://1.2.3.08", "http://a.1", "http://ⓛocalhost", "http://①②⑦.0.0.1", NULL });
}
// clang-format on

static void test_hosts_have_one_spelling(UNUSED void **state)
{
    struct url url;

    url_parse(TEXT("HTTPS://Example.COM.:443"), &url);
    assert_string_equal(url.scheme, "https");
    assert_string_equal(url.host.name, "example.com");
    url_parse(TEXT("http://0xa.258"), &url);
    assert_string_equal(url.host.name, "10.0.1.2");
    url_parse(TEXT("http://[2002:0A00:0001:0::]"), &url);
    assert_string_equal(url.host.name, "2002:a00:1::");
    assert_string_equal(url.host.embedded, "10.0.0.1");
}

static void test_metadata_in_what_is_no_url(UNUSED void **state)
{
    assert_true(url_may_name_metadata(TEXT("169.254.169.254/latest")));
    assert_true(url_may_name_metadata(TEXT("metadata.google.internal:80")));
    assert_true(url_may_name_metadata(TEXT("http://example.com\\@169.254.169.254")));
    assert_true(url_may_name_metadata(TEXT("view-source:http://169.254.169.254")));
    assert_false(url_may_name_metadata(TEXT("")));
    assert_false(url_may_name_metadata(TEXT("/metadata")));
    assert_false(url_may_name_metadata(TEXT("file:///metadata")));
    assert_false(url_may_name_metadata(TEXT("db://metadata/tables")));
    assert_false(url_may_name_metadata(TEXT("metadata/index.html")));
    assert_false(url_may_name_metadata(TEXT("localhost:3000")));
    assert_false(url_may_name_metadata(TEXT("https://example.com/169.254.169.254")));
}

/* Each prefix sits at the end of its own allocation, where the sanitizer sees a read beyond it. */
static void test_cut_urls_are_read_within_bounds(UNUSED void **state)
{
    const struct text whole = TEXT("http://u%41:p@[::ffff:10.0.0.1%25a]:80/");
    struct url url;

    for (size_t len = 1; len <= whole.len; len++) {
        AUTO(freep) char *copy = malloc(len);
        memcpy(copy, whole.ptr, len);
        url_parse((struct text){ copy, len }, &url);
        assert_int_equal(url.host.reach, URL_PRIVATE);
        assert_false(url_may_name_metadata((struct text){ copy, len }));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_public),
        cmocka_unit_test(test_private),
        cmocka_unit_test(test_metadata),
        cmocka_unit_test(test_ambiguous),
        cmocka_unit_test(test_hosts_have_one_spelling),
        cmocka_unit_test(test_metadata_in_what_is_no_url),
        cmocka_unit_test(test_cut_urls_are_read_within_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
