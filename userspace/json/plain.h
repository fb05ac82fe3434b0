/* Shortcuts for the short, plain strings that most of a message is made of. */
#pragma once

#include "base/text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Skips ASCII that stands for itself in a string: a vector, a word, then a byte at a time. */
static inline const char *json_skip_plain(const char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 0xff;

#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                     _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        /* The comparison is signed, so it finds controls and non-ASCII bytes at once. */
        unsigned stops =
            _mm_movemask_epi8(_mm_or_si128(marks, _mm_cmpgt_epi8(_mm_set1_epi8(' '), bytes)));
        if (__builtin_expect(stops != 0, true))
            return at + (unsigned)__builtin_ctz(stops);
    }
#endif
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof(word));
        /* Each subtraction sets the top bit of a byte that is below what it takes away. */
        uint64_t marks = ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if ((word | marks | (word - ones * ' ')) & ones * 0x80)
            break;
    }
    while (at < end && (int8_t)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* What stands between a string's quotes. That is its value, unless it is `escaped`. */
#define JSON_SPELLING(string) ((struct text){ (string)->start + 1, (string)->len - 2 })

static inline bool ends_equal(const char *a, const char *b, size_t len, size_t width)
{
    return memcmp(a, b, width) == 0 && memcmp(a + len - width, b + len - width, width) == 0;
}

/* text_equal(), without a call for a name of the usual length. */
static inline bool json_names_equal(struct text a, struct text b)
{
    if (a.len != b.len)
        return false;
    if (a.len < 2 || a.len > 16)
        return text_equal(a, b);
    if (a.len >= 8)
        return ends_equal(a.ptr, b.ptr, a.len, 8);
    return a.len >= 4 ? ends_equal(a.ptr, b.ptr, a.len, 4) : ends_equal(a.ptr, b.ptr, a.len, 2);
}
