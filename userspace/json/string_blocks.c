/* Checks the inside of a string a block at a time. It only ever says how far all is well: naming a
 * fault is left to the scanner. */
#include "base/simd.h"
#include "json/internal.h"

#ifdef __x86_64__

/* Ill-formed starts of a UTF-8 character. Three nibbles decide each, as in Keiser and Lemire,
 * "Validating UTF-8 In Less Than One Instruction Per Byte". */
enum {
    LONG_2 = 1 << 0,    /* c0 or c1 */
    LONG_3 = 1 << 1,    /* e0, then below a0 */
    SURROGATE = 1 << 2, /* ed, then from a0 */
    LONG_4 = 1 << 3,    /* f0, then below 90 */
    BEYOND = 1 << 4,    /* f4, then from 90 */
    NO_LEAD = 1 << 5,   /* from f5 */
};

/* What one block leaves unfinished for the next. */
struct carry {
    bool escape;
    uint64_t digits;
};

SIMD static inline __m256i high_nibbles(__m256i bytes)
{
    return _mm256_srli_epi16(bytes, 4) & _mm256_set1_epi8(0xf);
}

/* Sets the top bit of each byte that is at least `least`, which is 0x80 or more. */
SIMD static inline __m256i at_least(__m256i bytes, uint8_t least)
{
    return _mm256_subs_epu8(bytes, _mm256_set1_epi8((char)(least - 0x80)));
}

/* Sets the top bit of each byte that cannot follow the three before it. */
SIMD static inline __m256i find_bad_utf8(const char *at)
{
    static const uint8_t by_lead_high[16] = {
        [0xc] = LONG_2, [0xe] = LONG_3 | SURROGATE, [0xf] = LONG_4 | BEYOND | NO_LEAD
    };
    static const uint8_t by_lead_low[16] = {
        [0] = LONG_2 | LONG_3 | LONG_4,
        [1] = LONG_2,
        [4] = BEYOND,
        [5 ... 0xc] = NO_LEAD,
        [0xd] = SURROGATE | NO_LEAD,
        [0xe ... 0xf] = NO_LEAD,
    };
    static const uint8_t by_second_high[16] = {
        [8] = LONG_2 | NO_LEAD | LONG_3 | LONG_4,
        [9] = LONG_2 | NO_LEAD | LONG_3 | BEYOND,
        [0xa ... 0xb] = LONG_2 | NO_LEAD | SURROGATE | BEYOND,
    };
    __m256i bytes = vector_at(at), before = vector_at(at - 1);
    __m256i continues = _mm256_cmpgt_epi8(_mm256_set1_epi8((char)0xc0), bytes);
    __m256i must_continue = at_least(before, 0xc0) | at_least(vector_at(at - 2), 0xe0) |
                            at_least(vector_at(at - 3), 0xf0);
    __m256i faults = vector_look_up(by_lead_high, high_nibbles(before)) &
                     vector_look_up(by_lead_low, before & _mm256_set1_epi8(0xf)) &
                     vector_look_up(by_second_high, high_nibbles(bytes));

    return (continues ^ must_continue) | _mm256_add_epi8(faults, _mm256_set1_epi8(0x7f));
}

SIMD static inline __m256i in_range(__m256i bytes, char first, char last)
{
    __m256i offsets = _mm256_sub_epi8(bytes, _mm256_set1_epi8(first));
    return _mm256_cmpeq_epi8(offsets,
                             _mm256_min_epu8(offsets, _mm256_set1_epi8((char)(last - first))));
}

SIMD static inline __m256i find_hex(__m256i bytes)
{
    return in_range(bytes, '0', '9') | in_range(bytes | _mm256_set1_epi8(0x20), 'a', 'f');
}

/* Those of b, f, n, r, t and the slash. */
SIMD static inline __m256i find_escape_letters(__m256i bytes)
{
    static const uint8_t letters[16] = {
        ['b' & 0xf] = 'b', ['f' & 0xf] = 'f', ['n' & 0xf] = 'n',
        ['t' & 0xf] = 't', ['/' & 0xf] = '/',
    };
    return _mm256_cmpeq_epi8(vector_look_up(letters, bytes), bytes) | vector_equal(bytes, 'r');
}

SIMD static inline __m256i find_bad_characters(const char *at)
{
    return find_bad_utf8(at) | in_range(vector_at(at), 0, ' ' - 1);
}

/* `escaped` lacks the quotes and backslashes. Sets `*digits` to those of \u escapes. */
SIMD static inline uint64_t find_bad_escapes(struct block block, uint64_t escaped,
                                             struct carry *carry, uint64_t *digits)
{
    uint64_t others =
        escaped & ~mask_of(find_escape_letters(block.low), find_escape_letters(block.high));

    *digits = carry->digits;
    if (!(others | *digits))
        return 0;
    uint64_t us = others & block_find(block, 'u');
    *digits |= us << 1 | us << 2 | us << 3 | us << 4;
    carry->digits = us >> 63 | us >> 62 | us >> 61 | us >> 60;
    return (others & ~us) | (*digits & ~mask_of(find_hex(block.low), find_hex(block.high)));
}

SIMD const char *json_skip_string_blocks(const char *at, const char *end, bool *has_escape)
{
    const char *start = at;
    struct carry carry = { 0 };
    uint64_t within_escapes = 0, any_backslashes = 0;

    for (; end - at >= BLOCK_BYTES; at += BLOCK_BYTES) {
        struct block block = block_at(at);
        uint64_t quotes = block_find(block, '"'), backslashes = block_find(block, '\\');
        uint64_t escaped = mask_escaped(backslashes, &carry.escape), digits;
        uint64_t faults =
            find_bad_escapes(block, escaped & ~(quotes | backslashes), &carry, &digits) |
            mask_of(find_bad_characters(at), find_bad_characters(at + BLOCK_BYTES / 2));
        uint64_t closers = quotes & ~escaped, own = closers ^ (closers - 1);

        if (faults & own)
            break;
        any_backslashes |= backslashes & own;
        if (closers) {
            *has_escape |= any_backslashes != 0;
            return at + __builtin_ctzll(closers);
        }
        within_escapes = escaped | digits;
    }
    *has_escape |= any_backslashes != 0;
    if (at == start)
        return at;
    /* The last character to begin may be unfinished. */
    at -= 1 + __builtin_clzll(~within_escapes);
    while ((*at & 0xc0) == 0x80)
        at--;
    return at;
}

#else

const char *json_skip_string_blocks(const char *at, UNUSED const char *end, UNUSED bool *has_escape)
{
    return at;
}

#endif
