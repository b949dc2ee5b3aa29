// Comparing, choosing and dividing lane by lane, for the factorisations.
#pragma once

#include "vector.h"

#if SUM_BYTES == 4
typedef int32_t whole;
#else
typedef int64_t whole;
#endif
// Whole numbers as wide as the scalars. A comparison gives -1 where it holds, and else 0.
typedef whole wholes __attribute__((vector_size(VECTOR_BYTES)));

INLINE vector where(wholes first, vector x, vector y) {
    return (vector)((first & (wholes)x) | (~first & (wholes)y));
}

INLINE wholes whole_where(wholes first, wholes x, wholes y) { return (first & x) | (~first & y); }
INLINE bool anywhere(wholes flags) { return __builtin_reduce_or(flags < 0); }
INLINE vector absolute(vector v) { return __builtin_elementwise_abs(v); }
INLINE vector square_root(vector v) { return __builtin_elementwise_sqrt(v); }

// A reciprocal of a size between this and its own reciprocal has all its bits.
#define LEAST_INVERTIBLE ((sum)(SUM_BYTES == 4 ? 0x1p-120 : 0x1p-1000))

// Division is slow, and a bare reciprocal would leave x / x short of 1, and so hide that two rows
// are equal. One fused correction mends that.
INLINE vector quotient(vector x, vector size, vector reciprocal) {
    const vector q = x * reciprocal;
    return multiply_add(q, multiply_add(x, -q, size), reciprocal);
}

// Passes over a NaN in `x`.
INLINE vector larger(vector x, vector y) { return where(x > y, x, y); }

// Of lanes that are neither negative nor NaN, which are then ordered as their bits are.
INLINE sum largest_lane(vector v) {
    return __builtin_bit_cast(sum, __builtin_reduce_max((wholes)v));
}
