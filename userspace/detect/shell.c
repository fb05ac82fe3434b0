#include "detect/shell.h"

#include "base/macro.h"

static bool is_space(uint32_t code_point)
{
    switch (code_point) {
    case '\t' ... '\r':
    case 0x1c ... ' ':
    case 0x85:
    case 0xa0:
    case 0x1680:
    case 0x2000 ... 0x200a:
    case 0x2028:
    case 0x2029:
    case 0x202f:
    case 0x205f:
    case 0x3000:
    case 0xfeff:
        return true;
    default:
        return false;
    }
}

/* Takes one character off the front, and returns whether it was white space. */
static bool take_character(struct text *text)
{
    uint32_t code_point = 0;
    size_t len = utf8_decode(*text, &code_point);

    *text = text_skip(*text, MAX(len, 1));
    return len && is_space(code_point);
}

bool shell_has_metacharacter(struct text text)
{
    bool after_brace = false;
    uint8_t previous = ' ';

    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];
        if (byte < ' ' || byte == 0x7f || strchr(";&|<>()$`\\\"'*?[]", byte))
            return true;
        if (previous == ' ' && (byte == '#' || byte == '~'))
            return true;
        /* Braces expand only around a list or a range, so stash@{0} is plain text. */
        if (after_brace && (byte == ',' || (byte == '.' && previous == '.')))
            return true;
        after_brace |= byte == '{';
        previous = byte;
    }
    return false;
}

bool shell_has_option(struct text text)
{
    for (bool starts_word = true; text.len; starts_word = take_character(&text))
        if (starts_word && text.ptr[0] == '-')
            return true;
    return false;
}

struct text shell_trim(struct text text)
{
    struct text kept = { text.ptr, 0 };

    while (text.len) {
        const char *start = text.ptr;
        if (take_character(&text))
            continue;
        if (kept.len == 0)
            kept.ptr = start;
        kept.len = text.ptr - kept.ptr;
    }
    return kept;
}
