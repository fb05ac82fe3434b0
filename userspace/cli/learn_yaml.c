#include "cli/learn_yaml.h"

/* YAML takes a key of over 1,024 characters only after a question mark. */
#define LONGEST_SIMPLE_KEY 1000

void learn_add_quoted(struct buf *out, struct text text)
{
    buf_add_char(out, '"');
    while (text.len) {
        uint32_t c;
        size_t len = utf8_decode(text, &c);
        if (len == 0)
            buf_add_string(out, "\\ufffd");
        else if (c == '"' || c == '\\')
            buf_printf(out, "\\%c", c);
        else if (c >= ' ' && c <= '~')
            buf_add_char(out, (char)c);
        else if (c <= UINT16_MAX)
            buf_printf(out, "\\u%04x", c);
        else
            buf_printf(out, "\\U%08x", c);
        text = text_skip(text, MAX(len, 1));
    }
    buf_add_char(out, '"');
}

void learn_add_key(struct buf *out, int indent, struct text key)
{
    AUTO(buf_free) struct buf quoted = { 0 };

    learn_add_quoted(&quoted, key);
    if (quoted.len <= LONGEST_SIMPLE_KEY)
        buf_printf(out, "%*s%s:", indent, "", buf_string(&quoted));
    else
        buf_printf(out, "%*s? %s\n%*s:", indent, "", quoted.ptr, indent, "");
    out->failed |= quoted.failed;
}

void learn_add_literal_glob(struct buf *out, struct text text)
{
    if (text_starts_with(text, TEXT("tag:")) || text_starts_with(text, TEXT("hint:")))
        buf_add_char(out, '\\');
    for (size_t i = 0; i < text.len; i++) {
        if (strchr("*?\\", text.ptr[i]))
            buf_add_char(out, '\\');
        /* A glob may not end in a line break. */
        buf_add(out, text.ptr[i] == '\n' && i + 1 == text.len ? "?" : &text.ptr[i], 1);
    }
}
