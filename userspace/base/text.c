#include "base/text.h"

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

bool text_take_number(struct text *text, size_t max_digits, uint64_t *ret)
{
    size_t len = 0;

    *ret = 0;
    while (len < text->len && len < max_digits && text->ptr[len] >= '0' && text->ptr[len] <= '9')
        *ret = 10 * *ret + (text->ptr[len++] - '0');
    *text = text_skip(*text, len);
    return len > 0;
}

struct text text_clip(struct text text, size_t limit)
{
    if (text.len <= limit)
        return text;
    for (int i = 0; i < 3 && limit > 0 && is_continuation(text.ptr[limit]); i++)
        limit--;
    return (struct text){ text.ptr, limit };
}

size_t utf8_decode(struct text text, uint32_t *code_point)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };

    if (text.len == 0)
        return 0;
    uint8_t lead = text.ptr[0];
    if (lead < 0x80) {
        *code_point = lead;
        return 1;
    }
    size_t len = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (len == 0 || len > text.len)
        return 0;
    uint32_t value = lead & (0x7f >> len);
    for (size_t i = 1; i < len; i++) {
        if (!is_continuation(text.ptr[i]))
            return 0;
        value = value << 6 | (text.ptr[i] & 0x3f);
    }
    if (value < smallest[len] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return len;
}

bool text_is_utf8(struct text text)
{
    uint32_t code_point;

    for (size_t len; text.len; text = text_skip(text, len))
        if (!(len = utf8_decode(text, &code_point)))
            return false;
    return true;
}
