// NEON, with dot products and 16-bit sums where the build enables DotProd, BF16 or FP16.
#pragma once

#include <arm_neon.h>

#define VECTOR_BYTES 16
#define IN_VECTOR_REGISTER "+w"
#define TILE_ROWS 8
#define TILE_VECTORS 3
// A packed column of A is loaded as whole vectors, and each multiply names its lane.
#define MULTIPLIES_BY_LANE 1

typedef sum vector __attribute__((vector_size(VECTOR_BYTES)));

#include "../simd/base/unmasked.h"

// Each 32-bit word of the result is the one of `low` and `high` that its WORD_PICK names.
#define WORD_PICK(index) (0x03020100 + (index) * 0x04040404)
INLINE vector pick_words(vector low, vector high, vector picks) {
    return (vector)vqtbl2q_u8((uint8x16x2_t){{(uint8x16_t)low, (uint8x16_t)high}},
                              (uint8x16_t)picks);
}

INLINE vector multiply_add(vector sums, vector a, vector b) {
#if SUM_IS_FLOAT && SUM_BYTES == 2
    return (vector)vfmaq_f16((float16x8_t)sums, (float16x8_t)b, (float16x8_t)a);
#elif SUM_IS_FLOAT && SUM_BYTES == 4
    return vfmaq_f32(sums, b, a);
#elif SUM_IS_FLOAT
    return vfmaq_f64(sums, b, a);
#else
    return sums + b * a;
#endif
}

#if defined(TYPE_bf16) && defined(__ARM_FEATURE_BF16)
#define GROUP 2
INLINE vector dot_add(vector sums, vector a, vector b) {
    return vbfdotq_f32(sums, (bfloat16x8_t)b, (bfloat16x8_t)a);
}
#ifndef UNSPECIALISED
// The compiler does not find this form by itself, and spills the tile to make room for copies.
#define DOT_ADD_LANE(sums, a, lane, b)                                                             \
    __asm__("bfdot %0.4s, %1.8h, %2.2h[%3]" : "+w"(sums) : "w"(b), "w"(a), "i"(lane))
#endif
#elif defined(TYPE_i8) && defined(__ARM_FEATURE_DOTPROD)
#define GROUP 4
#define DOT_A_IS_UNSIGNED false
INLINE vector dot_add(vector sums, vector a, vector b) {
    return (vector)vdotq_s32((int32x4_t)sums, (int8x16_t)b, (int8x16_t)a);
}
#endif

#if defined(TYPE_rounding) && defined(__ARM_FEATURE_DOTPROD)
#define HAS_BYTE_DOT
INLINE vector add_byte_dots(vector sums, vector codes, vector x) {
    return (vector)vdotq_s32((int32x4_t)sums, (int8x16_t)codes, (int8x16_t)x);
}
#ifndef UNSPECIALISED
// The compiler does not find this form by itself.
#define ADD_BYTE_DOTS_LANE(sums, codes, x, lane)                                                   \
    __asm__("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(codes), "w"(x), "i"(lane))
#endif
#endif
