/* Decodes escapes, also those of JSON inside a JSON string. Quotes and backslashes lose only one
 * level, so that the end of an inner string can still be told from a quote within it. */
#pragma once

#include "base/text.h"

#define MASK_MAX_ESCAPE 64 /* a terminal's sequence that sets two 24-bit colours */
#define MASK_ESC '\x1b'

/* Overwritten whole or not at all, which keeps every level valid. Never longer when decoded. */
struct mask_escape {
    uint8_t raw_len; /* 0 if that depends on bytes to come */
    uint8_t len;
    char bytes[4];
};

/* `raw` starts with a backslash. With `more`, it may go on in another piece. */
struct mask_escape mask_escape_read(struct text raw, bool more);

/* Also takes a terminal's control sequence as one escape. A colour, which may fall inside a secret,
 * decodes to nothing; a move of the cursor parts words, and decodes to a space. */
struct mask_escape mask_escape_read_shown(struct text raw, bool more);
