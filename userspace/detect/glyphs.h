/* What characters look like to a person, as opposed to what a model reads. */
#pragma once

#include "base/buf.h"

/* Stands for a byte that is not UTF-8, as each of a lone surrogate's is. */
#define GLYPH_MALFORMED UINT32_C(0x110000)

struct glyph_range {
    uint32_t first, last;
};

#define GLYPH_IN(c, ranges) glyph_in(c, ranges, ARRAY_SIZE(ranges))
bool glyph_in(uint32_t c, const struct glyph_range *ranges, size_t count);

/* Takes the first character off `text`, which must not be empty. */
static inline uint32_t glyph_take(struct text *text)
{
    uint32_t c = (uint8_t)text->ptr[0];
    size_t len = c < 0x80 ? 1 : utf8_decode(*text, &c);

    *text = text_skip(*text, MAX(len, 1));
    return len ? c : GLYPH_MALFORMED;
}

/* Whether it is drawn as nothing or steers a display. Tabs and line ends are not. */
bool glyph_is_invisible(uint32_t c);

/* The ASCII character that it passes for, or itself. */
uint32_t glyph_to_ascii(uint32_t c);

/* Adds a spelling that is the same for names which differ only by case, look-alike characters,
 * invisible ones, or the choice among `_`, `-` and `.`. */
void glyphs_add_skeleton(struct buf *out, struct text name);

/* Adds `text` with all but visible characters and spaces as JSON escapes. A JSON string stays one,
 * and keeps its value. */
void glyphs_add_visible(struct buf *out, struct text text);
