#include "detect/glyphs.h"

#include <uchar.h>

#define FIRST_TAG 0xe0000
#define FULLWIDTH_OFFSET 0xfee0

bool glyph_in(uint32_t c, const struct glyph_range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (c >= ranges[i].first && c <= ranges[i].last)
            return true;
    return false;
}

bool glyph_is_invisible(uint32_t c)
{
    /* The C1 controls, and what Unicode calls default ignorable or an annotation mark. */
    static const struct glyph_range invisible[] = {
        { 0x7f, 0x9f },       { 0xad, 0xad },       { 0x34f, 0x34f },   { 0x61c, 0x61c },
        { 0x115f, 0x1160 },   { 0x17b4, 0x17b5 },   { 0x180b, 0x180f }, { 0x200b, 0x200f },
        { 0x202a, 0x202e },   { 0x2060, 0x206f },   { 0x3164, 0x3164 }, { 0xfe00, 0xfe0f },
        { 0xfeff, 0xfeff },   { 0xffa0, 0xffa0 },   { 0xfff0, 0xfffb }, { 0x1bca0, 0x1bca3 },
        { 0x1d173, 0x1d17a }, { 0xe0000, 0xe0fff },
    };

    if (c < 0x7f)
        return c < ' ' && c != '\t' && c != '\n' && c != '\r';
    return c == GLYPH_MALFORMED || GLYPH_IN(c, invisible);
}

static uint32_t look_alike(uint32_t c)
{
    static const struct {
        const char16_t *others;
        const char *ascii;
    } alphabets[] = {
        { u"аеіјкорсѕухһԁԛԝӏ", "aeijkopcsyxhdqwl" }, /* Cyrillic */
        { u"АВЕІЈКМНОРСЅТУХ", "ABEIJKMHOPCSTYX" },
        { u"αικνορυϲϳ", "aikvopucj" }, /* Greek */
        { u"ΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABEZHIKMNOPTYX" },
        { u"ıɑɡℓօս", "iaglou" },
        { u"\u2010\u2011\u2012\u2013\u2212\u2018\u2019\u00a0\u3000", "-----''  " },
    };

    for (size_t i = 0; i < ARRAY_SIZE(alphabets); i++)
        for (size_t j = 0; alphabets[i].others[j]; j++)
            if (alphabets[i].others[j] == c)
                return (uint8_t)alphabets[i].ascii[j];
    return c;
}

uint32_t glyph_to_ascii(uint32_t c)
{
    if (c < 0x80)
        return c;
    if (c >= FULLWIDTH_OFFSET + '!' && c <= FULLWIDTH_OFFSET + '~')
        return c - FULLWIDTH_OFFSET;
    if (c >= FIRST_TAG + ' ' && c <= FIRST_TAG + '~')
        return c - FIRST_TAG;
    /* Mathematical letters come in runs of A to Z and a to z, and digits in runs of ten. */
    if (c >= 0x1d400 && c <= 0x1d6a3) {
        uint32_t letter = (c - 0x1d400) % 52;
        return letter < 26 ? 'A' + letter : 'a' + letter - 26;
    }
    if (c >= 0x1d7ce && c <= 0x1d7ff)
        return '0' + (c - 0x1d7ce) % 10;
    return c <= 0x3000 ? look_alike(c) : c;
}

static char skeleton_of(char c)
{
    if (c >= 'A' && c <= 'Z')
        c += 'a' - 'A';
    if (c == 'i' || c == '1')
        return 'l';
    if (c == '-' || c == '.')
        return '_';
    return c == '0' ? 'o' : c;
}

void glyphs_add_skeleton(struct buf *out, struct text name)
{
    while (name.len) {
        const char *start = name.ptr;
        uint32_t c = glyph_take(&name);
        if (glyph_is_invisible(c))
            continue;
        c = glyph_to_ascii(c);
        if (c < 0x80)
            buf_add_char(out, skeleton_of((char)c));
        else
            buf_add(out, start, name.ptr - start);
    }
}

void glyphs_add_visible(struct buf *out, struct text text)
{
    while (text.len) {
        const char *start = text.ptr;
        uint32_t c = glyph_take(&text);
        if (c >= ' ' && c != 0x2028 && c != 0x2029 && !glyph_is_invisible(c))
            buf_add(out, start, text.ptr - start);
        else if (c == GLYPH_MALFORMED)
            buf_add_string(out, "\\ufffd");
        else if (c > 0xffff)
            buf_printf(out, "\\u%04x\\u%04x", 0xd800 + ((c - 0x10000) >> 10), 0xdc00 + (c & 0x3ff));
        else
            buf_printf(out, "\\u%04x", c);
    }
}
