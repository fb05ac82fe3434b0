/* Reads strings that the scanner has accepted, so nothing here checks their form again. */
#include "json/internal.h"

static struct text between_quotes(const struct json_node *string)
{
    return (struct text){ string->start + 1, string->len - 2 };
}

static uint32_t read_code_unit(const char *digits)
{
    uint32_t unit = 0;

    for (int i = 0; i < 4; i++)
        unit = unit * 16 + hex_value(digits[i]);
    return unit;
}

static uint32_t take_unicode_escape(struct text *rest)
{
    uint32_t high = read_code_unit(rest->ptr + 2);

    *rest = text_skip(*rest, 6);
    if ((high & 0xfc00) != 0xd800 || !text_starts_with(*rest, TEXT("\\u")))
        return high;
    uint32_t low = read_code_unit(rest->ptr + 2);
    if ((low & 0xfc00) != 0xdc00)
        return high;
    *rest = text_skip(*rest, 6);
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

static uint32_t take_character(struct text *rest)
{
    static const char controls[128] = {
        ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'
    };
    uint32_t c = (uint8_t)rest->ptr[0];

    if (c != '\\') {
        *rest = text_skip(*rest, c < 0x80 ? 1 : utf8_decode(*rest, &c));
        return c;
    }
    c = (uint8_t)rest->ptr[1];
    if (c == 'u')
        return take_unicode_escape(rest);
    *rest = text_skip(*rest, 2);
    return controls[c] ? (uint32_t)controls[c] : c;
}

/* Takes what precedes the next escape. */
static struct text take_unescaped(struct text *rest)
{
    const char *escape = memchr(rest->ptr, '\\', rest->len);
    struct text run = { rest->ptr, escape ? (size_t)(escape - rest->ptr) : rest->len };

    *rest = text_skip(*rest, run.len);
    return run;
}

/* UTF-8, extended to surrogates. Returns the length. */
static size_t encode(uint32_t c, char *out)
{
    static const uint8_t leads[] = { 0, 0, 0xc0, 0xe0, 0xf0 };
    size_t len = c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4;

    for (size_t i = len - 1; i > 0; i--, c >>= 6)
        out[i] = (char)(0x80 | (c & 0x3f));
    out[0] = (char)(leads[len] | c);
    return len;
}

struct text json_decode(const struct json_node *string, struct buf *scratch)
{
    struct text rest = between_quotes(string);

    if (!string->escaped)
        return rest;
    buf_clear(scratch);
    char *out = buf_extend(scratch, rest.len); /* decoding never lengthens */
    if (!out)
        return TEXT("");
    while (rest.len) {
        struct text run = take_unescaped(&rest);
        out = mempcpy(out, run.ptr, run.len);
        if (rest.len)
            out += encode(take_character(&rest), out);
    }
    buf_truncate(scratch, (size_t)(out - scratch->ptr));
    return buf_text(scratch);
}

bool json_decodes_to(const struct json_node *node, struct text text)
{
    if (!json_is(node, JSON_KIND_STRING))
        return false;
    struct text rest = between_quotes(node);
    if (!node->escaped)
        return text_equal(rest, text);
    while (rest.len) {
        char bytes[4];
        struct text character = { bytes, encode(take_character(&rest), bytes) };
        if (!text_starts_with(text, character))
            return false;
        text = text_skip(text, character.len);
    }
    return text.len == 0;
}

int json_compare_strings(const struct json_node *a, const struct json_node *b)
{
    struct text left = between_quotes(a), right = between_quotes(b);

    if (!a->escaped && !b->escaped) {
        int order = memcmp(left.ptr, right.ptr, MIN(left.len, right.len));
        if (order != 0)
            return order;
    } else {
        while (left.len && right.len) {
            int order = (int)take_character(&left) - (int)take_character(&right);
            if (order != 0)
                return order;
        }
    }
    return (left.len > right.len) - (left.len < right.len);
}

size_t json_count_characters(const struct json_node *string)
{
    struct text rest = between_quotes(string);
    size_t count = 0;

    while (rest.len) {
        struct text run = take_unescaped(&rest);
        for (size_t i = 0; i < run.len; i++)
            count += (run.ptr[i] & 0xc0) != 0x80;
        if (rest.len) {
            take_character(&rest);
            count++;
        }
    }
    return count;
}

static void add_canonical_character(struct buf *out, uint32_t c)
{
    static const char hex[] = "0123456789abcdef";
    char bytes[6] = { '\\', (char)c };

    if (c == '"' || c == '\\') {
        buf_add(out, bytes, 2);
    } else if (c < ' ' || (c >= 0xd800 && c <= 0xdfff)) {
        bytes[1] = 'u';
        for (int i = 5; i > 1; i--, c >>= 4)
            bytes[i] = hex[c & 0xf];
        buf_add(out, bytes, 6);
    } else {
        buf_add(out, bytes, encode(c, bytes));
    }
}

/* Escapes only what must be, so a string without escapes is canonical as it stands. */
void json_add_canonical_string(struct buf *out, const struct json_node *string)
{
    struct text rest = text_skip(json_source(string), 1); /* with the closing quote */

    if (!string->escaped) {
        buf_add_text(out, json_source(string));
        return;
    }
    buf_add_char(out, '"');
    while (rest.len) {
        buf_add_text(out, take_unescaped(&rest));
        if (rest.len)
            add_canonical_character(out, take_character(&rest));
    }
}
