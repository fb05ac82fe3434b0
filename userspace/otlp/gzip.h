/* Whole messages to and from gzip. Each function returns whether it worked. */
#pragma once

#include "base/buf.h"

bool gzip_add(struct buf *out, struct text input);
bool gzip_add_expanded(struct buf *out, struct text input, size_t limit);
