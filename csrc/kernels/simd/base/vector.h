// Vector operations, built on the few that an instruction set's isa.h supplies.
#pragma once

#include "../../arithmetic.h"
#include "element.h"

#include "isa.h"

#ifndef GROUP
#define GROUP 1
#define dot_add multiply_add
#endif

#ifndef IS_FUSED
#define IS_FUSED 1
#endif

#define LANES (VECTOR_BYTES / SUM_BYTES)
#define VECTOR_ELEMENTS (LANES / PARTS)
#define CACHE_LINE 64

// The portable backend, and the build with undefined-behaviour checks, make do with one copy of a
// loop for all its shapes, which compiles far sooner.
#ifdef UNSPECIALISED
#define FOR_EACH_SHAPE static __attribute__((noinline, unused))
#else
#define FOR_EACH_SHAPE INLINE
#endif

// Shuffles need their indices spelled out: EACH_LANE(f, x) is f(0, x), f(1, x) and so on.
#define LANES_2(f, x, i) f(i, x), f(i + 1, x)
#define LANES_4(f, x, i) LANES_2(f, x, i), LANES_2(f, x, i + 2)
#define LANES_8(f, x, i) LANES_4(f, x, i), LANES_4(f, x, i + 4)
#define LANES_16(f, x, i) LANES_8(f, x, i), LANES_8(f, x, i + 8)
#if LANES == 2
#define EACH_LANE(f, x) LANES_2(f, x, 0)
#elif LANES == 4
#define EACH_LANE(f, x) LANES_4(f, x, 0)
#elif LANES == 8
#define EACH_LANE(f, x) LANES_8(f, x, 0)
#elif LANES == 16
#define EACH_LANE(f, x) LANES_16(f, x, 0)
#else
#define EACH_LANE(f, x) LANES_16(f, x, 0), LANES_16(f, x, 16)
#endif
#define SHUFFLE(a, b, index, x) __builtin_shufflevector(a, b, EACH_LANE(index, x))

#define SAME(i, x) (x)
#define LANE_NUMBER(i, _) (i)
#define ALTERNATE(i, odd) ((i) % 2 ? (odd) : 0)
#define LANE_AFTER(i, distance) (((i) + (distance)) % LANES)
#define NEIGHBOUR(i, _) ((i) ^ 1)
#define ODD_FROM_SECOND(i, _) ((i) + ALTERNATE(i, LANES))
#define EVERY_OTHER(i, first) (2 * (i) + (first))
#define ZIP_WORDS(i, first) ((first) + (i) / 2 + ALTERNATE(i, LANES))
#define ZIP_PAIRS(i, first) ((first) + (i) / 4 * 2 + (i) % 2 + ALTERNATE((i) / 2, LANES))

INLINE vector splat(sum x) { return (vector){EACH_LANE(SAME, x)}; }

// The first `bytes` bytes of a vector; a load zeroes the rest.
INLINE vector load_bytes(const char *from, int64_t bytes) {
    if (!__builtin_constant_p(bytes) || (bytes & (bytes - 1))) return load_partial(from, bytes);
    vector v = {0};
    __builtin_memcpy(&v, from, bytes);
    return v;
}

INLINE void store_bytes(char *to, vector v, int64_t bytes) {
    if (__builtin_constant_p(bytes) && !(bytes & (bytes - 1)))
        __builtin_memcpy(to, &v, bytes);
    else
        store_partial(to, v, bytes);
}

INLINE vector load(const char *from) { return load_bytes(from, VECTOR_BYTES); }
INLINE void store(char *to, vector v) { store_bytes(to, v, VECTOR_BYTES); }

INLINE vector broadcast(const char *word) {
    sum x;
    __builtin_memcpy(&x, word, sizeof x);
    return splat(x);
}

INLINE sum add_lanes(vector v) {
    if (LANES > 16) v += SHUFFLE(v, v, LANE_AFTER, 16);
    if (LANES > 8) v += SHUFFLE(v, v, LANE_AFTER, 8);
    if (LANES > 4) v += SHUFFLE(v, v, LANE_AFTER, 4);
    if (LANES > 2) v += SHUFFLE(v, v, LANE_AFTER, 2);
    return v[0] + v[1];
}

// Leaves the totals of `count` vectors side by side, from the first lane of the first on. Each is
// added up in the same order, wherever it stands.
INLINE void add_up_lanes(vector sums[], const int count) {
#pragma unroll
    for (int width = 1; width < LANES; width *= 2) {
        const int left = CEIL_DIV(count, width);
#pragma unroll
        for (int i = 0; i < count; i += 2) {
            if (i >= left) continue;
            const vector a = sums[i], b = sums[MIN(i + 1, left - 1)];
            sums[i / 2] = SHUFFLE(a, b, EVERY_OTHER, 0) + SHUFFLE(a, b, EVERY_OTHER, 1);
        }
    }
}

INLINE vector swap_parts(vector v) { return SHUFFLE(v, v, NEIGHBOUR, 0); }
INLINE vector conjugate(vector v) { return SHUFFLE(v, -v, ODD_FROM_SECOND, 0); }
INLINE vector times_i(vector v) { return swap_parts(conjugate(v)); }

// sums + v * (real + i imaginary), of which a real type takes the first term. The factor takes the
// sign of i i, because it usually meets many vectors.
INLINE vector multiply_add_element(vector sums, vector v, vector real, vector imaginary) {
    sums = multiply_add(sums, real, v);
    return PARTS == 2 ? multiply_add(sums, conjugate(-imaginary), swap_parts(v)) : sums;
}

// Takes an entry of `width` words from each of `size` vectors in turn, in log2(size) rounds.
INLINE void interleave(vector rows[], const int size, const int width) {
#pragma unroll
    for (int round = 1; round < size; round *= 2) {
        vector zipped[LANES];
#pragma unroll
        for (int i = 0; i < size / 2; i++) {
            const vector a = rows[i], b = rows[i + size / 2];
            zipped[2 * i] = width == 1 ? SHUFFLE(a, b, ZIP_WORDS, 0) : SHUFFLE(a, b, ZIP_PAIRS, 0);
            zipped[2 * i + 1] = width == 1 ? SHUFFLE(a, b, ZIP_WORDS, LANES / 2)
                                           : SHUFFLE(a, b, ZIP_PAIRS, LANES / 2);
        }
#pragma unroll
        for (int i = 0; i < size; i++) rows[i] = zipped[i];
    }
}

#define HALF (LANES / 2)
// One half of a vector, and then the same half of another.
#define JOIN_HALVES(i, first) ((first) + (i) % HALF + (i) / HALF * LANES)
// ZIP_WORDS and ZIP_PAIRS, on each half of the vectors by itself.
#define ZIP_HALF_WORDS(i, first) ((i) / HALF * HALF + ZIP_WORDS((i) % HALF, first))
#define ZIP_HALF_PAIRS(i, first) ((i) / HALF * HALF + ZIP_PAIRS((i) % HALF, first))

// AVX2 has no zip of whole vectors. So the square's quarters change places, and then each is
// transposed where it lies.
INLINE void transpose_by_halves(vector rows[LANES], const int width) {
    const int size = HALF / width;
#pragma unroll
    for (int i = 0; i < size; i++) {
        const vector a = rows[i], b = rows[i + size];
        rows[i] = SHUFFLE(a, b, JOIN_HALVES, 0);
        rows[i + size] = SHUFFLE(a, b, JOIN_HALVES, HALF);
    }
#pragma unroll
    for (int round = 1; round < size; round *= 2) {
        vector zipped[LANES];
#pragma unroll
        for (int i = 0; i < size; i++) {
            const int first = i / (size / 2) * size + i % (size / 2);
            const vector a = rows[first], b = rows[first + size / 2];
            zipped[2 * i] =
                width == 1 ? SHUFFLE(a, b, ZIP_HALF_WORDS, 0) : SHUFFLE(a, b, ZIP_HALF_PAIRS, 0);
            zipped[2 * i + 1] = width == 1 ? SHUFFLE(a, b, ZIP_HALF_WORDS, HALF / 2)
                                           : SHUFFLE(a, b, ZIP_HALF_PAIRS, HALF / 2);
        }
#pragma unroll
        for (int i = 0; i < 2 * size; i++) rows[i] = zipped[i];
    }
}

// Of a square whose entries are `width` words each.
INLINE void transpose(vector rows[LANES], const int width) {
    if (VECTOR_BYTES == 32) return transpose_by_halves(rows, width);
    interleave(rows, LANES / width, width);
}

// Asks for a line without waiting for it: into L1, or only as far as L2.
INLINE void prefetch_near(const char *line) { __builtin_prefetch(line, 0, 3); }
INLINE void prefetch_far(const char *line) { __builtin_prefetch(line, 0, 2); }
