/* Writes JSON piece by piece, and puts in the commas. A `name` of NULL is for an element. */
#pragma once

#include "base/buf.h"

/* `opening` is "{" or "[". Close with buf_add_char(). */
void emit_open(struct buf *out, const char *name, const char *opening);

void emit_text(struct buf *out, const char *name, struct text text);
void emit_number(struct buf *out, const char *name, uint64_t number);
void emit_flag(struct buf *out, const char *name, bool flag);

/* These add nothing for an empty text, or for 0. */
void emit_known_text(struct buf *out, const char *name, struct text text);
void emit_known_number(struct buf *out, const char *name, uint64_t number);

/* The name of a member, for one that is not a C string. Its value follows, as an element. */
void emit_name(struct buf *out, struct text name);

static inline void emit_string(struct buf *out, const char *name, const char *string)
{
    emit_text(out, name, text_of(string));
}
