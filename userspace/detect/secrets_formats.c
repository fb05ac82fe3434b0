#include "detect/secrets_formats.h"

#include <ctype.h>
#include <strings.h>

#include "base/macro.h"

#define NOTHING ((struct text){ 0 })
#define MAX_FIELD 256        /* a user name or a password */
#define MAX_JWT_HEADER 8192  /* it may hold a certificate */
#define MAX_KEY_PREAMBLE 160 /* the headers of an encrypted key */
#define KEY_LINE 32

/* The end of an escape such as \n or %3D is a boundary too. */
bool secret_starts_word(struct text text, size_t at)
{
    return at == 0 || !isalnum((uint8_t)text.ptr[at]) || !isalnum((uint8_t)text.ptr[at - 1]) ||
           (at >= 2 && text.ptr[at - 2] == '\\') || (at >= 3 && text.ptr[at - 3] == '%');
}

static bool is_in(uint8_t byte, const char *punctuation)
{
    return isalnum(byte) || (byte && strchr(punctuation, byte));
}

static size_t run_len(struct text text, const char *punctuation, size_t limit)
{
    size_t len = 0;

    while (len < MIN(text.len, limit) && is_in(text.ptr[len], punctuation))
        len++;
    return len;
}

static struct text head(struct text text, size_t len)
{
    return (struct text){ text.ptr, MIN(len, text.len) };
}

static struct text token(const struct secret_format *format, struct text rest)
{
    if (run_len(rest, format->punctuation, format->least) < format->least)
        return NOTHING;
    return head(rest, run_len(rest, format->punctuation, SIZE_MAX));
}

/* For marks that names in code start with too: those seldom mix digits and letters throughout. */
static struct text random_token(const struct secret_format *format, struct text rest)
{
    size_t changes = 0, len = run_len(rest, format->punctuation, 2 * format->least);

    for (size_t i = 1; i < len; i++) {
        uint8_t before = rest.ptr[i - 1], byte = rest.ptr[i];
        changes += isalnum(before) && isalnum(byte) &&
                   (!isdigit(before) != !isdigit(byte) || (islower(before) && isupper(byte)));
    }
    return changes > len / 8 ? token(format, rest) : NOTHING;
}

static struct text numbered_token(const struct secret_format *format, struct text rest)
{
    return rest.len && isdigit((uint8_t)rest.ptr[0]) ? token(format, rest) : NOTHING;
}

static struct text capital_token(const struct secret_format *format, struct text rest)
{
    if (run_len(rest, "", format->least + 1) != format->least)
        return NOTHING;
    for (size_t i = 0; i < format->least; i++)
        if (islower((uint8_t)rest.ptr[i]))
            return NOTHING;
    return head(rest, format->least);
}

/* What follows a name in a configuration file or a header. */
static struct text assigned_token(const struct secret_format *format, struct text rest)
{
    for (size_t skipped = 0; skipped < 8 && rest.len && strchr("\"' \t:=\\", rest.ptr[0]);
         skipped++)
        rest = text_skip(rest, 1);
    return random_token(format, rest);
}

static struct text jwt(const struct secret_format *format, struct text rest)
{
    size_t len = 0;

    /* Stopping where another could start keeps a run of marks from being read once for each. */
    while (len < MIN(rest.len, MAX_JWT_HEADER) && is_in(rest.ptr[len], "-_") &&
           (isalnum((uint8_t)rest.ptr[len]) ||
            !text_starts_with(text_skip(rest, len + 1), TEXT("eyJ"))))
        len++;
    if (len < format->least || !text_starts_with(text_skip(rest, len), TEXT(".ey")))
        return NOTHING;
    return head(rest, run_len(rest, "-_.", SIZE_MAX));
}

/* Code that only names the first line of a key has no line of base64 after it. */
static struct text private_key(UNUSED const struct secret_format *format, struct text rest)
{
    size_t label = run_len(rest, " ", 32), run = 0;

    if (!memmem(rest.ptr, label, "PRIVATE KEY", strlen("PRIVATE KEY")))
        return NOTHING;
    for (size_t i = label; i < MIN(rest.len, MAX_KEY_PREAMBLE) && run < KEY_LINE; i++)
        run = is_in(rest.ptr[i], "+/") ? run + 1 : 0;
    if (run < KEY_LINE)
        return NOTHING;
    const char *end = memmem(rest.ptr, rest.len, "-----END ", strlen("-----END "));
    if (!end)
        return rest;
    size_t len = end - rest.ptr + strlen("-----END ");
    len += run_len(text_skip(rest, len), " ", 32);
    for (size_t dashes = 0; dashes < 5 && len < rest.len && rest.ptr[len] == '-'; dashes++)
        len++;
    return head(rest, len);
}

static bool is_placeholder(struct text password)
{
    static const char *const words[] = { "password", "pass",       "passwd",       "pwd",
                                         "secret",   "mypassword", "postgres",     "guest",
                                         "token",    "changeme",   "your_password" };
    size_t same = 0;

    while (same < password.len && password.ptr[same] == password.ptr[0])
        same++;
    if (same == password.len || strchr("${<[(%*.", password.ptr[0]))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (password.len == strlen(words[i]) && !strncasecmp(password.ptr, words[i], password.len))
            return true;
    return false;
}

static struct text url_password(const struct secret_format *format, struct text rest)
{
    size_t user = run_len(rest, format->punctuation, MAX_FIELD);

    if (!text_starts_with(text_skip(rest, user), TEXT(":")))
        return NOTHING;
    rest = text_skip(rest, user + 1);
    struct text password = head(rest, run_len(rest, "-._~%!$&*+,;=:^()", MAX_FIELD));
    if (password.len < format->least || !text_starts_with(text_skip(rest, password.len), TEXT("@")))
        return NOTHING;
    return is_placeholder(password) ? NOTHING : password;
}

static struct text parameter_password(const struct secret_format *format, struct text rest)
{
    size_t len = run_len(rest, format->punctuation, format->least);

    if (len < format->least || is_placeholder(head(rest, run_len(rest, format->punctuation, 16))))
        return NOTHING;
    return token(format, rest);
}

#define KEY(kind, mark, find, least, punctuation)                                                  \
    {                                                                                              \
        kind, mark, find, punctuation, least, false                                                \
    }
#define LABEL(kind, mark, find, least, punctuation)                                                \
    {                                                                                              \
        kind, mark, find, punctuation, least, true                                                 \
    }
#define PASSWORD_MARKS "-._~%!$*+@#^/"

const struct secret_format secret_formats[] = {
    KEY("aws_access_key", "AKIA", capital_token, 16, ""),
    KEY("aws_access_key", "ASIA", capital_token, 16, ""),
    KEY("aws_bedrock_key", "ABSK", random_token, 100, "+/="),
    KEY("aws_bedrock_key", "bedrock-api-key-", random_token, 40, "+/="),
    LABEL("aws_secret_key", "secret_access_key", assigned_token, 40, "+/"),
    LABEL("aws_secret_key", "SecretAccessKey", assigned_token, 40, "+/"),
    KEY("google_api_key", "AIza", token, 35, "-_"),
    KEY("google_oauth_token", "ya29.", token, 30, "-_."),
    KEY("google_oauth_secret", "GOCSPX-", token, 28, "-_"),
    LABEL("azure_key", "AccountKey=", token, 40, "+/="),
    LABEL("azure_key", "SharedAccessKey=", token, 40, "+/="),
    LABEL("azure_signature", "&sig=", random_token, 40, "%+/="),
    KEY("digitalocean_token", "dop_v1_", token, 64, ""),
    KEY("vault_token", "hvs.", random_token, 24, "-_"),
    KEY("github_token", "ghp_", token, 36, ""),
    KEY("github_token", "gho_", token, 36, ""),
    KEY("github_token", "ghu_", token, 36, ""),
    KEY("github_token", "ghs_", token, 36, "-_."),
    KEY("github_token", "ghr_", token, 36, ""),
    KEY("github_token", "github_pat_", token, 60, "_"),
    KEY("gitlab_token", "glpat-", token, 20, "-_."),
    KEY("gitlab_token", "gldt-", token, 20, "-_."),
    KEY("gitlab_token", "glrt-", token, 20, "-_."),
    KEY("gitlab_token", "glptt-", token, 20, "-_."),
    KEY("gitlab_token", "glcbt-", token, 20, "-_."),
    KEY("gitlab_token", "gloas-", token, 20, "-_."),
    KEY("gitlab_token", "glagent-", token, 20, "-_."),
    KEY("atlassian_token", "ATATT3", token, 100, "-_="),
    KEY("bitbucket_password", "ATBB", random_token, 32, ""),
    KEY("npm_token", "npm_", token, 36, ""),
    KEY("pypi_token", "pypi-AgE", token, 50, "-_"),
    KEY("docker_token", "dckr_pat_", token, 27, "-_"),
    KEY("anthropic_key", "sk-ant-", token, 32, "-_"),
    KEY("openai_key", "sk-proj-", token, 32, "-_"),
    KEY("openai_key", "sk-svcacct-", token, 32, "-_"),
    KEY("openai_key", "sk-admin-", token, 32, "-_"),
    KEY("openrouter_key", "sk-or-v1-", token, 64, ""),
    KEY("api_key", "sk-", token, 32, ""),
    KEY("huggingface_token", "hf_", token, 34, ""),
    KEY("groq_key", "gsk_", token, 48, ""),
    KEY("xai_key", "xai-", token, 64, ""),
    KEY("perplexity_key", "pplx-", token, 48, ""),
    KEY("replicate_token", "r8_", random_token, 37, ""),
    KEY("together_key", "tgp_v1_", token, 40, "-_"),
    KEY("cerebras_key", "csk-", token, 48, ""),
    KEY("nvidia_key", "nvapi-", token, 60, "-_"),
    KEY("slack_token", "xoxb-", numbered_token, 24, "-"),
    KEY("slack_token", "xoxp-", numbered_token, 24, "-"),
    KEY("slack_token", "xoxa-", numbered_token, 24, "-"),
    KEY("slack_token", "xoxc-", numbered_token, 24, "-"),
    KEY("slack_token", "xoxe-", numbered_token, 24, "-"),
    KEY("slack_token", "xapp-", numbered_token, 24, "-"),
    LABEL("slack_webhook", "hooks.slack.com/services/", token, 40, "/"),
    KEY("stripe_key", "sk_live_", token, 20, ""),
    KEY("stripe_key", "rk_live_", token, 20, ""),
    KEY("stripe_key", "sk_test_", token, 20, ""),
    KEY("stripe_key", "rk_test_", token, 20, ""),
    KEY("stripe_webhook_secret", "whsec_", token, 32, "+/="),
    KEY("notion_token", "ntn_", token, 40, ""),
    KEY("jwt", "eyJ", jwt, 10, ""),
    KEY("private_key", "-----BEGIN ", private_key, 0, ""),
    LABEL("bearer_token", "Bearer ", random_token, 20, "-._~+/="),
    LABEL("basic_credentials", "Authorization: Basic ", token, 12, "+/="),
    LABEL("password", "://", url_password, 3, "-._~%+"),
    LABEL("password", ";Password=", parameter_password, 4, PASSWORD_MARKS),
    LABEL("password", ";Pwd=", parameter_password, 4, PASSWORD_MARKS),
    LABEL("password", "?password=", parameter_password, 4, PASSWORD_MARKS),
    LABEL("password", "&password=", parameter_password, 4, PASSWORD_MARKS),
};
const size_t secret_format_count = ARRAY_SIZE(secret_formats);
