/* The credentials are made up as the test runs, so that no scanner finds one in this file. */
#include "detect/secrets.h"
#include "detect/secrets_formats.h"
#include "test/unit/unit.h"

/* In `pattern`, {N} is N characters that look random, and {^N} the same in capitals. */
static struct text expand(struct buf *out, const char *pattern)
{
    buf_clear(out);
    for (char *end; *pattern; pattern++) {
        const char *alphabet = pattern[0] == '{' && pattern[1] == '^' ? "7QZ2" : "7qZ2k";
        if (*pattern != '{') {
            buf_add_char(out, *pattern);
            continue;
        }
        size_t count = strtoul(pattern + 1 + (pattern[1] == '^'), &end, 10);
        for (size_t i = 0; i < count; i++)
            buf_add_char(out, alphabet[i % strlen(alphabet)]);
        pattern = end;
    }
    return buf_text(out);
}

static void test_secrets_are_masked(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "id AKIA{^16}.", "id [aws_access_key]." },
        { "AWS_SECRET_ACCESS_KEY = \"{40}\"", "AWS_SECRET_ACCESS_KEY = \"[aws_secret_key]\"" },
        { "?key=AIza{35}&a", "?key=[google_api_key]&a" },
        { "AccountKey={86}==;a", "AccountKey=[azure_key];a" },
        { "ghp_{36} github_pat_{22}_{59}", "[github_token] [github_token]" },
        { "a\\nglpat-{20}", "a\\n[gitlab_token]" },
        { "key%3Dsk-ant-api03-{95}", "key%3D[anthropic_key]" },
        { "sk-proj-{40}_{60},sk-{48}", "[openai_key],[api_key]" },
        { "xoxb-{12}-{12}-{24}", "[slack_token]" },
        { "sk_live_{24}", "[stripe_key]" },
        { "eyJ{20}eyJ{8}.eyJ{30}.{43} a", "[jwt] a" },
        { "authorization: bearer {32}", "authorization: bearer [bearer_token]" },
        { "Bearer eyJ{20}.eyJ{30}.{43}", "Bearer [bearer_token]" },
        { "postgres://app:{12}@db/a", "postgres://app:[password]@db/a" },
        { "redis://:{12}@db", "redis://:[password]@db" },
        { "Server=db;Password={12};a", "Server=db;Password=[password];a" },
        { "a -----BEGIN{0} RSA PRIVATE KEY-----\n{64}\n-----END RSA PRIVATE KEY----- b",
          "a [private_key] b" },
        { "-----BEGIN{0} PRIVATE KEY-----\\n{64}", "[private_key]" },
    };
    AUTO(buf_free) struct buf text = { 0 }, masked = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        buf_clear(&masked);
        secrets_add_masked(&masked, expand(&text, cases[i][0]));
        assert_text(buf_text(&masked), cases[i][1]);
        assert_non_null(secrets_find(buf_text(&text)));
        assert_text_contains(buf_text(&masked), secrets_find(buf_text(&text)));
    }
}

static void test_code_and_prose_pass(UNUSED void **state)
{
    static const char *const cases[] = {
        "",
        "Tokens start with ghp_ or sk-ant-; AKIA marks a key. The bearer of bad news.",
        "a risk-{40} disk-based task-management-system-for-very-large-teams",
        "ASIAPACIFICREGIONALOFFICES npm_config_registry hf_hub_download_with_retries_enabled",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE, Bearer authentication/authorization",
        "postgres://user:password@localhost mysql://root:$PASSWORD@db amqp://a:****@b",
        "https://example.com:8080/@me ssh://git@example.com:22/a ?password=%s",
        "secret_access_key = os.environ.get(name) secretAccessKey: config.secretAccessKey",
        "if line == \"-----BEGIN{0} PRIVATE KEY-----\": start()",
        "-----BEGIN CERTIFICATE-----\n{64}",
        "xoxb-your-bot-token-goes-here-please eyJ{40} sha256:{64} {^16}AKIA{^16}",
    };
    AUTO(buf_free) struct buf text = { 0 }, masked = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *kind = secrets_find(expand(&text, cases[i]));
        if (kind)
            fail_msg("%s: %s", cases[i], kind);
        buf_clear(&masked);
        secrets_add_masked(&masked, buf_text(&text));
        assert_text(buf_text(&masked), buf_string(&text));
    }
}

static void test_a_mark_alone_is_no_secret(UNUSED void **state)
{
    for (size_t i = 0; i < secret_format_count; i++) {
        struct text mark = text_of(secret_formats[i].mark);
        AUTO(freep) char *exact = malloc(MAX(mark.len, 1));
        memcpy(exact, mark.ptr, mark.len);
        assert_null(secrets_find((struct text){ exact, mark.len }));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_secrets_are_masked),
        cmocka_unit_test(test_code_and_prose_pass),
        cmocka_unit_test(test_a_mark_alone_is_no_secret),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
