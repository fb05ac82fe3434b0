/* Secrets that have no format, and are known by the name that they are assigned to. */
#include "detect/mask_secrets.h"

#define MAX_PADDING 24
#define MAX_QUOTED 2048
#define MAX_BARE 256
#define MAX_INSPECTED 64 /* of a value, to decide what it is */
#define MIN_PASSWORD 3
#define MIN_SECRET 16

enum form {
    FORM_MEMBER, /* of JSON, at any level of quoting */
    FORM_QUOTED,
    FORM_BARE,
};

struct assignment {
    enum form form;
    size_t name; /* where the mark starts */
    size_t start;
    size_t end;
    bool is_tight; /* NAME=value, as in a shell or a connection string */
};

static size_t skip_padding(const struct mask_search *search, size_t at)
{
    for (int i = 0; i < MAX_PADDING && isblank(mask_byte(search, at)); i++)
        at++;
    return at;
}

/* The length of a quote with the backslashes before it, or 0. */
static size_t quote_len(const struct mask_search *search, size_t at)
{
    size_t len = 0;

    while (len < 3 && mask_byte(search, at + len) == '\\')
        len++;
    return mask_is_one_of(mask_byte(search, at + len), "\"'") ? len + 1 : 0;
}

static bool read_quoted(const struct mask_search *search, size_t at, size_t opener,
                        struct assignment *value)
{
    size_t backslashes = 0;
    uint8_t quote = mask_byte(search, at + opener - 1);

    value->start = at + opener;
    /* In `"password: " + name` the quote closes a string. */
    if (value->form != FORM_MEMBER && mask_is_one_of(mask_byte(search, value->start), " ,:;)]}"))
        return false;
    for (at = value->start; at < search->text.len; at++) {
        uint8_t byte = search->text.ptr[at];
        if (byte == quote && backslashes % (2 * opener) == opener - 1) {
            value->end = at - (opener - 1);
            return true;
        }
        if (byte >= 0xfe || (byte == '\n' && value->form != FORM_MEMBER) ||
            (byte == '"' && backslashes == 0 &&
             (quote == '"' || mask_is_one_of(mask_byte(search, at + 1), ",:]}"))) ||
            at - value->start > MAX_QUOTED)
            return false;
        backslashes = byte == '\\' ? backslashes + 1 : 0;
    }
    value->end = at;
    return true;
}

static bool read_bare(const struct mask_search *search, size_t at, struct assignment *value)
{
    value->start = at;
    while (at - value->start < MAX_BARE && mask_byte(search, at) > ' ' &&
           !mask_is_one_of(mask_byte(search, at), "\"'`\\,;<>(){}[]") &&
           !(mask_byte(search, at) == '&' &&
             mask_byte(search, mask_run_end(search, at + 1, "_-", MAX_PADDING)) == '='))
        at++;
    /* Stopped by the limit, perhaps inside a character. */
    while ((mask_byte(search, at) & 0xc0) == 0x80 && at - value->start < MAX_BARE + 3)
        at++;
    value->end = at;
    value->form = FORM_BARE;
    return !mask_is_one_of(mask_byte(search, at), "([<{");
}

static bool read_assignment(const struct mask_search *search, const struct mask_mark *mark,
                            size_t at, struct assignment *value)
{
    if (isalnum(mask_byte(search, at)))
        return false;
    *value = (struct assignment){ .form = FORM_MEMBER, .name = at - strlen(mark->text) };
    if (mask_has_at(search, at, TEXT(MASK_AFTER_KEY))) {
        struct text rest = text_skip(search->text, at + MASK_JOINT_LEN);
        const char *joint = memmem(rest.ptr, rest.len, MASK_AFTER_VALUE, MASK_JOINT_LEN);
        value->start = at + MASK_JOINT_LEN;
        value->end = joint ? (size_t)(joint - search->text.ptr) : search->text.len;
        return true;
    }
    if (mask_byte(search, at) == '>' && mask_byte(search, value->name - 1) == '<') {
        read_bare(search, at + 1, value);
        value->form = FORM_QUOTED;
        return mask_has_at(search, value->end, TEXT("</"));
    }

    size_t name_end = at, closer = quote_len(search, at);
    bool is_json = closer && mask_byte(search, at + closer - 1) == '"';
    at += closer;
    at = skip_padding(search, at + (closer && mask_byte(search, at) == ']'));
    uint8_t sign = mask_byte(search, at++), next = mask_byte(search, at);
    if ((sign != ':' && sign != '=') || next == sign)
        return false;
    at = skip_padding(search, at + (next == (sign == ':' ? '=' : '>')));
    value->is_tight = sign == '=' && at == name_end + 1;
    value->form = is_json && sign == ':' ? FORM_MEMBER : FORM_QUOTED;
    size_t opener = quote_len(search, at);
    if (opener > 0)
        return read_quoted(search, at, opener, value);
    if (value->form != FORM_MEMBER)
        return read_bare(search, at, value);
    value->start = at;
    while (at - value->start < MAX_BARE && isdigit(mask_byte(search, at)))
        at++;
    value->end = at;
    return at - value->start >= MIN_PASSWORD;
}

static struct text inspected(const struct mask_search *search, const struct assignment *value)
{
    return (struct text){ search->text.ptr + value->start,
                          MIN(value->end - value->start, MAX_INSPECTED) };
}

static bool is_template(struct text text)
{
    size_t hidden = 0;

    while (hidden < text.len && mask_is_one_of(text.ptr[hidden], "*."))
        hidden++;
    return hidden == text.len || text_starts_with(text, TEXT("${")) ||
           text_starts_with(text, TEXT("$(")) || text_starts_with(text, TEXT("{{")) ||
           (text.ptr[0] == '<' && text.ptr[text.len - 1] == '>');
}

/* Packages and enumerations have such names too: "hash-password": "^1.2.1", DEPTH_PASS: 0x0B96. */
static bool is_version_or_constant(struct text text)
{
    size_t at = mask_is_one_of(text.ptr[0], "^~"), dots = 0;

    if (text_starts_with(text, TEXT("0x")))
        return text.len <= strlen("0xffff");
    for (; at < text.len && mask_is_one_of(text.ptr[at], "0123456789."); at++)
        dots += text.ptr[at] == '.';
    return at == text.len && dots == 2 && text.len <= strlen("^10.10.10");
}

static bool is_variable(struct text text)
{
    size_t len = 1;

    while (len < text.len &&
           (isalpha((uint8_t)text.ptr[len]) || mask_is_one_of(text.ptr[len], "_}%:")))
        len++;
    return len == text.len && mask_is_one_of(text.ptr[0], "$%{");
}

static bool is_example(struct text text)
{
    static const char *const words[] = {
        "password", "passwd", "passphrase", "pass",  "pwd",   "secret",   "string",    "str",
        "null",     "nil",    "none",       "true",  "false", "required", "undefined", "optional",
        "yes",      "any",    "boolean",    "bool",  "bytes", "text",     "number",    "xxx",
        "value",    "new",    "await",      "empty", "the",   NULL,
    };
    static const char *const parts[] = { "your", "xxxx", " password", "password ", NULL };

    return is_variable(text) || mask_is_word(text, words) || mask_mentions(text, parts);
}

/* Without quotes, most of what is assigned to a password is an expression. */
static bool is_bare_literal(const struct mask_search *search, const struct assignment *value)
{
    static const char *const names[] = { "pass", "pwd", "secret", NULL };
    struct text text = inspected(search, value);
    size_t after = skip_padding(search, value->end), symbols = 0, dots = 0, capitals = 0;
    bool ends_line =
        after == search->text.len || mask_is_one_of(mask_byte(search, after), "\r\n#\"");

    if (!value->is_tight && text.len <= MIN_PASSWORD)
        return false;
    if (value->is_tight && isupper(mask_byte(search, value->start - 2)))
        return true;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];
        dots += byte == '.' && i + 1 < text.len && isalpha((uint8_t)text.ptr[i + 1]);
        capitals += isupper(byte) || byte == '_';
        symbols += !isalpha(byte) && !mask_is_one_of(byte, "._$?|:/") && (i > 0 || isdigit(byte));
    }
    if (dots > 0 && mask_run_end(search, value->start, "._$?!", MAX_BARE) >= value->end)
        return false;
    if (symbols > 0)
        return true;
    if (mask_mentions(text, names) || !isalpha((uint8_t)text.ptr[0]))
        return false;
    if (value->is_tight)
        return !mask_is_one_of(mask_byte(search, value->end), ",);");
    return ends_line && capitals == 0 && mask_byte(search, value->start - 2) == ':';
}

static size_t add_value(struct mask_search *search, const struct mask_mark *mark,
                        const struct assignment *value, bool is_opaque)
{
    return mask_search_add(search, (struct mask_finding){
                                       .kind = mark->kind,
                                       .context = value->name - MIN(value->name, MAX_PADDING),
                                       .start = value->start,
                                       .end = value->end,
                                       .is_opaque = is_opaque,
                                       .is_vague = true,
                                   });
}

size_t mask_detect_password(struct mask_search *search, const struct mask_mark *mark, size_t at)
{
    struct assignment value;

    if (!read_assignment(search, mark, at, &value))
        return 0;
    struct text text = inspected(search, &value);
    if (is_template(text) || is_version_or_constant(text))
        return 0;
    /* The short names also mean a directory, or the result of a test. */
    bool is_vague = strlen(mark->text) < strlen("passwd");
    if ((is_vague || value.form == FORM_BARE) && mask_is_one_of(text.ptr[0], "/~"))
        return 0;
    if (is_vague && value.form == FORM_BARE &&
        !mask_is_one_of(mask_byte(search, value.name - 1), "_;") && mark->text[0] != '_')
        return 0;
    if (value.form == FORM_BARE && !is_bare_literal(search, &value))
        return 0;
    if ((is_vague || value.form != FORM_MEMBER) && (text.len < MIN_PASSWORD || is_example(text)))
        return 0;
    return add_value(search, mark, &value, true);
}

static bool looks_random(struct text text)
{
    size_t changes = 0, digits = 0;

    for (size_t i = 1; i < text.len; i++) {
        uint8_t before = text.ptr[i - 1], byte = text.ptr[i];
        if (!isalnum(byte) && !mask_is_one_of(byte, "-_+/=.~!@#$%^&*"))
            return false;
        digits += isdigit(byte) != 0;
        changes += isalnum(before) && isalnum(byte) &&
                   (!isdigit(before) != !isdigit(byte) || (islower(before) && isupper(byte)));
    }
    return text.len >= MIN_SECRET && digits > 0 && changes > text.len / 4;
}

/* Most keys and many tokens are names of things, which a client needs to go on. */
static bool names_credential(const struct mask_search *search, const struct mask_mark *mark,
                             size_t name)
{
    static const char *const keys[] = {
        "api",     "secret", "private",      "access", "encryption",
        "signing", "master", "subscription", NULL,
    };
    static const char *const tokens[] = {
        "page", "next", "continuation", "sync", "progress", "pagination", "idempotency", NULL,
    };
    size_t start = name;

    while (name - start < MAX_PADDING && mask_run_end(search, start - 1, "_-", 1) == start)
        start--;
    struct text prefix = { search->text.ptr + start, name - start };
    if (!isalpha((uint8_t)mark->text[0]))
        return mask_mentions(prefix, keys);
    return !mask_mentions(prefix, tokens);
}

size_t mask_detect_named_secret(struct mask_search *search, const struct mask_mark *mark, size_t at)
{
    struct assignment value;

    if (!read_assignment(search, mark, at, &value) || !looks_random(inspected(search, &value)) ||
        !names_credential(search, mark, value.name))
        return 0;
    if (value.form == FORM_BARE)
        value.end = mask_run_end(search, value.end, "-_+/=.", SIZE_MAX);
    return add_value(search, mark, &value, false);
}

size_t mask_detect_authorization(struct mask_search *search, const struct mask_mark *mark,
                                 size_t at)
{
    static const char *const schemes[] = { "basic", "bearer", "token", "bot", "apikey", NULL };
    static const char *const examples[] = { "token", "your", "xxxx", "credentials", NULL };
    struct assignment value;

    if (!read_assignment(search, mark, at, &value))
        return 0;
    size_t scheme_end = mask_run_end(search, value.start, "", MAX_PADDING);
    struct text scheme = { search->text.ptr + value.start, scheme_end - value.start };
    if (!mask_is_word(scheme, schemes) || mask_byte(search, scheme_end) != ' ')
        return 0;
    value.start = scheme_end + 1;
    value.end = mask_run_end(search, value.start, "-._~+/=", SIZE_MAX);
    struct text text = inspected(search, &value);
    if (text.len < MIN_SECRET / 2 || mask_mentions(text, examples))
        return value.end;
    return add_value(search, mark, &value, false);
}
