#include <errno.h>
#include <openssl/hmac.h>

#include "test/unit/mask_fixture.h"

static struct mask_rules *everything;

/* Masks `pattern` as a result's text. Runs of the filler become one. */
static void mask_text(struct mask_rules *rules, const char *pattern, struct run *run,
                      struct buf *masked)
{
    AUTO(buf_free) struct buf plain = { 0 };

    expand(&plain, pattern);
    add_result(&run->stream, json_string(buf_string(&plain)), NULL, JSON_COMPACT);
    feed_stream(rules, run);
    AUTO(json_decrefp) json_t *message = parse(buf_text(&run->stream));
    for (const char *at = text_block(message).ptr; *at; at++)
        if (at[0] != '*' || at[1] != '*')
            buf_add_char(masked, *at);
}

static void assert_masked(struct mask_rules *rules, const char *pattern, const char *expected)
{
    AUTO(run_free) struct run run = { 0 };
    AUTO(buf_free) struct buf masked = { 0 };

    mask_text(rules, pattern, &run, &masked);
    assert_text(buf_text(&masked), expected);
}

/* The kind, a text, and what is left of it. */
static const char *const samples[][3] = {
    { "aws_access_key", "id AKIA%^16;.", "id *." },
    { "aws_secret_key", "aws_secret_access_key = %40;", "aws_secret_access_key = *" },
    { "aws_bedrock_key", "ABSK%120;", "*" },
    { "google_api_key", "?key=AIza%35;&a", "?key=*&a" },
    { "google_oauth_token", "ya29.%60;", "*" },
    { "google_oauth_secret", "GOCSPX-%28;", "*" },
    { "azure_key", "AccountKey=%86;==;a", "AccountKey=*;a" },
    { "azure_key", "a %52;JQQJ99%26; b", "a * b" },
    { "azure_signature", "?sv=1&sig=%43;&a", "?sv=1&sig=*&a" },
    { "azure_client_secret", "a abc8Q~%34; b", "a * b" },
    { "digitalocean_token", "dop_v1_%64;", "*" },
    { "vault_token", "hvs.%40;", "*" },
    { "github_token", "a\nghp_%36;\nb", "a\n*\nb" },
    { "gitlab_token", "glpat-%20;", "*" },
    { "atlassian_token", "ATATT3%120;", "*" },
    { "bitbucket_password", "ATBB%32;", "*" },
    { "npm_token", "npm_%36;", "*" },
    { "pypi_token", "pypi-AgE%60;", "*" },
    { "docker_token", "dckr_pat_%27;", "*" },
    { "anthropic_key", "sk-ant-api03-%95;", "*" },
    { "openai_key", "sk-proj-%40;_%60;", "*" },
    { "openrouter_key", "sk-or-v1-%64;", "*" },
    { "api_key", "sk-%48;", "*" },
    { "huggingface_token", "hf_%34;", "*" },
    { "groq_key", "gsk_%52;", "*" },
    { "xai_key", "xai-%80;", "*" },
    { "perplexity_key", "pplx-%48;", "*" },
    { "replicate_token", "r8_%37;", "*" },
    { "together_key", "tgp_v1_%43;", "*" },
    { "cerebras_key", "csk-%48;", "*" },
    { "nvidia_key", "nvapi-%64;", "*" },
    { "slack_token", "xoxb-%12;-%12;-%24;", "*" },
    { "slack_webhook", "hooks.slack.com/services/%9;/%11;/%24;", "hooks.slack.com/services/*" },
    { "stripe_key", "sk_live_%24;", "*" },
    { "stripe_webhook_secret", "whsec_%32;", "*" },
    { "notion_token", "ntn_%46;", "*" },
    { "jwt", "eyJ%20;.eyJ%30;.%43; a", "* a" },
    { "bearer_token", "a Bearer %32;", "a Bearer *" },
    { "basic_credentials", "Authorization: Basic %16;", "Authorization: Basic *" },
    { "authorization", "{\"Authorization\": \"token %12;\"}", "{\"Authorization\": \"token *\"}" },
    { "private_key",
      "a -----BEGIN%0; EC PRIVATE KEY-----\n%64;\n%8;\n-----END EC PRIVATE KEY----- b", "a * b" },
    { "private_key", "1: -----BEGIN%0; PRIVATE KEY-----\n2: %64;\n%9;\nand so on",
      "1: *\nand so on" },
    { "password", "postgres://app:%12;@db.example.com/a", "postgres://app:*@db.example.com/a" },
    { "password", "Server=db;Pwd=%9;;a", "Server=db;Pwd=*;a" },
    { "password", "DB_PASSWORD=letmein\nA=1", "DB_PASSWORD=*\nA=1" },
    { "password", "DB_PASS=letmein", "DB_PASS=*" },
    { "password", "db:\n  password: letmein\n", "db:\n  password: *\n" },
    { "password", "password = 'two wörds'", "password = '*'" },
    { "password", "{\"password\":\"x\",\"a\":1}", "{\"password\":\"*\",\"a\":1}" },
    { "password", "{\"password\":\"a\\\"b\\\\\"}", "{\"password\":\"*\"}" },
    { "password", "<password>letmein</password>", "<password>*</password>" },
    { "secret", "client_secret: %24;", "client_secret: *" },
    { "secret", "X-Api-Key: %24;", "X-Api-Key: *" },
    { "email", "<a.b+c@mail.example.org>.", "<*>." },
    { "phone", "call +44 20 7946 0958.", "call *." },
    { "phone", "call (202) 555-0143 or", "call * or" },
    { "phone", "mobile: 9876543210", "mobile: *" },
    { "ssn", "a 078-05-1120 b", "a * b" },
    { "ssn", "SSN: 078051120", "SSN: *" },
    { "card", "4111 1111 1111 1111 12/29", "* 12/29" },
    { "card", "1,3782-822463-10005,2", "1,*,2" },
    { "card", "{\"n\": [5555555555554444]}", "{\"n\": [1000000000000000]}" },
    { "iban", "to DE89 3704 0044 0532 0130 00.", "to *." },
    { "iban", "MT84MALT011000012345MTLCAST001S", "*" },
    { "ip", "from 203.0.113.9:80", "from *:80" },
    { "ip", "addr:2001:db8::7 up", "addr:* up" },
    { "aadhaar", "no. 2341 2341 2346", "no. *" },
    { "pan", "PAN ABCPE1234F.", "PAN *." },
    { "upi", "pay a.b@okaxis.", "pay *." },
};

static void test_each_kind_is_masked_and_counted(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
        AUTO(run_free) struct run run = { 0 };
        AUTO(buf_free) struct buf masked = { 0 }, count = { 0 };
        mask_text(everything, samples[i][1], &run, &masked);
        assert_text(buf_text(&masked), samples[i][2]);
        buf_printf(&count, " %s=1;", samples[i][0]);
        assert_text_contains(buf_text(&run.reports), count.ptr);
    }
}

static void test_each_kind_has_a_sample(UNUSED void **state)
{
    for (size_t index = 2; mask_detector_name(index); index++) {
        size_t i = 0;
        while (i < ARRAY_SIZE(samples) && strcmp(samples[i][0], mask_detector_name(index)) != 0)
            i++;
        if (i == ARRAY_SIZE(samples))
            fail_msg("no sample of %s", mask_detector_name(index));
    }
}

static void test_a_number_is_found_at_any_offset(UNUSED void **state)
{
    for (int offset = 0; offset < 130; offset++) {
        AUTO(buf_free) struct buf text = { 0 }, expected = { 0 };
        buf_printf(&text, "%*s+33 1 23 45 67 89", offset, "");
        buf_printf(&expected, "%*s*", offset, "");
        assert_masked(everything, text.ptr, expected.ptr);
    }
}

static void test_ordinary_text_is_left_alone(UNUSED void **state)
{
    static const char *const cases[] = {
        "2026-01-02T03:04:05.678901Z 1767323045678 1767323045678901 +2026-01-02 03:04",
        "41111111-1111-4111-8111-411111111111 da39a3ee5e6b4b0d3255bfef95601890afd80709",
        "v1.22.333 name@1.2.3 name@1.x icon@2x.png git@example.com:a/b @types/node 127.0.0.1",
        "0.4111111111111111 4111111111111112 -4799698790548231394 DE89370400440532013001",
        "000-12-3456 123-456-7890 078051120 2341 2341 2345 std::vector 12:30:45",
        "password: string;\npassword = input()\nf(password=password)\npassword: user.password",
        "if (password == other) log('password: ' + name); PWD=/srv password: \"${PASSWORD}\"",
        "\"hash-password\": \"^1.2.1\", password: 'Enter your password', \"password\": \"\"",
        "nextPageToken: %24; cache_key = %24; token = readNextToken2FromTheStream",
        "Authorization: Bearer YOUR_TOKEN",
        "if line == \"-----BEGIN%0; PRIVATE KEY-----\" or line == \"-----END PRIVATE KEY-----\"",
        "-----BEGIN CERTIFICATE-----\n%64;\n-----END CERTIFICATE-----",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buf_free) struct buf plain = { 0 };
        expand(&plain, cases[i]);
        assert_masked(everything, cases[i], plain.ptr);
    }
}

static void test_only_named_kinds_are_masked(UNUSED void **state)
{
    AUTO(mask_rules_freep) struct mask_rules *usual = compile((struct mask_config){ NAMES("pii") });
    AUTO(mask_rules_freep)
    struct mask_rules *two = compile((struct mask_config){ NAMES("ssn", "github_token") });
    AUTO(mask_rules_freep) struct mask_rules *none = compile((struct mask_config){ 0 });
    const char *rare = "203.0.113.9, 2341 2341 2346, ABCPE1234F, a@okaxis, password=abc123";

    assert_masked(usual, rare, rare);
    assert_masked(two, "078-05-1120 ghp_%36; a@b.org 202-555-0143", "* * a@b.org 202-555-0143");
    assert_masked(none, "a@b.org", "a@b.org");
}

static void test_styles(UNUSED void **state)
{
    const char *text =
        "4111-1111-1111-1111 alice@example.org a@b.cc password='long enough to show'";
    AUTO(mask_rules_freep)
    struct mask_rules *partial =
        compile((struct mask_config){ NAMES("pii", "password"), .style = MASK_STYLE_PARTIAL });
    AUTO(mask_rules_freep)
    struct mask_rules *label =
        compile((struct mask_config){ NAMES("pii", "password"), .style = MASK_STYLE_LABEL });
    AUTO(mask_rules_freep)
    struct mask_rules *hash =
        compile((struct mask_config){ NAMES("pii"), .style = MASK_STYLE_HASH });
    AUTO(buf_free) struct buf expected = { 0 };
    uint8_t digest[EVP_MAX_MD_SIZE];

    assert_masked(partial, text, "*1111 *@example.org *@b.cc password='*'");
    assert_masked(partial, "{\"a\":5555555555554444}", "{\"a\":1000000000004444}");
    assert_masked(label, text, "[card]* [email]* * password='[password]*'");
    HMAC(EVP_sha256(), HASH_KEY, strlen(HASH_KEY), (const uint8_t *)"4111-1111-1111-1111", 19,
         digest, NULL);
    buf_add_char(&expected, '#');
    for (size_t i = 0; i < 8; i++)
        buf_printf(&expected, "%02x", digest[i]);
    buf_add_char(&expected, '*');
    assert_masked(hash, "4111-1111-1111-1111", expected.ptr);
}

static void test_patterns_and_exceptions(UNUSED void **state)
{
    static const struct mask_pattern patterns[] = {
        { "staff", "EMP-\\d+" },
        { "line", "^ref \\w+$" },
        { "byte", "caf." },
        { "greedy", "t=\\S+" },
    };
    static const struct mask_exception exceptions[] = {
        { "EMP-0", false },
        { "a.b@c.org", false },
        { ".*@example\\.(com|org)", true },
    };
    AUTO(mask_rules_freep)
    struct mask_rules *rules = compile((struct mask_config){
        NAMES("email"),
        .patterns = patterns,
        .pattern_count = ARRAY_SIZE(patterns),
        .exceptions = exceptions,
        .exception_count = ARRAY_SIZE(exceptions),
        .style = MASK_STYLE_LABEL,
    });

    assert_masked(rules, "EMP-12345 EMP-0 EMP-0123", "[staff]* EMP-0 [staff]*");
    assert_masked(rules, "ref abcd\na ref b\ncafé!", "[line]*\na ref b\n*!");
    assert_masked(rules, "a.b@c.org axb@c.org a@example.org a@example.org.uk",
                  "a.b@c.org [email]* a@example.org [email]*");
    assert_masked(rules, "[\"t=1\",true,25,\"b\"]", "[\"*\",true,10,\"*\"]");
}

static void assert_refused(struct mask_config config, const char *expected)
{
    AUTO(buf_free) struct buf why = { 0 };
    struct mask_rules *rules = NULL;

    assert_int_equal(mask_rules_new(&config, &rules, &why), -EINVAL);
    assert_null(rules);
    assert_text_contains(buf_text(&why), expected);
}

static void test_bad_rules_are_explained(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { "a", "(b", "pattern \"a\": Missing close parenthesis" },
        { "a", "(b)\\1", "pattern \"a\": Back-references are unsupported" },
        { "a", "b(?=c)", "pattern \"a\": Zero-width assertions are not supported" },
        { "a", "b*", "pattern \"a\": matches empty text" },
        { "a\"", "b", "a name is 1 to 40 letters" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct mask_pattern pattern = { cases[i][0], cases[i][1] };
        assert_refused((struct mask_config){ .patterns = &pattern, .pattern_count = 1 },
                       cases[i][2]);
    }
    assert_refused((struct mask_config){ NAMES("secrest") }, "did you mean \"secrets\"?");
    assert_refused((struct mask_config){ .style = MASK_STYLE_HASH }, "needs a key");
    assert_refused((struct mask_config){ .exceptions = &(struct mask_exception){ "a)(b", true },
                                         .exception_count = 1 },
                   "exception 1: ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_kind_is_masked_and_counted),
        cmocka_unit_test(test_each_kind_has_a_sample),
        cmocka_unit_test(test_a_number_is_found_at_any_offset),
        cmocka_unit_test(test_ordinary_text_is_left_alone),
        cmocka_unit_test(test_only_named_kinds_are_masked),
        cmocka_unit_test(test_styles),
        cmocka_unit_test(test_patterns_and_exceptions),
        cmocka_unit_test(test_bad_rules_are_explained),
    };

    everything =
        compile((struct mask_config){ NAMES("secrets", "pii", "ip", "aadhaar", "pan", "upi") });
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    mask_rules_free(everything);
    return failed;
}
