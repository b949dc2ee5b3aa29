// The roots and vectors of a secular equation, with another root in each lane. Every sum is then a
// chain over the poles, whatever the width of a vector.
#pragma once

#include "../../contract/decompose.h"
#include "../base/select.h"

#define LANE_NUMBER(i, _) (i)
INLINE wholes numbers_from(int64_t first) { return (wholes){EACH_LANE(LANE_NUMBER, 0)} + first; }

INLINE vector load_at(const double *x, int64_t i) { return load((const char *)(x + i)); }
INLINE void store_at(double *x, int64_t i, vector v) { store((char *)(x + i), v); }

// From a root to a pole. It has all its digits even if they are close, since the origin is exact.
INLINE vector gap(const bool is_squared, vector pole, vector origin, vector offset) {
    return is_squared ? multiply_add(-offset, pole - origin, pole + origin)
                      : pole - origin - offset;
}

// Division is slow, so this many numbers share one.
#define SHARERS 4

INLINE void reciprocal_gaps(vector to[SHARERS], const bool is_squared, const double *poles,
                            vector origin, vector offset) {
    vector x[SHARERS];
#pragma unroll
    for (int i = 0; i < SHARERS; i++) x[i] = gap(is_squared, splat(poles[i]), origin, offset);
    const vector pairs[] = {x[0] * x[1], x[2] * x[3]}, all = 1 / (pairs[0] * pairs[1]);
#pragma unroll
    for (int i = 0; i < SHARERS; i++) to[i] = all * pairs[1 - i / 2] * x[i ^ 1];
}

// The function, its derivative, half its second derivative, and the sum of the sizes of its terms.
typedef struct {
    vector value, slope, bend, size;
} sample;

static sample sample_at(const kernel_secular *s, vector origin, vector offset) {
    sample f = {.value = splat(1), .size = splat(1)};
    for (int64_t j = 0; j < s->count; j += SHARERS) {
        vector reciprocals[SHARERS];
        reciprocal_gaps(reciprocals, s->is_squared, s->poles + j, origin, offset);
#pragma unroll
        for (int i = 0; i < SHARERS; i++) {
            const vector term = s->squares[j + i] * reciprocals[i], slope = term * reciprocals[i];
            f.value += term, f.size += absolute(term), f.slope += slope;
            f.bend = multiply_add(f.bend, slope, reciprocals[i]);
        }
    }
    return f;
}

// The root of c x^2 - a x + b that lies between the two poles of a model.
INLINE vector middle_root(vector a, vector b, vector c) {
    const vector root = square_root(absolute(a * a - 4 * b * c));
    return where(a > 0, 2 * b, a - root) / where(a > 0, a + root, 2 * c);
}

// Nearly every root takes two to five steps. From this many on, every other one halves the range in
// which it lies, and so none can take more than the second number.
#define TRUSTED_STEPS 12
#define MOST_STEPS 200

// Gragg's method: each step goes to the root of a model with only the two nearest poles, which has
// the function's value and first two derivatives.
static void solve_roots(const kernel_secular *s, int64_t first) {
    const vector below = load_at(s->poles, first), above = load_at(s->poles, first + 1);
    const vector span = gap(s->is_squared, above, below, splat(0));
    const vector middle = sample_at(s, below, span / 2).value;
    const wholes is_low = middle >= 0;
    const vector origin = where(is_low, below, above), to_other = where(is_low, span, -span);
    const vector lower = load_at(s->squares, first), upper = load_at(s->squares, first + 1);
    const vector rest = middle + 2 * (lower - upper) / span;
    vector guess =
        middle_root(rest * to_other + lower + upper, where(is_low, lower, upper) * to_other, rest);

    // The root lies between these distances from its origin.
    vector near = splat(0), far = span / 2, offset = to_other / 2;
    const vector sign = where(is_low, splat(1), splat(-1));
    // The error after a step is about the cube of its size.
    const double settled = s->is_single ? 0x1p-10 : 0x1p-19;
    wholes is_open = numbers_from(first) < s->count, is_last = {};
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        const wholes is_inside = (guess * sign > near) & (guess * sign <= far);
        const bool is_trusted = steps < TRUSTED_STEPS || steps % 2;
        if (!is_trusted || anywhere(is_open & ~is_inside)) {
            const vector halfway = where(near > 0, square_root(near * far), far * 0x1p-8);
            guess = where(is_trusted ? is_inside : is_inside & is_last, guess,
                          where(is_last, offset, halfway * sign));
        }
        offset = where(is_open, guess, offset);
        is_open &= ~is_last;
        if (!anywhere(is_open)) break;

        const sample f = sample_at(s, origin, offset);
        is_open &= absolute(f.value) > 0x1p-51 * f.size;
        const wholes is_beyond = f.value * sign > 0;
        far = where(is_beyond, offset * sign, far), near = where(is_beyond, near, offset * sign);
        const vector own = -offset, other = to_other - offset, both = own * other;
        const vector step = middle_root((own + other) * f.value - both * f.slope, both * f.value,
                                        f.value - (own + other) * f.slope + both * f.bend);
        guess = offset + step;
        is_last = (absolute(step) <= settled * absolute(offset)) | (far - near <= 0x1p-51 * far);
    }
    store_at(s->origins, first, origin);
    store_at(s->offsets, first, offset);
}

// Löwner's formula, with another pole in each lane (Gu and Eisenstat).
static void refit_poles(const kernel_secular *s, int64_t first) {
    const vector pole = load_at(s->poles, first);
    vector square = splat(1);
    for (int64_t i = 0; i < s->count;) {
        vector to_roots = splat(1), to_poles = splat(1);
        for (const int64_t end = MIN(i + SHARERS, s->count); i < end; i++) {
            to_roots *= gap(s->is_squared, pole, splat(s->origins[i]), splat(s->offsets[i]));
            const vector apart = gap(s->is_squared, pole, splat(s->poles[i]), splat(0));
            to_poles *= where(apart == 0, splat(1), apart);
        }
        square *= to_roots / to_poles;
    }
    const vector size = square_root(absolute(square));
    const vector z = __builtin_elementwise_copysign(size, load_at(s->z, first));
    store_at(s->z, first, where(numbers_from(first) < s->count, z, splat(0)));
}

static void measure_vectors(const kernel_secular *s, int64_t first) {
    const vector origin = load_at(s->origins, first), offset = load_at(s->offsets, first);
    vector squares[] = {splat(0), splat(1)}, edges[2] = {};
    for (int64_t j = 0; j < s->count; j += SHARERS) {
        vector reciprocals[SHARERS];
        reciprocal_gaps(reciprocals, s->is_squared, s->poles + j, origin, offset);
#pragma unroll
        for (int i = 0; i < SHARERS; i++) {
            const vector right = s->z[j + i] * reciprocals[i], left = right * s->poles[j + i];
            squares[0] = multiply_add(squares[0], right, right);
            squares[1] = multiply_add(squares[1], left, left);
            edges[0] = multiply_add(edges[0], right, splat(s->edges[0][j + i]));
            edges[1] = multiply_add(edges[1], right, splat(s->edges[1][j + i]));
        }
    }
    const vector scale = 1 / square_root(squares[0]);
    store_at(s->scales[0], first, scale);
    if (s->is_squared) store_at(s->scales[1], first, 1 / square_root(squares[1]));
    store_at(s->new_edges[0], first, edges[0] * scale);
    store_at(s->new_edges[1], first, edges[1] * scale);
}

typedef float singles __attribute__((vector_size(VECTOR_BYTES / 2)));

INLINE void write_elements(const kernel_secular *s, int64_t first, int64_t pole, vector x) {
    char *row = s->to + s->rows[pole] * s->to_stride;
    if (!s->is_single) return store_at((double *)row, first - s->first, x);
    const singles narrow = __builtin_convertvector(x, singles);
    __builtin_memcpy((float *)row + first - s->first, &narrow, sizeof narrow);
}

static void write_vectors(const kernel_secular *given, int64_t first) {
    const kernel_secular s = *given;
    const bool is_left = s.step == SECULAR_LEFT;
    const vector origin = load_at(s.origins, first), offset = load_at(s.offsets, first);
    const vector scale = load_at(given->scales[is_left], first);
    for (int64_t j = 0; j < s.count; j += SHARERS) {
        vector reciprocals[SHARERS];
        reciprocal_gaps(reciprocals, s.is_squared, s.poles + j, origin, offset);
#pragma unroll
        for (int i = 0; i < SHARERS; i++) {
            const double above = is_left ? s.z[j + i] * s.poles[j + i] : s.z[j + i];
            if (j + i < s.count) write_elements(&s, first, j + i, above * reciprocals[i] * scale);
        }
    }
    if (is_left) write_elements(&s, first, 0, -scale);
}

static void secular(const kernel_secular *s) {
    for (int64_t first = s->first; first < s->end; first += LANES) {
        if (s->step == SECULAR_SOLVE)
            solve_roots(s, first);
        else if (s->step == SECULAR_REFIT)
            refit_poles(s, first);
        else if (s->step == SECULAR_MEASURE)
            measure_vectors(s, first);
        else
            write_vectors(s, first);
    }
}
