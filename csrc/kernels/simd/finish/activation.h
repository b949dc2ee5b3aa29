// Activations, to within a few ulp everywhere. They use only operations that IEEE 754 defines
// exactly, so every backend that fuses its multiply-adds gives the same bits.
#pragma once

#include "../base/vector.h"

// An activation is one long chain of dependent steps, so several vectors take each step together.
#define BUNDLE_VECTORS (TILE_ROWS * TILE_VECTORS >= 24 ? 4 : 2)
typedef sum bundle
    __attribute__((vector_size(BUNDLE_VECTORS * VECTOR_BYTES), aligned(VECTOR_BYTES)));
// No bundle ever passes through a real call.
#pragma clang diagnostic ignored "-Wpsabi"

INLINE bundle all(sum x) { return x - (bundle){}; }

INLINE bundle plus_product(bundle sums, bundle x, bundle y) {
#pragma unroll
    for (int v = 0; v < BUNDLE_VECTORS; v++)
        ((vector *)&sums)[v] =
            multiply_add(((vector *)&sums)[v], ((vector *)&x)[v], ((vector *)&y)[v]);
    return sums;
}

#if SUM_BYTES == 4
typedef int32_t masks __attribute__((vector_size(sizeof(bundle))));
#define BY_WIDTH(single, twice) ((sum)(single))
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
// Where Taylor's series for e^r, with |r| up to ln(2) / 2, falls below a tenth of an ulp.
#define EXP_DEGREE 7
#else
typedef int64_t masks __attribute__((vector_size(sizeof(bundle))));
#define BY_WIDTH(single, twice) (twice)
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define EXP_DEGREE 13
#endif

// From these sizes on, the result for a negative x is zero.
#define SILU_LIMIT BY_WIDTH(120, 800)
#define GELU_TANH_LIMIT BY_WIDTH(12, 23)
#define GELU_LIMIT BY_WIDTH(14.5, 39)

// With u = a / (a + 4), the normal distribution's tail beyond a is e^(-a a / 2) f(u) / (a + 4).
// This is the Chebyshev interpolant of f for a up to GELU_LIMIT, in falling powers of u - 1/2.
static const sum NORMAL_TAIL[] = {
#if SUM_BYTES == 4
    -0.0629673764, 0.0498692739, 0.200872147, -0.22550874, -0.240870813,
    0.966503516,   -1.49218405,  1.54854672,  -1.21579321, 0.755285139,
#else
    -0.0040489400853766094, 0.0001524534184043178, 0.014600397383010048, 0.0076433815487310514,
    -0.020022773818302007,  -0.020219586853956584, 0.0172806953870345,   0.033416965384225332,
    -0.010242164392720269,  -0.048487569258604431, 0.002928662920894914, 0.071975283011094474,
    -0.0019536553284212302, -0.11832054697952062,  0.034136129028876576, 0.20874476056196603,
    -0.22270031118352213,   -0.2412860468989779,   0.96634519825119147,  -1.4921748636775534,
    1.5485496029688754,     -1.2157932839437835,   0.75528513041575152,
#endif
};

INLINE bundle choose(masks first, bundle x, bundle y) {
    return (bundle)((first & (masks)x) | (~first & (masks)y));
}

// A NaN gives the limit too.
INLINE bundle size_up_to(bundle x, sum limit) {
    const bundle size = __builtin_elementwise_abs(x);
    return choose((masks)(size < limit), size, all(limit));
}

// What rounding took from the product of x and y.
INLINE bundle product_error(bundle x, bundle y, bundle product) {
    return IS_FUSED ? plus_product(-product, x, y) : __builtin_elementwise_fma(x, y, -product);
}

// A number as two factors that are both normal, so that it underflows only in the last multiply.
typedef struct {
    bundle first, power_of_two;
} two_factors;

// e^-(high + low). The low part matters, since an error in the exponent is one in the result.
INLINE two_factors exp_of_minus(bundle high, bundle low) {
    // Adding this leaves the nearest whole number in the last bits.
    const bundle shifter = all(BY_WIDTH(0x1.8p23, 0x1.8p52));
    const bundle shifted = plus_product(shifter, high, all(-1.4426950408889634)),
                 n = shifted - shifter;
    // ln(2), in a part short enough for an exact product, and the rest.
    bundle r = plus_product(-high, n, all(-BY_WIDTH(0x1.62e4p-1, 0x1.62e42feep-1)));
    r += plus_product(-low, n, all(-BY_WIDTH(1.4286068203094172e-6, 1.9082149292705877e-10)));

    double coefficient = 1;
#pragma unroll
    for (int i = 2; i <= EXP_DEGREE; i++) coefficient /= i;
    bundle series = all((sum)coefficient);
#pragma unroll
    for (int i = EXP_DEGREE; i > 0; i--) {
        coefficient *= i;
        series = plus_product(all(i <= 2 ? 1 : (sum)coefficient), series, r);
    }
    const masks exponent = (masks)shifted - (masks)shifter, half = exponent >> 1;
    return (two_factors){series * (bundle)((half + EXPONENT_BIAS) << FRACTION_BITS),
                         (bundle)((exponent - half + EXPONENT_BIAS) << FRACTION_BITS)};
}

// x / (1 + e^-y), for a y with the sign of x. `e` is e^-|y|.
INLINE bundle times_sigmoid(bundle x, bundle size, two_factors e) {
    const masks is_negative = (masks)(x < 0);
    const bundle quotient =
        choose(is_negative, -size * e.first, x) / plus_product(all(1), e.first, e.power_of_two);
    return quotient * choose(is_negative, e.power_of_two, all(1));
}

INLINE bundle silu(bundle x) {
    const bundle size = size_up_to(x, SILU_LIMIT);
    return times_sigmoid(x, size, exp_of_minus(size, all(0)));
}

// x (1 + tanh(y / 2)) / 2, where y = sqrt(8 / pi) (x + 0.044715 x^3) is kept to twice the
// precision.
INLINE bundle gelu_tanh(bundle x) {
    const bundle linear = all(BY_WIDTH(0x1.988454p+0, 0x1.9884533d43651p+0));
    const bundle cubic = all(BY_WIDTH(0x1.2444f2p-4, 0x1.2444f2a4d8b4bp-4));
    const bundle size = size_up_to(x, GELU_TANH_LIMIT), square = size * size;
    const bundle term = cubic * square, slope = linear + term, added = slope - linear;
    bundle lost = (linear - (slope - added)) + (term - added) + product_error(cubic, square, term);
    lost = plus_product(lost, cubic, product_error(size, size, square));
    lost += plus_product(all(BY_WIDTH(-0x1.857936p-25, -0x1.cbc0d30ebfd15p-54)), square,
                         all(BY_WIDTH(0x1.49b16ap-29, -0x1.6c843a29d1c70p-61)));
    const bundle y = size * slope;
    return times_sigmoid(x, size,
                         exp_of_minus(y, plus_product(product_error(size, slope, y), size, lost)));
}

// max(x, 0), less |x| times the tail beyond |x|.
INLINE bundle gelu(bundle x) {
    const bundle size = size_up_to(x, GELU_LIMIT), half = size * (sum)0.5, exponent = half * size;
    const two_factors e = exp_of_minus(exponent, product_error(half, size, exponent));
    const bundle u = size / (size + 4), centred = u - (sum)0.5;
    bundle tail = all(NORMAL_TAIL[0]);
#pragma unroll
    for (unsigned i = 1; i < sizeof NORMAL_TAIL / sizeof(sum); i++)
        tail = plus_product(all(NORMAL_TAIL[i]), tail, centred);
    return plus_product(choose((masks)(x < 0), all(-0.0), x), -(u * tail * e.first),
                        e.power_of_two);
}

INLINE bundle activated(bundle x, const int activation) {
    switch (activation) {
    case PYSME_RELU: return choose((masks)(x < 0), all(0), x);
    case PYSME_GELU: return gelu(x);
    case PYSME_GELU_TANH: return gelu_tanh(x);
    case PYSME_SILU: return silu(x);
    default: return x;
    }
}
