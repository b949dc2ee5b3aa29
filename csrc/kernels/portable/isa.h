// Plain C on the compiler's generic vectors, for a CPU with none of the other instruction sets.
#pragma once

#define VECTOR_BYTES 16
#define TILE_ROWS 4
#define TILE_VECTORS 2

typedef sum vector __attribute__((vector_size(VECTOR_BYTES)));

#include "../simd/base/unmasked.h"

// Without an instruction for it, a fused multiply-add is slow. Only what must have the same bits
// everywhere pays for that.
#if SUM_IS_FLOAT && SUM_BYTES == 4 && !defined(__ARM_FEATURE_FMA)
// The compiler's own routine rounds a subnormal result twice. Here the sum is taken in double, with
// its last bit set if anything was lost, after which rounding it to float is as good as the first
// time.
INLINE vector fused_multiply_add(vector sums, vector a, vector b) {
    typedef double doubles __attribute__((vector_size(2 * VECTOR_BYTES)));
    typedef int64_t masks __attribute__((vector_size(2 * VECTOR_BYTES)));
    const doubles term = __builtin_convertvector(a, doubles) * __builtin_convertvector(b, doubles);
    const doubles old = __builtin_convertvector(sums, doubles), total = term + old;
    const doubles added = total - term, lost = (term - (total - added)) + (old - added);
    const masks is_inexact = (lost < 0) | (lost > 0),
                was_rounded_up = is_inexact & ((lost < 0) ^ (total < 0));
    return __builtin_convertvector((doubles)(((masks)total + was_rounded_up) | (is_inexact & 1)),
                                   vector);
}
#elif SUM_IS_FLOAT && !defined(__ARM_FEATURE_FMA)
#include "fused.h"
INLINE vector fused_multiply_add(vector sums, vector a, vector b) {
    return (vector){fused(a[0], b[0], sums[0]), fused(a[1], b[1], sums[1])};
}
#elif SUM_IS_FLOAT
INLINE vector fused_multiply_add(vector sums, vector a, vector b) {
    return __builtin_elementwise_fma(a, b, sums);
}
#endif

#ifdef EXTENSION_fused
#define multiply_add fused_multiply_add
#else
#define IS_FUSED 0
INLINE vector multiply_add(vector sums, vector a, vector b) { return sums + a * b; }
#endif
