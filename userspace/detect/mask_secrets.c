#include "detect/mask_secrets.h"

#include "detect/secrets_formats.h"

#define MIN_CUT_TOKEN 6
#define MAX_CUT_TOKEN 1024
#define KEY_LINE 24
#define MAX_KEY_GAP 200 /* headers, line numbers, quotes and indentation */
#define MAX_KEY_LABEL 32
#define AZURE_KEY_HEAD 58 /* up to the end of its mark */
#define AZURE_KEY_TAIL 26
#define AZURE_SECRET_HEAD 6

/* Names in code that start like a token go on in one case, without digits. */
static bool is_mixed(struct text text)
{
    bool lower = false, upper = false, digit = false;

    for (size_t i = 0; i < text.len; i++) {
        lower |= islower((uint8_t)text.ptr[i]) != 0;
        upper |= isupper((uint8_t)text.ptr[i]) != 0;
        digit |= isdigit((uint8_t)text.ptr[i]) != 0;
    }
    return digit || (lower && upper);
}

/* Other JSON in base64, such as a source map, starts like a JWT too. */
static bool starts_jwt_header(struct text rest)
{
    return text_starts_with(rest, TEXT("hbGci")) || text_starts_with(rest, TEXT("0eXAi")) ||
           text_starts_with(rest, TEXT("raWQi")) || text_starts_with(rest, TEXT("4N"));
}

/* Where a secret starts that the end of the piece has cut too short for its format, or 0. */
static size_t find_cut_token(const struct mask_search *search, const struct secret_format *format,
                             size_t at)
{
    bool is_jwt = !strcmp(format->kind, "jwt"), is_url = !strcmp(format->mark, "://");
    size_t len = search->text.len;

    if (is_url) {
        at = mask_run_end(search, at, format->punctuation, MAX_CUT_TOKEN);
        if (mask_byte(search, at++) != ':')
            return 0;
        size_t port_end = at;
        while (isdigit(mask_byte(search, port_end)))
            port_end++;
        if (port_end == len && port_end - at <= strlen("65535"))
            return 0;
        return mask_run_end(search, at, "-._~%!$&*+^", MAX_CUT_TOKEN) == len ? at : 0;
    }
    struct text rest = text_skip(search->text, at);
    if (rest.len < MIN_CUT_TOKEN ||
        mask_run_end(search, at, is_jwt ? "-_." : format->punctuation, MAX_CUT_TOKEN) != len)
        return 0;
    return (is_jwt ? starts_jwt_header(rest) : is_mixed(rest)) ? at : 0;
}

static size_t detect_token(struct mask_search *search, const struct mask_mark *mark, size_t at)
{
    const struct secret_format *format = mark->detail;
    size_t context = at - strlen(format->mark), start, end = search->text.len;

    if (!format->is_label && !secret_starts_word(search->text, context))
        return 0;
    if (format->is_label && mask_has_at(search, at, TEXT(MASK_AFTER_KEY)))
        at += MASK_JOINT_LEN;
    struct text secret = format->find(format, text_skip(search->text, at));
    if (secret.len > 0) {
        start = secret.ptr - search->text.ptr;
        end = start + secret.len;
    } else {
        start = search->more && end - at <= MAX_CUT_TOKEN ? find_cut_token(search, format, at) : 0;
        if (start == 0)
            return 0;
    }
    return mask_search_add(search, (struct mask_finding){
                                       .kind = format->kind,
                                       .context = context,
                                       .start = format->is_label ? start : context,
                                       .end = end,
                                       .is_opaque = !strcmp(format->kind, "password"),
                                   });
}

static size_t add_key(struct mask_search *search, const struct mask_mark *mark, size_t start,
                      size_t end)
{
    struct mask_finding key = { .kind = mark->kind, .context = start, .start = start, .end = end };

    return mask_search_add(search, key);
}

/* Azure's newer keys have their mark in the middle. */
static size_t detect_azure_key(struct mask_search *search, const struct mask_mark *mark, size_t at)
{
    size_t start = at - AZURE_KEY_HEAD, end = mask_run_end(search, at, "+/=", AZURE_KEY_TAIL + 4);

    if (at < AZURE_KEY_HEAD || mask_run_end(search, start, "+/", AZURE_KEY_HEAD) != at ||
        (end - at < AZURE_KEY_TAIL && end < search->text.len))
        return 0;
    return add_key(search, mark, start, end);
}

/* An Entra client secret has three characters and a digit before its mark. */
static size_t detect_azure_secret(struct mask_search *search, const struct mask_mark *mark,
                                  size_t at)
{
    size_t start = at - AZURE_SECRET_HEAD, end = mask_run_end(search, at, "-_.~", 36);

    if (at < AZURE_SECRET_HEAD || isalnum(mask_byte(search, start - 1)) ||
        mask_run_end(search, start, "-_.~", AZURE_SECRET_HEAD) != at || end - at < 31 ||
        end - at > 35)
        return 0;
    return add_key(search, mark, start, end);
}

static size_t skip_key_label(const struct mask_search *search, size_t at)
{
    at = mask_run_end(search, at, " ", MAX_KEY_LABEL);
    for (int dashes = 0; dashes < 5 && mask_byte(search, at) == '-'; dashes++)
        at++;
    return at;
}

static size_t skip_space(const struct mask_search *search, size_t at)
{
    for (int i = 0; i < MAX_KEY_LABEL && isspace(mask_byte(search, at)); i++)
        at++;
    return at;
}

static size_t base64_end(const struct mask_search *search, size_t at)
{
    return mask_run_end(search, at, "+/=", SIZE_MAX);
}

/* A key may be an array of lines, but it never runs on into another member or another key. */
static bool interrupts_key(const struct mask_search *search, size_t at)
{
    return mask_has_at(search, at, TEXT(MASK_AFTER_KEY)) || mask_has_at(search, at, TEXT("\":")) ||
           mask_has_at(search, at, TEXT("-----BEGIN"));
}

/* Code that only names the first line of a key has no line of base64 after it. */
static size_t detect_private_key(struct mask_search *search, const struct mask_mark *mark,
                                 size_t at)
{
    size_t start = at - strlen(mark->text), body = skip_key_label(search, at), end = body;
    struct mask_finding key = {
        .kind = mark->kind,
        .context = start,
        .start = start,
        .is_opaque = true,
    };

    if (!memmem(search->text.ptr + at, body - at, "PRIVATE KEY", strlen("PRIVATE KEY")))
        return 0;
    for (at = body; at < search->text.len && at - end < MAX_KEY_GAP;) {
        if (mask_has_at(search, at, TEXT("-----END "))) {
            key.end = skip_key_label(search, at + strlen("-----END "));
            return end > body ? mask_search_add(search, key) : 0;
        }
        if (interrupts_key(search, at))
            break;
        size_t run_end = base64_end(search, at);
        if (run_end - at >= KEY_LINE)
            end = run_end;
        at = MAX(run_end, at + 1);
    }
    size_t line = skip_space(search, end), line_end = base64_end(search, line);
    if (search->more && at == search->text.len && (end > body || line_end == at))
        key.end = at;
    else if (end > body) /* cut off by the server, perhaps in mid-line */
        key.end = line_end > line && mask_byte(search, line_end) != ' ' ? line_end : end;
    return mask_search_add(search, key);
}

#define NAME(kind, text, detect)                                                                   \
    {                                                                                              \
        kind, text, detect, MASK_FAMILY_ASSIGNMENT, false, true, NULL                              \
    }

static const struct mask_mark own_marks[] = {
    { "azure_key", "JQQJ99", detect_azure_key, MASK_FAMILY_TOKEN, false, false, NULL },
    { "azure_client_secret", "7Q~", detect_azure_secret, MASK_FAMILY_TOKEN, false, false, NULL },
    { "azure_client_secret", "8Q~", detect_azure_secret, MASK_FAMILY_TOKEN, false, false, NULL },
    NAME("password", "password", mask_detect_password),
    NAME("password", "passwd", mask_detect_password),
    NAME("password", "passphrase", mask_detect_password),
    NAME("password", "_pass", mask_detect_password),
    NAME("password", "pwd", mask_detect_password),
    NAME("secret", "secret", mask_detect_named_secret),
    NAME("secret", "token", mask_detect_named_secret),
    NAME("secret", "_key", mask_detect_named_secret),
    NAME("secret", "-key", mask_detect_named_secret),
    NAME("secret", "apikey", mask_detect_named_secret),
    NAME("secret", "secretkey", mask_detect_named_secret),
    NAME("authorization", "authorization", mask_detect_authorization),
};

bool mask_secret_mark(size_t index, struct mask_mark *ret)
{
    if (index >= secret_format_count) {
        index -= secret_format_count;
        if (index < ARRAY_SIZE(own_marks))
            *ret = own_marks[index];
        return index < ARRAY_SIZE(own_marks);
    }
    const struct secret_format *format = &secret_formats[index];
    bool is_key = !strcmp(format->kind, "private_key");
    *ret = (struct mask_mark){
        .kind = format->kind,
        .text = format->mark,
        .detect = is_key ? detect_private_key : detect_token,
        .family = is_key ? MASK_FAMILY_PRIVATE_KEY : MASK_FAMILY_TOKEN,
        .any_case = format->is_label,
        .detail = format,
    };
    return true;
}
