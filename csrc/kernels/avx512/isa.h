// AVX-512 (F, BW, DQ, VL), with dot products where the build enables VNNI or BF16.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 64
#define IN_VECTOR_REGISTER "+v"
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define MASKS_ARE_FREE 1

typedef sum vector __attribute__((vector_size(VECTOR_BYTES)));

INLINE __mmask64 first_bytes(int64_t count) { return _bzhi_u64(~0ull, (unsigned)count); }

// Masked off or not, the upper half would often cross into another cache line.
INLINE bool is_known_short(int64_t bytes) {
    return __builtin_constant_p(bytes <= 32) && bytes <= 32;
}

INLINE vector load_partial(const char *from, int64_t bytes) {
    if (is_known_short(bytes))
        return (vector)_mm512_zextsi256_si512(_mm256_maskz_loadu_epi8(first_bytes(bytes), from));
    return (vector)_mm512_maskz_loadu_epi8(first_bytes(bytes), from);
}

INLINE void store_partial(char *to, vector v, int64_t bytes) {
    if (is_known_short(bytes))
        _mm256_mask_storeu_epi8(to, first_bytes(bytes), _mm512_castsi512_si256((__m512i)v));
    else
        _mm512_mask_storeu_epi8(to, first_bytes(bytes), (__m512i)v);
}

// Each 32-bit word of the result is the one of `low` and `high` that its WORD_PICK names.
#define WORD_PICK(index) (index)
INLINE vector pick_words(vector low, vector high, vector picks) {
    return (vector)_mm512_permutex2var_epi32((__m512i)low, (__m512i)picks, (__m512i)high);
}

INLINE vector multiply_add(vector sums, vector a, vector b) {
#if SUM_IS_FLOAT && SUM_BYTES == 4
    return _mm512_fmadd_ps(a, b, sums);
#elif SUM_IS_FLOAT
    return _mm512_fmadd_pd(a, b, sums);
#else
    return sums + a * b;
#endif
}

#if defined(TYPE_bf16) && defined(__AVX512BF16__)
#define GROUP 2
INLINE vector dot_add(vector sums, vector a, vector b) {
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
}
#elif defined(TYPE_i8) && defined(__AVX512VNNI__)
#define GROUP 4
#define DOT_A_IS_UNSIGNED true
INLINE vector dot_add(vector sums, vector a, vector b) {
    return (vector)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}
#elif defined(TYPE_i8)
// Bytes are widened to 16 bits, because the byte form of this instruction saturates.
#define GROUP 2
INLINE vector dot_add(vector sums, vector a, vector b) {
    return sums + (vector)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
#endif

// For the rounding kernel. Each word of `sums` gains four products of a code and a signed byte.
#ifdef TYPE_rounding
#define HAS_BYTE_DOT
#ifdef __AVX512VNNI__
#define CODES_ARE_UNSIGNED true
INLINE vector add_byte_dots(vector sums, vector codes, vector x) {
    return (vector)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)x);
}
#else
// The products of 32 nibbles fit in two 16-bit sums.
#define HAS_NIBBLE_DOT true
INLINE vector add_nibble_dots(vector sums, vector codes, vector x) {
    return (vector)_mm512_add_epi16((__m512i)sums,
                                    _mm512_maddubs_epi16((__m512i)codes, (__m512i)x));
}

INLINE vector total_of_nibble_dots(vector sums) {
    return (vector)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
}

// Two products of unsigned codes could overflow 16 bits, so each code gives its sign to x.
INLINE vector add_byte_dots(vector sums, vector codes, vector x) {
    const __m512i signed_x = _mm512_mask_sub_epi8((__m512i)x, _mm512_movepi8_mask((__m512i)codes),
                                                  _mm512_setzero_si512(), (__m512i)x);
    const __m512i pairs = _mm512_maddubs_epi16(_mm512_abs_epi8((__m512i)codes), signed_x);
    return (vector)_mm512_add_epi32((__m512i)sums, (__m512i)total_of_nibble_dots((vector)pairs));
}
#endif
#endif
