// What a rounding kernel computes, bit for bit. It multiplies float32 rows by quantised weights,
// whose groups have 16 rows or begin at multiples of 32.
//
// Each 32 elements of a row become a `rounded_group`. A segment is such a group, or half of one if
// the weights' groups have 16 rows. For each segment in turn, from a sum of 0 and in float32:
//
//     whole = the exact sum of q (code - code_offset)
//     shift = the offset, or -zero point * scale
//     sum = fma(fma(whole, scale, total of q * shift), the group's own scale, sum)
//
// A sum of zero ends as +0.
#pragma once

#include "arithmetic.h"

#define ROUNDED_STEPS 32
#define HALF_STEPS 16
#define SEGMENT_STEPS(weights) ((weights)->group_size == HALF_STEPS ? HALF_STEPS : ROUNDED_STEPS)

typedef struct {
    int32_t words[ROUNDED_STEPS / 4]; // q, from -127 to 127, in bytes
    float scale;
    int32_t totals[2]; // of each half's q
} rounded_group;

// q = x * (127 / largest), to the nearest even, and the scale is largest / 127. Under 2^-120 that
// factor would overflow, so q is 0. An infinity counts as the largest float for q, and its scale
// then makes the result infinite.
INLINE rounded_group round_group(const char *from, int64_t stride, int64_t count) {
    typedef float floats __attribute__((vector_size(4 * HALF_STEPS)));
    typedef int32_t words __attribute__((vector_size(4 * HALF_STEPS)));
    typedef int8_t bytes __attribute__((vector_size(HALF_STEPS)));
    const int32_t finite = 0x7f7fffff, least = 0x03800000, whole_bits = 0x4b400000;
    int32_t gathered[ROUNDED_STEPS];
    if (stride != 4 || count < ROUNDED_STEPS) {
#pragma nounroll
        for (int64_t p = 0; p < ROUNDED_STEPS; p++)
            gathered[p] = p < count ? *(const int32_t *)(from + p * stride) : 0;
        from = (const char *)gathered;
    }
    words x[2];
    __builtin_memcpy(x, from, sizeof x);
    // Sizes are ordered as their bits are, with NaN above all.
    const int32_t largest =
        __builtin_reduce_max(__builtin_elementwise_max(x[0] & INT32_MAX, x[1] & INT32_MAX));
    const float factor =
        largest < least ? 0 : 127 / __builtin_bit_cast(float, MIN(largest, finite));
    rounded_group group;
    group.scale = __builtin_bit_cast(float, largest) / 127;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const words size = __builtin_elementwise_min(x[half] & INT32_MAX, (words){} + finite);
        // Beside 1.5 * 2^23 a float has no bits left for a fraction.
        const words q =
            (words)((floats)(size | (x[half] & INT32_MIN)) * factor + 0x1.8p23f) - whole_bits;
        const bytes narrow = __builtin_convertvector(q, bytes);
        __builtin_memcpy(group.words + half * HALF_STEPS / 4, &narrow, sizeof narrow);
        group.totals[half] = __builtin_reduce_add(q);
    }
    return group;
}

// Every kernel reads the weights where they lie, so their "panels" begin with a copy of this.
#define WEIGHTS_NOTE_BYTES 128
static_assert(sizeof(kernel_narrow) <= WEIGHTS_NOTE_BYTES);

#define ROUNDING_TYPES                                                                             \
    .kr = 4, .a_type = PYSME_F32, .b_type = PYSME_F32, .sum_type = PYSME_F32,                      \
    .packed_a_type = PYSME_I8, .packed_b_type = PYSME_I8
