/* Decodes escapes, also those of JSON inside a JSON string. Quotes and backslashes lose only one
 * level, so that the end of an inner string can still be told from a quote within it. */
#pragma once

#include "base/text.h"

#define MASK_MAX_ESCAPE 18 /* a surrogate pair, three levels deep */

/* Overwritten whole or not at all, which keeps every level valid. Never longer when decoded. */
struct mask_escape {
    uint8_t raw_len; /* 0 if that depends on bytes to come */
    uint8_t len;
    char bytes[4];
};

/* `raw` starts with a backslash. With `more`, it may go on in another piece. */
struct mask_escape mask_escape_read(struct text raw, bool more);
