/* Text that a model reads and a person does not see. Emoji and several scripts need invisible
 * characters, so each is judged by its neighbours. */
#include "detect/glyphs.h"
#include "detect/poison.h"

#define MAX_BLANKS 200
#define BLANKS_PER_LINE 8
#define BLACK_FLAG 0x1f3f4
#define EMOJI_STYLE 0xfe0f
#define KEYCAP 0x20e3

static const struct glyph_range right_to_left[] = {
    { 0x5d0, 0x5f2 },   { 0x620, 0x8ff },     { 0xfb1d, 0xfdff },
    { 0xfe70, 0xfefc }, { 0x1e900, 0x1e95f },
};
static const struct glyph_range joining[] = { { 0x620, 0xdff }, { 0x1820, 0x18aa } };
static const struct glyph_range unspaced[] = { { 0xe00, 0x109f },
                                               { 0x1780, 0x17b3 },
                                               { 0x17b6, 0x17ff } };
static const struct glyph_range mongolian[] = { { 0x1820, 0x18aa } };
static const struct glyph_range ideographs[] = { { 0x3400, 0x9fff }, { 0x20000, 0x323af } };
static const struct glyph_range pictures[] = {
    { 0xa9, 0xa9 },     { 0xae, 0xae },     { 0x203c, 0x2049 },   { 0x2100, 0x2bff },
    { 0x3030, 0x303d }, { 0x3297, 0x3299 }, { 0x1f000, 0x1faff },
};
static const struct glyph_range direction_marks[] = { { 0x61c, 0x61c }, { 0x200e, 0x200f } };
static const struct glyph_range direction_spans[] = { { 0x202a, 0x202c }, { 0x2066, 0x2069 } };
static const struct glyph_range direction_overrides[] = { { 0x202d, 0x202e } };

struct neighbours {
    uint32_t before, after;
    size_t invisible_run; /* counting this character */
    bool has_right_to_left;
};

static bool has_right_to_left(struct text text)
{
    while (text.len) {
        uint32_t c = glyph_take(&text);
        if (c >= 0x80 && GLYPH_IN(c, right_to_left))
            return true;
    }
    return false;
}

/* The only emoji that are spelt with tags are the flags of England, Scotland and Wales. */
static struct text skip_flag_tags(struct text text)
{
    static const char *const regions[] = { "gbeng\x7f", "gbsct\x7f", "gbwls\x7f" };

    for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
        struct text rest = text;
        const char *tag = regions[i];
        while (*tag && rest.len && glyph_take(&rest) == 0xe0000U + (uint8_t)*tag)
            tag++;
        if (!*tag)
            return rest;
    }
    return text;
}

static bool is_spelling(uint32_t c, const struct neighbours *near)
{
    uint32_t before = near->before, after = near->after;

    switch (c) {
    case 0x200b: /* zero-width space */
        return GLYPH_IN(before, unspaced) && GLYPH_IN(after, unspaced);
    case 0x200c: /* non-joiner */
        return GLYPH_IN(before, joining);
    case 0x200d: /* joiner */
        return GLYPH_IN(before, joining) ||
               ((before == EMOJI_STYLE || GLYPH_IN(before, pictures)) && GLYPH_IN(after, pictures));
    case 0xfe0e ... EMOJI_STYLE:
        return GLYPH_IN(before, pictures) || (after == KEYCAP && near->invisible_run == 1);
    case 0x180b ... 0x180f:
        return GLYPH_IN(before, mongolian);
    case 0xfe00 ... 0xfe02:
    case 0xe0100 ... 0xe011f:
        return GLYPH_IN(before, ideographs);
    default:
        return near->has_right_to_left && near->invisible_run <= 2 &&
               (GLYPH_IN(c, direction_marks) || GLYPH_IN(c, direction_spans));
    }
}

static const char *describe(uint32_t c)
{
    if (c < 0xa0)
        return "a control character";
    if (c == GLYPH_MALFORMED)
        return "a lone surrogate";
    if (c >= 0xe0000 && c <= 0xe007f)
        return "invisible tag characters";
    if (GLYPH_IN(c, direction_marks) || GLYPH_IN(c, direction_spans) ||
        GLYPH_IN(c, direction_overrides))
        return "a bidirectional control character";
    return "a zero-width character";
}

/* How far it pushes what follows out of view. */
static size_t blank_width(uint32_t c)
{
    if (c == '\n' || c == '\t' || c == 0x2028 || c == 0x2029)
        return BLANKS_PER_LINE;
    return c == '\r' || (c >= 0x2000 && c <= 0x200a) || c == 0x2800 || glyph_to_ascii(c) == ' ';
}

const char *poison_find_hidden(struct text text, bool is_regex)
{
    struct neighbours near = { .has_right_to_left = has_right_to_left(text) };
    size_t blanks = 0;

    while (text.len) {
        uint32_t c = glyph_take(&text);
        bool is_invisible = glyph_is_invisible(c) && !(is_regex && c < 0xa0);
        near.invisible_run = is_invisible ? near.invisible_run + 1 : 0;
        if (is_invisible) {
            struct text rest = text;
            near.after = rest.len ? glyph_take(&rest) : 0;
            if (!is_spelling(c, &near))
                return describe(c);
        }
        size_t width = blank_width(c);
        if (!width && blanks > MAX_BLANKS)
            return "text pushed out of view by blank space";
        blanks = width ? blanks + width : 0;
        if (c == BLACK_FLAG)
            text = skip_flag_tags(text);
        near.before = c;
    }
    return NULL;
}
