// AVX2 with FMA and F16C, with byte dot products where the build enables AVX-VNNI.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#define IN_VECTOR_REGISTER "+x"
#define TILE_ROWS 6
#define TILE_VECTORS 2

typedef sum vector __attribute__((vector_size(VECTOR_BYTES)));

INLINE __m256i first_words(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

// The masked moves go by 32-bit words, so a part of one takes the long way.
INLINE vector load_partial(const char *from, int64_t bytes) {
    if (SCALAR_BYTES >= 4 || bytes % 4 == 0)
        return (vector)_mm256_maskload_ps((const float *)from, first_words(bytes / 4));
    vector v = {0};
    __builtin_memcpy(&v, from, bytes);
    return v;
}

// In pieces, because a masked store is slow on cores such as AMD's Zen 3.
INLINE void store_partial(char *to, vector v, int64_t bytes) {
    if (SCALAR_BYTES < 4 && bytes % 4) return (void)__builtin_memcpy(to, &v, bytes);
    if (bytes == VECTOR_BYTES) return _mm256_storeu_ps((float *)to, (__m256)v);
    __m128 rest = _mm256_castps256_ps128((__m256)v);
    if (bytes & 16) _mm_storeu_ps((float *)to, rest), rest = _mm256_extractf128_ps((__m256)v, 1);
    if (bytes & 8)
        _mm_storeu_si64(to + (bytes & 16), (__m128i)rest), rest = _mm_movehl_ps(rest, rest);
    if (SCALAR_BYTES <= 4 && bytes & 4) _mm_storeu_si32(to + (bytes & 24), (__m128i)rest);
}

// Each 32-bit word of the result is the one of `low` and `high` that its WORD_PICK names.
#define WORD_PICK(index) ((index) | (index) / 8 << 31)
INLINE vector pick_words(vector low, vector high, vector picks) {
    return (vector)_mm256_blendv_ps(_mm256_permutevar8x32_ps((__m256)low, (__m256i)picks),
                                    _mm256_permutevar8x32_ps((__m256)high, (__m256i)picks),
                                    (__m256)picks);
}

INLINE vector multiply_add(vector sums, vector a, vector b) {
#if SUM_IS_FLOAT && SUM_BYTES == 4
    return _mm256_fmadd_ps(a, b, sums);
#elif SUM_IS_FLOAT
    return _mm256_fmadd_pd(a, b, sums);
#else
    return sums + a * b;
#endif
}

#if defined(TYPE_i8) && defined(__AVXVNNI__)
#define GROUP 4
#define DOT_A_IS_UNSIGNED true
INLINE vector dot_add(vector sums, vector a, vector b) {
    return (vector)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
}
#elif defined(TYPE_i8)
// Bytes are widened to 16 bits, because the byte form of this instruction saturates.
#define GROUP 2
INLINE vector dot_add(vector sums, vector a, vector b) {
    return sums + (vector)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}
#endif

// For the rounding kernel. Each word of `sums` gains four products of a code and a signed byte.
#ifdef TYPE_rounding
#define HAS_BYTE_DOT
#ifdef __AVXVNNI__
#define CODES_ARE_UNSIGNED true
INLINE vector add_byte_dots(vector sums, vector codes, vector x) {
    return (vector)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)codes, (__m256i)x);
}
#else
// The products of 32 nibbles fit in two 16-bit sums.
#define HAS_NIBBLE_DOT true
INLINE vector add_nibble_dots(vector sums, vector codes, vector x) {
    return (vector)_mm256_add_epi16((__m256i)sums,
                                    _mm256_maddubs_epi16((__m256i)codes, (__m256i)x));
}

INLINE vector total_of_nibble_dots(vector sums) {
    return (vector)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}

// Two products of unsigned codes could overflow 16 bits, so each code gives its sign to x.
INLINE vector add_byte_dots(vector sums, vector codes, vector x) {
    const __m256i signed_x = _mm256_sign_epi8((__m256i)x, (__m256i)codes);
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)codes), signed_x);
    return (vector)_mm256_add_epi32((__m256i)sums, (__m256i)total_of_nibble_dots((vector)pairs));
}
#endif
#endif
