/* Looks at 64 bytes at once, with AVX2. A mask has a bit for each byte, the first lowest. Whatever
 * is built on this only shortens the way: a portable path beside it gives the same answers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether this processor can run SIMD functions. Tests clear it to take the portable path. */
extern bool simd_enabled;

#define BLOCK_BYTES 64

#ifdef __x86_64__
#include <immintrin.h>

#define SIMD __attribute__((target("avx2,bmi,pclmul,popcnt")))

struct block {
    __m256i low, high;
};

SIMD static inline __m256i vector_at(const char *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
}

SIMD static inline __m256i vector_equal(__m256i bytes, char byte)
{
    return _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte));
}

/* Each byte's entry in a table of 16, by its low four bits; 0 if its top bit is set. */
SIMD static inline __m256i vector_look_up(const uint8_t table[16], __m256i bytes)
{
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table)),
                               bytes);
}

SIMD static inline struct block block_at(const char *bytes)
{
    return (struct block){ vector_at(bytes), vector_at(bytes + BLOCK_BYTES / 2) };
}

/* The top bit of each byte. */
SIMD static inline uint64_t mask_of(__m256i low, __m256i high)
{
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)_mm256_movemask_epi8(high) << 32;
}

SIMD static inline uint64_t block_find(struct block block, char byte)
{
    return mask_of(vector_equal(block.low, byte), vector_equal(block.high, byte));
}

/* The bytes that a backslash escapes. `*carry` says whether the first byte is one, and then whether
 * the next block's is. The method is from Langdale and Lemire, "Parsing Gigabytes of JSON per
 * Second": adding a run's first bit to the run marks where it ends. */
static inline uint64_t mask_escaped(uint64_t backslashes, bool *carry)
{
    const uint64_t even = UINT64_MAX / 3;
    uint64_t runs = backslashes & ~(uint64_t)*carry, followers = runs << 1 | *carry, even_runs;

    *carry = __builtin_add_overflow(runs & ~followers & ~even, runs, &even_runs);
    return (even ^ even_runs << 1) & followers;
}

/* From each odd-numbered bit of `marks` up to the next, which is left out. */
SIMD static inline uint64_t mask_between(uint64_t marks)
{
    return (uint64_t)_mm_cvtsi128_si64(
        _mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)marks), _mm_set1_epi8(-1), 0));
}
#endif
