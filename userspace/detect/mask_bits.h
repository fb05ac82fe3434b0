/* Classifies 64 bytes at a time, into one bit for each. */
#pragma once

#include <stdint.h>
#include <string.h>

#define MASK_CHUNK 64

typedef uint8_t mask_lanes __attribute__((vector_size(16)));

/* Each lane is all ones or all zeroes. */
static inline uint64_t mask_bits_of(mask_lanes lanes)
{
#ifdef __SSE2__
    return __builtin_ia32_pmovmskb128((char __attribute__((vector_size(16))))lanes);
#else
    uint64_t halves[2], bit_of_lane = 0x8040201008040201, sum = 0x0101010101010101;

    memcpy(halves, &lanes, sizeof(halves));
    return (halves[0] & bit_of_lane) * sum >> 56 | (halves[1] & bit_of_lane) * sum >> 56 << 8;
#endif
}

/* `test` returns all ones in the lanes that it picks. */
static inline uint64_t mask_bits(const char *chunk, mask_lanes (*test)(mask_lanes))
{
    uint64_t bits = 0;

#pragma GCC unroll 4
    for (size_t at = 0; at < MASK_CHUNK; at += sizeof(mask_lanes)) {
        mask_lanes lanes;
        memcpy(&lanes, chunk + at, sizeof(lanes));
        bits |= mask_bits_of(test(lanes)) << at;
    }
    return bits;
}
