// Vectors of words, and the ways in which they enter and leave ZA.
#pragma once

#include <arm_sme.h>

#include "../arithmetic.h"
#include "element.h"

// Only an entry switches modes, by calling one OUTLINED function. The entry itself then holds no
// vector, so its prologue needs no SVE instruction, which Apple's cores refuse outside streaming
// mode.
#define STREAMING __arm_streaming __arm_inout("za")
#define ENTRY __arm_new("za") static
#define OUTLINED static __attribute__((noinline))

#define VECTOR_BYTES ((int64_t)svcntsb())
#define LANES (VECTOR_BYTES / WORD_BYTES)
#define QUAD_BYTES (4 * VECTOR_BYTES)
#define CACHE_LINE 128

// The names of intrinsics and types hold the width of their elements.
#define PASTE(before, bits, after) before##bits##after
#define SIZED(before, bits, after) PASTE(before, bits, after)
#define WORDS(before, after) SIZED(before, WORD_BITS, after)
#define VALUES(before, after) SIZED(before, VALUE_BITS, after)

typedef WORDS(uint, _t) word;
typedef WORDS(svuint, _t) vector;
typedef WORDS(svuint, x2_t) pair;
typedef WORDS(svuint, x4_t) quad;
#define as_words WORDS(svreinterpret_u, )
#define as_floats WORDS(svreinterpret_f, )
#define splat WORDS(svdup_u, )
#define ONE_BITS                                                                                   \
    ((word)(WORD_BITS == 64 ? 0x3ffull << 52 : WORD_BITS == 32 ? 0x7f << 23 : 0xf << 10))
#define SIGN_BIT ((word)1 << (WORD_BITS - 1))

// Tile and tuple indices must be literals, so a folded choice stands in for a variable.
#define ON_TILE(tile, intrinsic, ...)                                                              \
    ((tile) == 0   ? intrinsic(0, __VA_ARGS__)                                                     \
     : (tile) == 1 ? intrinsic(1, __VA_ARGS__)                                                     \
     : (tile) == 2 ? intrinsic(2 % TILES, __VA_ARGS__)                                             \
                   : intrinsic(3 % TILES, __VA_ARGS__))

INLINE vector part(quad q, int i) STREAMING {
    return i == 0 ? svget4(q, 0) : i == 1 ? svget4(q, 1) : i == 2 ? svget4(q, 2) : svget4(q, 3);
}

// Predicates count bytes, which suits words of every width.
INLINE svbool_t first_bytes(int64_t count) STREAMING { return svwhilelt_b8_s64(0, count); }
INLINE svcount_t first_bytes_of_quad(int64_t count) STREAMING {
    return svwhilelt_c8_s64(0, count, 4);
}

INLINE svbool_t bytes_between(int64_t first, int64_t end) STREAMING {
    return svnot_z(first_bytes(end), first_bytes(first));
}

// The loads from an operand go by scalars, so that they stop exactly at its edge.
#if GROUP == 1
typedef word scalar;
#elif SCALAR_BYTES == 2
typedef uint16_t scalar;
#else
typedef uint8_t scalar;
#endif

INLINE vector load(const char *from, svbool_t active) STREAMING {
    return as_words(svld1(active, (const scalar *)from));
}

INLINE pair load_pair(const char *from, svcount_t active) STREAMING {
    return as_words(svld1_x2(active, (const scalar *)from));
}

INLINE quad load_quad(const char *from, svcount_t active) STREAMING {
    return as_words(svld1_x4(active, (const scalar *)from));
}

INLINE quad load_packed(const char *from) STREAMING {
    return svld1_x4(svptrue_c8(), (const word *)from);
}

INLINE void store_quad(char *to, quad q, svcount_t active) STREAMING {
    svst1(active, (word *)to, q);
}
INLINE void store_packed(char *to, quad q) STREAMING { store_quad(to, q, svptrue_c8()); }

// The core issues these, and the unit then finds the lines in L2.
INLINE void prefetch_quad(const char *from) STREAMING {
    __builtin_prefetch(from, 0, 2);
    __builtin_prefetch(from + CACHE_LINE, 0, 2);
}

// Row r of tile t is vector r * WORD_BYTES + t of ZA, so one move carries a row of adjacent tiles.
INLINE quad read_row(int64_t row) STREAMING {
    return as_words(svread_hor_za8_u8_vg4(0, row * WORD_BYTES));
}

INLINE void write_row(int64_t row, quad q) STREAMING {
    svwrite_hor_za8_vg4(0, row * WORD_BYTES, svreinterpret_u8(q));
}

// Moves the first `bytes` of a row of `width` (two or four) tiles, from `tile` on.
INLINE void load_row(int tile, int width, int64_t row, const char *from, int64_t bytes) STREAMING {
    if (width == 4) return write_row(row, load_quad(from, first_bytes_of_quad(bytes)));
    const pair p = load_pair(from, first_bytes_of_quad(bytes));
    svwrite_hor_za8_vg2(0, row * WORD_BYTES + tile, svreinterpret_u8(p));
}

INLINE void store_row(int tile, int width, int64_t row, char *to, int64_t bytes) STREAMING {
    if (width == 4) return store_quad(to, read_row(row), first_bytes_of_quad(bytes));
    const pair p = as_words(svread_hor_za8_u8_vg2(0, row * WORD_BYTES + tile));
    svst1(first_bytes_of_quad(bytes), (word *)to, p);
}

// Which of a type's outer products to issue. For bytes, the bits name the unsigned operands.
typedef enum { ADD = 0, SUBTRACT = 1, UNSIGNED_A = 1, UNSIGNED_B = 2 } product_kind;

INLINE void outer_product(int tile, svbool_t rows, vector a, vector b, [[maybe_unused]] int kind)
    STREAMING {
    const svbool_t all = svptrue_b8();
#if defined(TYPE_i8)
    const svint8_t sa = svreinterpret_s8(a), sb = svreinterpret_s8(b);
    const svuint8_t ua = svreinterpret_u8(a), ub = svreinterpret_u8(b);
    if (kind == ADD) return ON_TILE(tile, svmopa_za32_m, rows, all, sa, sb);
    if (kind == UNSIGNED_A) return ON_TILE(tile, svusmopa_za32_m, rows, all, ua, sb);
    if (kind == UNSIGNED_B) return ON_TILE(tile, svsumopa_za32_m, rows, all, sa, ub);
    ON_TILE(tile, svmopa_za32_m, rows, all, ua, ub);
#elif defined(TYPE_f16)
    ON_TILE(tile, svmopa_za32_m, rows, all, svreinterpret_f16(a), svreinterpret_f16(b));
#elif defined(TYPE_bf16)
    ON_TILE(tile, svmopa_za32_m, rows, all, svreinterpret_bf16(a), svreinterpret_bf16(b));
#else
    if (kind == SUBTRACT)
        return ON_TILE(tile, WORDS(svmops_za, _m), rows, all, as_floats(a), as_floats(b));
    ON_TILE(tile, WORDS(svmopa_za, _m), rows, all, as_floats(a), as_floats(b));
#endif
}

// One vector of A against four of B, a tile each.
INLINE void outer_products(svbool_t rows, vector a, quad b, int kind) STREAMING {
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) outer_product(tile, rows, a, part(b, tile), kind);
}

#if SUM_IS_FLOAT
// ZA also adds up groups of four vectors, far faster than the Z registers do.
#define GROUPS (VECTOR_BYTES / 4)
#define read_group SIZED(svread_za, WORD_BITS, WORDS(_u, _vg1x4))
#define write_group WORDS(svwrite_za, _vg1x4)
#define multiply_add_group(group, a, b) WORDS(svmla_za, _vg1x4)(group, as_floats(a), as_floats(b))

// Adding to -0 leaves every value as it is, the sign of a zero included.
INLINE quad negative_zeros(void) STREAMING {
    const vector zeros = splat(SIGN_BIT);
    return svcreate4(zeros, zeros, zeros, zeros);
}
#endif

#if PARTS == 2
INLINE vector conjugate(vector v) STREAMING {
    return sveor_m(WORDS(svtrn1_b, )(svpfalse(), svptrue_b8()), v, SIGN_BIT);
}

INLINE vector times_i(vector v) STREAMING {
#if WORD_BITS == 32
    return as_words(svrevw_x(svptrue_b8(), svreinterpret_u64(conjugate(v))));
#else
    return svrevd_x(svptrue_b8(), conjugate(v));
#endif
}

INLINE quad quad_times_i(quad q) STREAMING {
    return svcreate4(times_i(part(q, 0)), times_i(part(q, 1)), times_i(part(q, 2)),
                     times_i(part(q, 3)));
}
#endif
