#include "wire/nested.h"

#include "base/macro.h"
#include "base/simd.h"

#ifdef __x86_64__

SIMD static inline __m256i find_line_ends(__m256i bytes)
{
    return vector_equal(bytes, '\n') | vector_equal(bytes, '\r');
}

/* Returns the bit of the closer that would bring `*depth` down to `floor`, or 0. */
SIMD static inline uint64_t follow_brackets(uint64_t openers, uint64_t closers, uint64_t *depth,
                                            uint64_t floor)
{
    uint64_t closed = 0;

    if (*depth - floor > (uint64_t)__builtin_popcountll(closers))
        closed = __builtin_popcountll(closers);
    else
        for (; closers; closers &= closers - 1) {
            uint64_t closer = closers & -closers;
            if (*depth + __builtin_popcountll(openers & (closer - 1)) - ++closed == floor) {
                *depth = floor + 1;
                return closer;
            }
        }
    *depth += __builtin_popcountll(openers) - closed;
    return 0;
}

SIMD size_t framer_skip_nested(struct framer *framer, struct text input, uint64_t floor)
{
    const __m256i to_brace = _mm256_set1_epi8('{' - '[');
    uint64_t depth = framer->depth, inside = -(uint64_t)framer->in_string;
    bool carry = framer->after_backslash;

    for (size_t at = 0;; at += BLOCK_BYTES) {
        uint64_t stops = 0;
        struct block block;
        if (input.len - at >= BLOCK_BYTES) {
            block = block_at(input.ptr + at);
        } else {
            char last[BLOCK_BYTES] = { 0 };
            block = block_at(memcpy(last, input.ptr + at, input.len - at));
            stops = UINT64_C(1) << (input.len - at);
        }

        uint64_t backslashes = block_find(block, '\\'), escaped = mask_escaped(backslashes, &carry);
        uint64_t quotes = block_find(block, '"') & ~escaped;
        uint64_t strings = mask_between(quotes) ^ inside;
        /* Outside a string a backslash escapes nothing, so the masks are wrong from there on. */
        stops |= backslashes & ~strings;
        if (!framer->spans_lines)
            stops |= mask_of(find_line_ends(block.low), find_line_ends(block.high));

        uint64_t outside = ~strings & ~stops & (stops - 1);
        if (outside) {
            struct block braces = { block.low | to_brace, block.high | to_brace };
            stops |= follow_brackets(block_find(braces, '{') & outside,
                                     block_find(braces, '}') & outside, &depth, floor);
        }
        if (stops) {
            unsigned stop = __builtin_ctzll(stops);
            framer->depth = depth;
            framer->in_string = strings >> stop & 1;
            framer->after_backslash = escaped >> stop & 1;
            return at + stop;
        }
        inside = -(strings >> 63);
    }
}

#else

size_t framer_skip_nested(UNUSED struct framer *framer, UNUSED struct text input,
                          UNUSED uint64_t floor)
{
    return 0;
}

#endif
