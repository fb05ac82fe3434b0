/* The syntax is that of the `u` flag, plus the harmless liberties that patterns written without it
 * take: escaped punctuation, and braces and brackets that stand for themselves. Every literal is
 * written as a number, so nothing that is special only to PCRE2 gets through. */
#include "schema/pattern.h"

#include <ctype.h>

#define CALLOUT "(?C)"
#define LAST_CODE_POINT 0x10ffff
#define MAX_REPEAT 65535 /* PCRE2's */

/* What an escape yields when it is not one code point. */
#define WROTE_SET UINT32_MAX

struct translator {
    struct text rest;
    struct pattern *pattern;
    struct buf *out;
    const char *error;
};

struct range {
    uint32_t first, last;
};

/* Ascending, and ended by zeroes. */
static const struct range digit_ranges[] = { { '0', '9' }, { 0 } };
static const struct range word_ranges[] = {
    { '0', '9' }, { 'A', 'Z' }, { '_', '_' }, { 'a', 'z' }, { 0 }
};
static const struct range space_ranges[] = {
    { '\t', '\r' },
    { ' ', ' ' },
    { 0xa0, 0xa0 },
    { 0x1680, 0x1680 },
    { 0x2000, 0x200a },
    { 0x2028, 0x2029 },
    { 0x202f, 0x202f },
    { 0x205f, 0x205f },
    { 0x3000, 0x3000 },
    { 0xfeff, 0xfeff },
    { 0 },
};

/* PCRE2 knows general categories only by their short names. */
static const struct {
    const char *ecma, *pcre;
} categories[] = {
    { "Letter", "L" },
    { "Cased_Letter", "L&" },
    { "LC", "L&" },
    { "Uppercase_Letter", "Lu" },
    { "Lowercase_Letter", "Ll" },
    { "Titlecase_Letter", "Lt" },
    { "Modifier_Letter", "Lm" },
    { "Other_Letter", "Lo" },
    { "Mark", "M" },
    { "Combining_Mark", "M" },
    { "Nonspacing_Mark", "Mn" },
    { "Spacing_Mark", "Mc" },
    { "Enclosing_Mark", "Me" },
    { "Number", "N" },
    { "Decimal_Number", "Nd" },
    { "digit", "Nd" },
    { "Letter_Number", "Nl" },
    { "Other_Number", "No" },
    { "Punctuation", "P" },
    { "punct", "P" },
    { "Connector_Punctuation", "Pc" },
    { "Dash_Punctuation", "Pd" },
    { "Open_Punctuation", "Ps" },
    { "Close_Punctuation", "Pe" },
    { "Initial_Punctuation", "Pi" },
    { "Final_Punctuation", "Pf" },
    { "Other_Punctuation", "Po" },
    { "Symbol", "S" },
    { "Math_Symbol", "Sm" },
    { "Currency_Symbol", "Sc" },
    { "Modifier_Symbol", "Sk" },
    { "Other_Symbol", "So" },
    { "Separator", "Z" },
    { "Space_Separator", "Zs" },
    { "Line_Separator", "Zl" },
    { "Paragraph_Separator", "Zp" },
    { "Other", "C" },
    { "Control", "Cc" },
    { "cntrl", "Cc" },
    { "Format", "Cf" },
    { "Surrogate", "Cs" },
    { "Private_Use", "Co" },
    { "Unassigned", "Cn" },
    { "Assigned", "^Cn" },
};

/* Ends the translation. Returns a code point so that callers need not check. */
static uint32_t fail(struct translator *t, const char *error)
{
    if (!t->error)
        t->error = error;
    t->rest.len = 0;
    return 0;
}

static int peek(const struct translator *t)
{
    return t->rest.len ? (uint8_t)t->rest.ptr[0] : EOF;
}

static bool take(struct translator *t, const char *expected)
{
    if (!text_starts_with(t->rest, text_of(expected)))
        return false;
    t->rest = text_skip(t->rest, strlen(expected));
    return true;
}

static bool copy(struct translator *t, const char *expected)
{
    if (!take(t, expected))
        return false;
    buf_add_string(t->out, expected);
    return true;
}

/* The source is a decoded JSON string: UTF-8, except that it may hold surrogates. */
static uint32_t take_code_point(struct translator *t)
{
    const uint8_t *bytes = (const uint8_t *)t->rest.ptr;
    uint32_t c = 0;
    size_t len = utf8_decode(t->rest, &c);

    if (len == 0 && t->rest.len < 3)
        return fail(t, "it ends too soon");
    if (len == 0)
        c = 0xd000 | (bytes[1] & 0x3f) << 6 | (bytes[2] & 0x3f);
    t->rest = text_skip(t->rest, len ? len : 3);
    return c;
}

/* Takes up to `most` digits and returns how many there were. The value saturates. */
static size_t take_digits(struct translator *t, unsigned base, size_t most, uint32_t *value)
{
    size_t count = 0;

    for (*value = 0; count < most && (base == 16 ? isxdigit(peek(t)) : isdigit(peek(t))); count++) {
        uint32_t digit = isdigit(peek(t)) ? peek(t) - '0' : tolower(peek(t)) - 'a' + 10;
        *value = MIN(*value * base + digit, LAST_CODE_POINT + 1);
        t->rest = text_skip(t->rest, 1);
    }
    return count;
}

static struct text take_name(struct translator *t, const char *closer)
{
    struct text name = { t->rest.ptr, 0 };

    for (; isalnum(peek(t)) || peek(t) == '_' || peek(t) == '='; name.len++)
        t->rest = text_skip(t->rest, 1);
    if (name.len == 0 || !take(t, closer))
        fail(t, "a group or property has a malformed name");
    return name;
}

static void add_literal(struct translator *t, uint32_t c)
{
    buf_printf(t->out, "\\x{%x}", c);
}

static void add_range(struct translator *t, uint32_t first, uint32_t last)
{
    buf_printf(t->out, "\\x{%x}-\\x{%x}", first, last);
}

static uint32_t add_set(struct translator *t, const struct range *range, bool negated)
{
    uint32_t next = 0;

    for (; range->last; range++) {
        add_range(t, negated ? next : range->first, negated ? range->first - 1 : range->last);
        next = range->last + 1;
    }
    if (negated)
        add_range(t, next, LAST_CODE_POINT);
    return WROTE_SET;
}

static uint32_t add_property(struct translator *t, char letter)
{
    if (!take(t, "{"))
        return fail(t, "\\p needs a property in braces");
    if (!take(t, "General_Category="))
        take(t, "gc=");
    struct text name = take_name(t, "}");
    for (size_t i = 0; i < ARRAY_SIZE(categories); i++)
        if (text_is(name, categories[i].ecma))
            name = text_of(categories[i].pcre);
    buf_printf(t->out, "\\%c{%.*s}", letter, TEXT_ARGS(name));
    return WROTE_SET;
}

static uint32_t take_unicode_escape(struct translator *t)
{
    uint32_t c, low;

    if (take(t, "{")) {
        bool valid = take_digits(t, 16, SIZE_MAX, &c) && c <= LAST_CODE_POINT && take(t, "}");
        return valid ? c : fail(t, "\\u{} needs a code point");
    }
    if (take_digits(t, 16, 4, &c) != 4)
        return fail(t, "\\u needs four hexadecimal digits");
    struct text after_first = t->rest;
    if ((c & 0xfc00) == 0xd800 && take(t, "\\u") && take_digits(t, 16, 4, &low) == 4 &&
        (low & 0xfc00) == 0xdc00)
        return 0x10000 + ((c & 0x3ff) << 10 | (low & 0x3ff));
    t->rest = after_first;
    return c;
}

/* Reads what follows a backslash. Returns a code point, or writes members of a class. */
static uint32_t take_escape(struct translator *t)
{
    static const char controls[] = {
        ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t', ['v'] = '\v'
    };
    uint32_t c = take_code_point(t);

    switch (c) {
    case 'd':
    case 'D':
        return add_set(t, digit_ranges, c == 'D');
    case 'w':
    case 'W':
        return add_set(t, word_ranges, c == 'W');
    case 's':
    case 'S':
        return add_set(t, space_ranges, c == 'S');
    case 'p':
    case 'P':
        return add_property(t, (char)c);
    case 'u':
        return take_unicode_escape(t);
    case 'x':
        return take_digits(t, 16, 2, &c) == 2 ? c : fail(t, "\\x needs two hexadecimal digits");
    case 'c':
        return isalpha(peek(t)) ? take_code_point(t) % 32 : fail(t, "\\c needs a letter");
    case '0':
        return isdigit(peek(t)) ? fail(t, "octal escapes are not supported") : 0;
    default:
        if (c < sizeof(controls) && controls[c])
            return (uint32_t)controls[c];
        return c < 0x80 && isalnum((int)c) ? fail(t, "it has an escape that ECMA-262 lacks") : c;
    }
}

static uint32_t take_class_atom(struct translator *t)
{
    return take(t, "\\") ? take_escape(t) : take_code_point(t);
}

static void translate_class_item(struct translator *t)
{
    uint32_t first = take_class_atom(t);

    if (text_starts_with(t->rest, TEXT("-]")) || !take(t, "-")) {
        if (first != WROTE_SET)
            add_literal(t, first);
        return;
    }
    uint32_t last = take_class_atom(t);
    if (first != WROTE_SET && last != WROTE_SET) {
        add_range(t, first, last);
        return;
    }
    /* As in [\w-.]: next to a set, a hyphen is only a hyphen. */
    add_literal(t, '-');
    if (first != last)
        add_literal(t, MIN(first, last));
}

static void translate_class(struct translator *t)
{
    size_t before = t->rest.len;

    copy(t, "^");
    while (!t->error && !copy(t, "]"))
        translate_class_item(t);
    t->pattern->longest_class = MAX(t->pattern->longest_class, before - t->rest.len);
}

static void translate_escape(struct translator *t)
{
    uint32_t group;

    if (take(t, "k<")) {
        struct text name = take_name(t, ">");
        buf_printf(t->out, "\\k<%.*s>", TEXT_ARGS(name));
        t->pattern->has_backreference = true;
    } else if (peek(t) != '0' && take_digits(t, 10, SIZE_MAX, &group)) {
        buf_printf(t->out, "\\g{%u}", group);
        t->pattern->has_backreference = true;
    } else {
        buf_add_char(t->out, '[');
        uint32_t c = take_escape(t);
        if (c != WROTE_SET)
            add_literal(t, c);
        buf_add_char(t->out, ']');
    }
}

static void translate_group_opening(struct translator *t)
{
    static const char *const kinds[] = { "?:", "?=", "?!", "?<=", "?<!" };
    size_t kind = 0;

    while (kind < ARRAY_SIZE(kinds) && !copy(t, kinds[kind]))
        kind++;
    if (kind == ARRAY_SIZE(kinds) && copy(t, "?<")) {
        buf_add_text(t->out, take_name(t, ">"));
        buf_add_char(t->out, '>');
    } else if (peek(t) == '?') {
        fail(t, "it has a kind of group that is not supported");
    }
    buf_add_string(t->out, CALLOUT);
}

static bool translate_braces(struct translator *t)
{
    struct text before = t->rest;
    uint32_t least, most;

    if (take(t, "{") && take_digits(t, 10, SIZE_MAX, &least)) {
        if (take(t, ","))
            take_digits(t, 10, SIZE_MAX, &most);
        if (take(t, "}")) {
            buf_add(t->out, before.ptr, before.len - t->rest.len);
            t->pattern->forced_repeats += MIN(least, MAX_REPEAT);
            return true;
        }
    }
    t->rest = before;
    return false;
}

static bool translate_quantifier(struct translator *t)
{
    if (!copy(t, "*") && !copy(t, "+") && !copy(t, "?") && !translate_braces(t))
        return false;
    copy(t, "?");
    return true;
}

static void translate_atom(struct translator *t)
{
    if (translate_quantifier(t))
        fail(t, "a quantifier has nothing to repeat");
    else if (take(t, "[]")) /* PCRE2's own empty class ignores a quantifier */
        buf_add_string(t->out, "[^\\x{0}-\\x{10ffff}]");
    else if (copy(t, "["))
        translate_class(t);
    else if (take(t, "\\"))
        translate_escape(t);
    else if (take(t, "."))
        buf_add_string(t->out, "[^\\n\\r\\x{2028}\\x{2029}]");
    else
        add_literal(t, take_code_point(t));
}

static void translate_term(struct translator *t)
{
    if (copy(t, "|") || copy(t, "^") || copy(t, "$") || copy(t, "\\b") || copy(t, "\\B"))
        return;
    if (copy(t, "(")) {
        translate_group_opening(t);
        return;
    }
    bool ends_group = copy(t, ")");
    if (!ends_group)
        translate_atom(t);
    if (translate_quantifier(t) || ends_group)
        buf_add_string(t->out, CALLOUT);
}

const char *schema_pattern_translate(struct text source, struct pattern *pattern)
{
    struct translator t = { .rest = source, .pattern = pattern, .out = &pattern->pcre };

    buf_add_string(t.out, CALLOUT);
    while (t.rest.len)
        translate_term(&t);
    return t.out->failed ? "out of memory" : t.error;
}
