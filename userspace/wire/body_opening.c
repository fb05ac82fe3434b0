#include "wire/body_opening.h"

enum opening_part {
    PART_SPACE,
    PART_CHARACTER, /* of several bytes, which may turn out to be white space */
    PART_WORD,
    PART_BEFORE_TARGET,
    PART_TARGET,
    PART_VERSION,
};

static const char *const comment_marks[] = { "/*", "//", "#", ")]}'", NULL };

/* The registered ones, and those that Node.js knows besides. */
static const char *const methods[] = {
    "ACL",
    "BASELINE-CONTROL",
    "BIND",
    "CHECKIN",
    "CHECKOUT",
    "CONNECT",
    "COPY",
    "DELETE",
    "GET",
    "HEAD",
    "LABEL",
    "LINK",
    "LOCK",
    "M-SEARCH",
    "MERGE",
    "MKACTIVITY",
    "MKCALENDAR",
    "MKCOL",
    "MKREDIRECTREF",
    "MKWORKSPACE",
    "MOVE",
    "NOTIFY",
    "OPTIONS",
    "ORDERPATCH",
    "PATCH",
    "POST",
    "PRI",
    "PROPFIND",
    "PROPPATCH",
    "PURGE",
    "PUT",
    "QUERY",
    "REBIND",
    "REPORT",
    "SEARCH",
    "SOURCE",
    "SUBSCRIBE",
    "TRACE",
    "UNBIND",
    "UNCHECKOUT",
    "UNLINK",
    "UNLOCK",
    "UNSUBSCRIBE",
    "UPDATE",
    "UPDATEREDIRECTREF",
    "VERSION-CONTROL",
    NULL,
};

void opening_begin(struct opening *opening, const struct http_head *head)
{
    bool says_json = http_mentions(head, "content-type", "json");

    *opening = (struct opening){
        .charset = body_charset_of(head),
        .json_expected = says_json || http_value(head, "content-type").len == 0,
        .form_as_json = says_json && http_mentions(head, "content-type", "x-www-form-urlencoded"),
    };
}

/* More than JSON's own: a server may trim the body, by its language's rules, before it parses. */
static bool is_trimmed(uint32_t c)
{
    return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= ' ') || c == 0x85 || c == 0xa0 ||
           c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 || c == 0x2029 ||
           c == 0x202f || c == 0x205f || c == 0x3000 || c == 0xfeff;
}

static bool may_begin_trimmed(uint8_t byte)
{
    return byte == 0xc2 || (byte >= 0xe1 && byte <= 0xe3) || byte == 0xef;
}

static struct text word_of(const struct opening *opening)
{
    return (struct text){ opening->word, opening->word_len };
}

static bool is_one_of(struct text word, const char *const *list)
{
    while (*list && !text_is(word, *list))
        list++;
    return *list;
}

static bool begins_one_of(struct text word, const char *const *list)
{
    while (*list && !text_starts_with(text_of(*list), word))
        list++;
    return *list;
}

static enum opening_kind go_on_to(struct opening *opening, enum opening_part part)
{
    opening->part = part;
    return OPENING_UNDECIDED;
}

static enum opening_kind in_character(struct opening *opening, char byte)
{
    uint32_t c;

    opening->word[opening->word_len++] = byte;
    if (!utf8_decode(word_of(opening), &c))
        return opening->word_len < 3 ? go_on_to(opening, PART_CHARACTER) : OPENING_OTHER;
    opening->word_len = 0;
    return is_trimmed(c) ? go_on_to(opening, PART_SPACE) : OPENING_OTHER;
}

/* The word grows only while it begins a listed one, so it fits. */
static enum opening_kind in_word(struct opening *opening, char byte)
{
    if (byte == '\0') /* a comment may be in UTF-16 too */
        return OPENING_UNDECIDED;
    if (is_trimmed((uint8_t)byte) && byte != '\n' && is_one_of(word_of(opening), methods))
        return go_on_to(opening, PART_BEFORE_TARGET);
    opening->word[opening->word_len++] = byte;

    struct text word = word_of(opening);
    if (opening->json_expected && begins_one_of(word, comment_marks))
        return is_one_of(word, comment_marks) ? OPENING_DISGUISE : go_on_to(opening, PART_WORD);
    return begins_one_of(word, methods) ? go_on_to(opening, PART_WORD) : OPENING_OTHER;
}

static enum opening_kind in_space(struct opening *opening, char byte)
{
    uint8_t code = byte;

    /* No character has as many, but the header of a gRPC message does. */
    opening->zeroes = code ? 0 : opening->zeroes + 1;
    if (opening->zeroes == 4)
        return OPENING_OTHER;
    if (code == 0x00 || code == 0xfe || code == 0xff) {
        opening->wide = true;
        return OPENING_UNDECIDED;
    }
    if (is_trimmed(code) && (code < 0x80 || opening->charset == BODY_CHARSET_ASCII_SUPERSET))
        return OPENING_UNDECIDED;
    if (byte == '{' || byte == '[')
        return opening->wide || opening->charset != BODY_CHARSET_UTF8 ? OPENING_WRONG_CHARSET
                                                                      : OPENING_VALUE;
    return may_begin_trimmed(code) ? in_character(opening, byte) : in_word(opening, byte);
}

/* Lax servers split the line at any white space, and take anything for a target. */
static enum opening_kind in_request_line(struct opening *opening, char byte)
{
    const struct text version = TEXT("HTTP/");
    bool is_space = is_trimmed((uint8_t)byte);

    if (byte == '\n')
        return OPENING_OTHER;
    if (opening->part == PART_BEFORE_TARGET)
        return is_space ? OPENING_UNDECIDED : go_on_to(opening, PART_TARGET);
    if (opening->part == PART_TARGET || (is_space && opening->word_len == 0)) {
        opening->word_len = 0;
        return is_space ? go_on_to(opening, PART_VERSION) : OPENING_UNDECIDED;
    }
    if (byte != version.ptr[opening->word_len++])
        return OPENING_OTHER;
    return opening->word_len == version.len ? OPENING_REQUEST_LINE : OPENING_UNDECIDED;
}

enum opening_kind opening_feed(struct opening *opening, char byte)
{
    if (opening->charset == BODY_CHARSET_FOREIGN)
        return OPENING_WRONG_CHARSET;
    /* Middleware would make an object of the form, and a handler that only searches the label for
     * its type would run that. */
    if (opening->form_as_json)
        return OPENING_DISGUISE;

    switch (opening->part) {
    case PART_SPACE:
        return in_space(opening, byte);
    case PART_CHARACTER:
        return in_character(opening, byte);
    case PART_WORD:
        return in_word(opening, byte);
    default:
        return in_request_line(opening, byte);
    }
}
