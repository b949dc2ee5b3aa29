// Conversions between the scalars that callers hold, packed words and sums.
#pragma once

#include "vector.h"

typedef scalar scalars __attribute__((vector_size(LANES * sizeof(scalar))));
typedef uint32_t bits32 __attribute__((vector_size(LANES * 4)));
typedef uint16_t bits16 __attribute__((vector_size(LANES * 2)));

// The byte dot products fix the signedness of their operands. An operand of the other kind is
// packed with its top bits flipped, which moves it by 128, and the tile corrects for that.
#ifdef DOT_A_IS_UNSIGNED
#define CORRECTS_OFFSETS 1
#else
#define CORRECTS_OFFSETS 0
#define DOT_A_IS_UNSIGNED false
#endif

// True value minus packed value.
INLINE int packed_offset(kernel_side side, bool is_unsigned) {
    const bool dot_is_unsigned = side == SIDE_A && DOT_A_IS_UNSIGNED;
    return CORRECTS_OFFSETS ? 128 * (is_unsigned - dot_is_unsigned) : 0;
}

INLINE scalars load_scalars(const char *from, int64_t count) {
    const vector raw = load_bytes(from, count * SCALAR_BYTES);
    scalars s;
    __builtin_memcpy(&s, &raw, sizeof s);
    return s;
}

// `count` adjacent scalars as sums, then zeros.
INLINE vector load_widened(const char *from, int64_t count, [[maybe_unused]] bool is_unsigned) {
    const scalars s = load_scalars(from, count);
#if defined(TYPE_bf16)
    return (vector)(__builtin_convertvector(s, bits32) << 16);
#elif defined(TYPE_i8)
    const sum sign = is_unsigned ? 0 : 0x80;
    return (__builtin_convertvector(s, vector) ^ sign) - sign;
#else
    return __builtin_convertvector(s, vector);
#endif
}

// The words for `count` scalars that are adjacent in depth, at most LANES * GROUP of them.
INLINE vector load_along_depth(const kernel_operand *operand, [[maybe_unused]] kernel_side side,
                               const char *from, int64_t count) {
#if GROUP == 1
    const vector v = load_widened(from, count, IS_UNSIGNED(*operand));
    return PARTS == 2 && operand->conjugate ? conjugate(v) : v;
#elif CORRECTS_OFFSETS
    const vector flips = splat(packed_offset(side, IS_UNSIGNED(*operand)) ? 0x80808080 : 0);
    return load_bytes(from, count) ^ load_bytes((const char *)&flips, count);
#elif defined(TYPE_i8)
    typedef uint8_t bytes __attribute__((vector_size(LANES * 2)));
    typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));
    const vector raw = load_bytes(from, count);
    const uint16_t sign = IS_UNSIGNED(*operand) ? 0 : 0x80;
    bytes low_bytes;
    __builtin_memcpy(&low_bytes, &raw, sizeof low_bytes);
    return (vector)((__builtin_convertvector(low_bytes, halves) ^ sign) - sign);
#else
    (void)operand;
    return load_bytes(from, count * SCALAR_BYTES);
#endif
}

// The words for `count` scalars in adjacent lanes, over `depth` elements: one group or less.
INLINE vector load_across_lanes(const kernel_operand *operand, kernel_side side, const char *from,
                                int64_t count, [[maybe_unused]] int64_t depth) {
#if GROUP == 1
    return load_along_depth(operand, side, from, count);
#else
    bits32 words = {0};
#pragma unroll
    for (int g = 0; g < GROUP; g++) {
        if (g >= depth) break;
        const char *row = from + g * operand->depth_stride;
        bits32 field = __builtin_convertvector(load_scalars(row, count), bits32);
        if (packed_offset(side, IS_UNSIGNED(*operand))) field ^= 0x80;
        if (SCALAR_BYTES * GROUP < SUM_BYTES)
            field = (bits32)load_widened(row, count, IS_UNSIGNED(*operand)) & 0xffff;
        words |= field << (g * 32 / GROUP);
    }
    return (vector)words;
#endif
}

#if SUM_IS_FLOAT && SUM_BYTES == 4
// Rounds to nearest even, and keeps a NaN from rounding up into an infinity or a zero.
INLINE bits16 to_bfloat16(vector sums) {
    const bits32 bits = (bits32)sums, is_nan = (bits32)(sums != sums);
    const bits32 rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return __builtin_convertvector((is_nan & (bits >> 16 | 0x40)) | (~is_nan & rounded), bits16);
}
#endif

// Sums as integers of `bytes` bytes or as the 16-bit input type, in the front of a vector.
INLINE vector shortened(vector sums, [[maybe_unused]] int64_t bytes) {
#if WIDENS
#if defined(TYPE_bf16)
    const scalars s = to_bfloat16(sums);
#else
    const scalars s = __builtin_convertvector(sums, scalars);
#endif
    if (bytes == SCALAR_BYTES) {
        __builtin_memcpy(&sums, &s, sizeof s);
    } else if (bytes == 2) {
        const bits16 halves = __builtin_convertvector((bits32)sums, bits16);
        __builtin_memcpy(&sums, &halves, sizeof halves);
    }
#endif
    return sums;
}

// The scalar at place `g` of a packed word of B.
INLINE scalar unpack_word(const char *word, [[maybe_unused]] int64_t g,
                          [[maybe_unused]] bool is_unsigned) {
    scalar s;
#if GROUP > 1
    __builtin_memcpy(&s, word + g * SUM_BYTES / GROUP, sizeof s);
    return packed_offset(SIDE_B, is_unsigned) ? s ^ 0x80 : s;
#elif defined(TYPE_bf16)
    __builtin_memcpy(&s, word + 2, sizeof s);
    return s;
#else
    s = (scalar)broadcast(word)[0];
    return s;
#endif
}
