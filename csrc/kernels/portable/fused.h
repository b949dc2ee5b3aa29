// A float64 multiply-add with one rounding, to nearest even, for a CPU that has no instruction for
// it. The compiler's own routine is one bit off for some sums near a power of two or a tie.
#pragma once

typedef unsigned __int128 wide_digits;

// A size of `digits` times 2 to the `exponent`.
typedef struct {
    wide_digits digits;
    int exponent;
} wide_size;

// With the leading digit at bit 52.
INLINE wide_size size_of(double x) {
    const uint64_t bits = __builtin_bit_cast(uint64_t, x) << 1 >> 1, leading = 1ull << 52;
    if (bits >= leading) return (wide_size){bits % leading + leading, (int)(bits >> 52) - 1075};
    const int shift = __builtin_clzll(bits) - 11;
    return (wide_size){bits << shift, -1074 - shift};
}

// The last bit is set if anything was lost, which is all that rounding needs to know of it.
INLINE wide_digits shifted_down(wide_digits x, int shift) {
    return shift > 127 ? 1 : x >> shift | (x >> shift << shift != x);
}

INLINE double power_of_two(int exponent) {
    return __builtin_bit_cast(double, (uint64_t)(MIN(exponent, 1023) + 1023) << 52);
}

[[gnu::noinline]] static double fused(double x, double y, double z) {
    if (x == 0 || y == 0 || !__builtin_isfinite(x) || !__builtin_isfinite(y)) return x * y + z;
    if (z == 0) return x * y;
    if (!__builtin_isfinite(z)) return z;
    const wide_size left = size_of(x), right = size_of(y), old = size_of(z);
    // Both terms get their leading digit at about bit 124.
    const int of_product = left.exponent + right.exponent - 19, of_old = old.exponent - 72;
    const int exponent = MAX(of_product, of_old);
    const __int128 product = shifted_down(left.digits * right.digits << 19, exponent - of_product);
    const __int128 other = shifted_down(old.digits << 72, exponent - of_old);
    const __int128 total = ((x < 0) != (y < 0) ? -product : product) + (z < 0 ? -other : other);
    if (total == 0) return 0;

    const wide_digits size = total < 0 ? -total : total;
    const int top = 127 - __builtin_clzg(size), last = MAX(exponent + top - 52, -1074);
    const int spare = last - exponent - 2;
    const uint64_t quarters = spare >= 0 ? shifted_down(size, spare) : size << -spare;
    const double rounded = (double)(int64_t)((quarters + 1 + (quarters >> 2 & 1)) >> 2);
    return (total < 0 ? -rounded : rounded) * power_of_two(last / 2) *
           power_of_two(last - last / 2);
}
