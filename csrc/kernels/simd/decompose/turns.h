// Rotations and reflections of small matrices, one in each lane.
//
// A lane that needs no rotation gets the identity when its neighbours need one. That can change
// the sign of a zero, so nothing here may depend on such a sign.
#pragma once

#include "../factor/lanes.h"

// Some elements of a matrix that lie `step` apart.
typedef struct {
    across *first;
    int64_t step, count;
} lane_line;

INLINE across *element_of(const lane_line x, int64_t i) { return x.first + i * x.step; }

INLINE lane_line column_of(across *a, int64_t rows, int64_t columns, int64_t j) {
    return (lane_line){a + j, columns, rows};
}

INLINE lane_line row_of(across *a, int64_t columns, int64_t i) {
    return (lane_line){a + i * columns, 1, columns};
}

INLINE lane_line part_of(const lane_line x, int64_t start, int64_t end) {
    return (lane_line){element_of(x, start), x.step, end - start};
}

INLINE across times_real(across x, vector factor) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) x.part[i] *= factor;
    return x;
}

INLINE across negated(const across x) { return times_real(x, splat(-1)); }

INLINE across conjugated_when(const bool wanted, const across x) {
    return wanted ? conjugated(x) : x;
}

INLINE vector plus_square(vector sums, const across x) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) sums = multiply_add(sums, x.part[i], x.part[i]);
    return sums;
}

INLINE vector largest_part(const across x) {
    return PARTS == 1 ? absolute(x.part[0])
                      : larger(absolute(x.part[0]), absolute(x.part[PARTS - 1]));
}

// The power of two that takes a size to between 1 and 2, or as near as one and its reciprocal can.
INLINE vector normaliser(vector size) {
    const vector infinity = splat(__builtin_inff()), least = splat(LEAST_INVERTIBLE);
    size = where(size < 1 / least, larger(size, least), 1 / least);
    return (vector)((wholes)splat(1) * 2 - ((wholes)size & (wholes)infinity));
}

// x and y become c x - conj(s) y and c y + s x.
typedef struct {
    vector c;
    across s;
    vector shift; // what the first diagonal element loses, and the second gains
} rotation;

// Makes [[first, overlap], [conj(overlap), second]] diagonal, in the lanes that are wanted.
INLINE rotation rotation_for(vector first, vector second, across overlap, wholes wanted) {
    overlap = across_where(wanted, overlap, (across){});
    const vector square = plus_square(splat(0), overlap);
    const vector half = where(wanted, (second - first) / 2, splat(1));
    const vector radius = square_root(multiply_add(square, half, half));
    const vector side = absolute(half) + radius;
    const vector reciprocal = 1 / square_root(multiply_add(square, side, side));
    const vector signed_reciprocal = where(half < 0, -reciprocal, reciprocal);
    const vector shift = square * signed_reciprocal * (reciprocal * (radius + radius));
    return (rotation){side * reciprocal, times_real(overlap, signed_reciprocal), shift};
}

// A line that is flagged holds the conjugates of what is to be rotated.
INLINE void rotate(const rotation r, lane_line x, const bool flips_x, lane_line y,
                   const bool flips_y) {
    const across minus_s = negated(r.s);
#pragma nounroll
    for (; x.count > 0; x.count--, x.first += x.step, y.first += y.step) {
        const across p = conjugated_when(flips_x, *x.first), q = conjugated_when(flips_y, *y.first);
        *x.first = conjugated_when(flips_x, minus_product(times_real(p, r.c), conjugated(r.s), q));
        *y.first = conjugated_when(flips_y, minus_product(times_real(q, r.c), minus_s, p));
    }
}

static void swap_where(wholes wanted, lane_line x, lane_line y) {
#pragma nounroll
    for (; x.count > 0; x.count--, x.first += x.step, y.first += y.step) {
        const across kept = *x.first;
        *x.first = across_where(wanted, *y.first, kept);
        *y.first = across_where(wanted, kept, *y.first);
    }
}

// Multiplies a line by the `normaliser` of its largest part, which it returns.
static vector normalise(const lane_line x) {
    vector largest = {};
    for (int64_t i = 0; i < x.count; i++)
        largest = larger(largest_part(*element_of(x, i)), largest);
    const vector factor = normaliser(largest);
    for (int64_t i = 0; i < x.count; i++) *element_of(x, i) = times_real(*element_of(x, i), factor);
    return factor;
}

INLINE vector length_of(const lane_line x) {
    vector squares = {};
    for (int64_t i = 0; i < x.count; i++) squares = plus_square(squares, *element_of(x, i));
    return square_root(squares);
}

// x -= tau v (v' x), where v begins with a 1 that is not stored.
static void reflect_by_lane(const lane_line v, const across tau, const lane_line x) {
    across overlap = negated(*x.first);
    for (int64_t i = 1; i < v.count; i++)
        overlap = minus_product(overlap, conjugated(*element_of(v, i)), *element_of(x, i));
    const across factor = minus_product((across){}, tau, overlap);
    *x.first = minus_product(*x.first, factor, (across){splat(1)});
    for (int64_t i = 1; i < v.count; i++)
        *element_of(x, i) = minus_product(*element_of(x, i), factor, *element_of(v, i));
}

// QR in LAPACK's form.
static void factor_qr_by_lane(across *a, int64_t rows, int64_t columns, across *taus) {
    for (int64_t j = 0; j < columns; j++) {
        const lane_line v = part_of(column_of(a, rows, columns, j), j, rows);
        const vector factor = normalise(v), length = length_of(v);
        const vector beta = where(v.first->part[0] < 0, length, -length);
        const vector safe_beta = where(length > 0, beta, splat(1));
        across head = *v.first;
        head.part[0] -= safe_beta;
        taus[j] = across_where(length > 0, over_real(head, -safe_beta), (across){});
        const across reciprocal = over_real(conjugated(head), -plus_square(splat(0), head));
        for (int64_t i = 1; i < v.count; i++)
            *element_of(v, i) = minus_product((across){}, *element_of(v, i), reciprocal);
        *v.first = (across){beta / factor};
        for (int64_t later = j + 1; later < columns; later++)
            reflect_by_lane(v, conjugated(taus[j]),
                            part_of(column_of(a, rows, columns, later), j, rows));
    }
}

// Multiplies the first rows of the first `count` columns of x, which has `sides`, by the Q of a.
static void apply_q_by_lane(across *a, int64_t rows, int64_t columns, const across *taus, across *x,
                            int64_t count, int64_t sides) {
    for (int64_t j = columns - 1; j >= 0; j--)
        for (int64_t side = 0; side < count; side++)
            reflect_by_lane(part_of(column_of(a, rows, columns, j), j, rows), taus[j],
                            part_of(column_of(x, rows, sides, side), j, rows));
}
