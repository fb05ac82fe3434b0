#include "audit/emit.h"

static void separate(struct buf *out)
{
    if (out->len && !strchr("{[:", out->ptr[out->len - 1]))
        buf_add_char(out, ',');
}

void emit_name(struct buf *out, struct text name)
{
    separate(out);
    buf_add_json_string(out, name);
    buf_add_char(out, ':');
}

static void begin_value(struct buf *out, const char *name)
{
    if (name)
        emit_name(out, text_of(name));
    else
        separate(out);
}

void emit_open(struct buf *out, const char *name, const char *opening)
{
    begin_value(out, name);
    buf_add_string(out, opening);
}

void emit_text(struct buf *out, const char *name, struct text text)
{
    begin_value(out, name);
    buf_add_json_string(out, text);
}

void emit_number(struct buf *out, const char *name, uint64_t number)
{
    begin_value(out, name);
    buf_add_uint(out, number);
}

void emit_flag(struct buf *out, const char *name, bool flag)
{
    begin_value(out, name);
    buf_add_string(out, flag ? "true" : "false");
}

void emit_known_text(struct buf *out, const char *name, struct text text)
{
    if (text.len)
        emit_text(out, name, text);
}

void emit_known_number(struct buf *out, const char *name, uint64_t number)
{
    if (number)
        emit_number(out, name, number);
}
