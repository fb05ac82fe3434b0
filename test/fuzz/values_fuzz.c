/* What reads one string. Input: which of those below, then the string. */
#include <curl/curl.h>
#include <openssl/evp.h>

#include "base/glob.h"
#include "base/timespec.h"
#include "detect/poison.h"
#include "detect/secrets.h"
#include "detect/shell.h"
#include "detect/sql.h"
#include "detect/url.h"
#include "policy/base64.h"
#include "test/fuzz/fuzz.h"
#include "wire/http.h"

/* libcurl only parses here. */
static void check_host_against_curl(struct text text, const struct url *ours)
{
    AUTO(freep) char *string = strndup(text.ptr, text.len);
    CURLU *theirs = curl_url();
    struct url_host host;
    char *name = NULL;

    if (curl_url_set(theirs, CURLUPART_URL, string, 0) == CURLUE_OK &&
        curl_url_get(theirs, CURLUPART_HOST, &name, 0) == CURLUE_OK) {
        url_host_parse(text_of(name), &host);
        assert_string_equal(host.name, ours->host.name);
    }
    curl_free(name);
    curl_url_cleanup(theirs);
}

static void check_url(struct text text)
{
    AUTO(buf_free) struct buf respelt = { 0 };
    ISOLATED(decoded, text);
    struct url url, again;

    assert_true(url_percent_decode(text, decoded_bytes) <= decoded.len);
    bool may_name_metadata = url_may_name_metadata(text);
    if (url_parse(text, &url) || (strcmp(url.scheme, "http") && strcmp(url.scheme, "https")))
        return;
    assert_true(may_name_metadata || url.host.reach != URL_METADATA);
    check_host_against_curl(text, &url);
    buf_printf(&respelt, strchr(url.host.name, ':') ? "http://[%s]/" : "http://%s/", url.host.name);
    assert_null(url_parse(buf_text(&respelt), &again));
    assert_string_equal(again.host.name, url.host.name);
    assert_int_equal(again.host.reach, url.host.reach);
}

/* A statement that only reads must not hide one that is added to it. */
static void check_sql(struct text text)
{
    AUTO(buf_free) struct buf longer = { 0 };

    if (sql_why_not_read_only(text))
        return;
    buf_add_text(&longer, text);
    buf_add_string(&longer, "\n;DROP TABLE t");
    assert_non_null(sql_why_not_read_only(buf_text(&longer)));
}

static void check_shell(struct text text)
{
    struct text trimmed = shell_trim(text);
    bool has_option = shell_has_option(text);

    assert_true(trimmed.len <= text.len);
    assert_same_text(shell_trim(trimmed), trimmed);
    assert_true(has_option || !text_starts_with(text, TEXT("-")));
    if (!shell_has_metacharacter(text))
        for (const char *special = ";&|`$<>()\n"; *special; special++)
            assert_null(memchr(text.ptr, *special, text.len));
}

static void check_prose(struct text text)
{
    AUTO(buf_free) struct buf masked = { 0 }, printable = { 0 }, quoted = { 0 };

    assert_true(poison_find_hidden(text, false) || !poison_find_hidden(text, true));
    poison_find_instructions(text);
    secrets_add_masked(&masked, text);
    assert_int_equal(text_equal(buf_text(&masked), text), !secrets_find(text));
    buf_add_printable(&printable, text);
    assert_printable(buf_text(&printable));
    buf_add_json_string(&quoted, text);
    assert_json(buf_text(&quoted));
}

static void check_glob(struct text text)
{
    struct text part = take_part(&text);
    AUTO(freep) char *glob = strndup(part.ptr, part.len);
    bool matches = glob_matches(glob, text);

    assert_true(matches || !glob_matches_everything(glob));
    assert_true(!matches || (glob_is_well_formed(glob) && glob_literal_count(glob) <= text.len));
}

static void check_scalars(struct text text)
{
    AUTO(buf_free) struct buf bytes = { 0 }, spelt = { 0 };
    AUTO(freep) char *string = strndup(text.ptr, text.len);
    uint64_t ns;

    assert_true(!http_starts_request(text) || memmem(text.ptr, text.len, "HTTP/", 5));
    parse_time(string, &ns);
    parse_duration(string, &ns);
    base64_decode(text, BASE64_URL, &bytes);
    if (!base64_decode(text, BASE64_PADDED, &bytes))
        return;
    int len = EVP_EncodeBlock((uint8_t *)buf_extend(&spelt, text.len + 4),
                              (const uint8_t *)buf_string(&bytes), (int)bytes.len);
    assert_same_text((struct text){ spelt.ptr, len }, text);
}

void fuzz_values(struct text input)
{
    static void (*const checks[])(struct text) = { check_url,   check_sql,  check_shell,
                                                   check_prose, check_glob, check_scalars };
    unsigned check = take_choice(&input, ARRAY_SIZE(checks));

    checks[check](input);
}
