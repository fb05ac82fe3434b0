#include "policy/base64.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

bool base64_decode(struct text text, enum base64_kind kind, struct buf *out)
{
    const char *alphabet = kind == BASE64_URL ? LETTERS "-_" : LETTERS "+/";
    unsigned bits = 0, bit_count = 0;

    buf_clear(out);
    if (kind == BASE64_PADDED) {
        if (text.len % 4)
            return false;
        for (int i = 0; i < 2 && text.len && text.ptr[text.len - 1] == '='; i++)
            text.len--;
    }
    for (size_t i = 0; i < text.len; i++) {
        const char *digit = memchr(alphabet, text.ptr[i], 64);
        if (!digit)
            return false;
        bits = bits << 6 | (unsigned)(digit - alphabet);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            buf_add_char(out, (char)(bits >> bit_count));
            bits &= (1U << bit_count) - 1;
        }
    }
    return bit_count < 6 && bits == 0 && !out->failed;
}
