/* URI references (RFC 3986), as far as naming schemas needs them. */
#pragma once

#include "base/buf.h"

/* Cuts the fragment off `uri` and returns it without its '#'. */
struct text schema_uri_take_fragment(struct text *uri);

/* Adds `reference` resolved against `base`. Neither may have a fragment. */
void schema_uri_resolve(struct buf *out, struct text base, struct text reference);

/* Adds `text` with its percent escapes decoded. A stray '%' stands for itself. */
void schema_uri_decode(struct buf *out, struct text text);
