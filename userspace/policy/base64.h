/* Strict base64. */
#pragma once

#include "base/buf.h"

enum base64_kind {
    BASE64_PADDED,
    BASE64_URL, /* without padding */
};

/* Replaces what `out` holds. False unless `text` is the one spelling of some bytes. */
bool base64_decode(struct text text, enum base64_kind kind, struct buf *out);
