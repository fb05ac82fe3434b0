/* Writes text from records into YAML, in a value or a comment, so that it stays text. */
#pragma once

#include "base/buf.h"

/* In double quotes, with all but printable ASCII escaped, so that look-alike names show as such. */
void learn_add_quoted(struct buf *out, struct text text);

/* Starts a line with a key and its colon. */
void learn_add_key(struct buf *out, int indent, struct text key);

/* Not yet quoted: a glob that matches only `text`, and is no `tag:` or `hint:` selector. */
void learn_add_literal_glob(struct buf *out, struct text text);
