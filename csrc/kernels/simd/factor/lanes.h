// Small matrices side by side, one in each lane of a vector, and the moves into and out of that
// form.
#pragma once

#include "../base/select.h"

// The same element of every matrix. A matrix of these is dense, row after row.
typedef struct {
    vector part[PARTS];
} across;

// sums - x y
INLINE across minus_product(across sums, const across x, const across y) {
    sums.part[0] = multiply_add(sums.part[0], -x.part[0], y.part[0]);
#if PARTS == 2
    sums.part[0] = multiply_add(sums.part[0], x.part[1], y.part[1]);
    sums.part[1] = multiply_add(sums.part[1], -x.part[1], y.part[0]);
    sums.part[1] = multiply_add(sums.part[1], -x.part[0], y.part[1]);
#endif
    return sums;
}

INLINE across conjugated(across x) {
    if (PARTS == 2) x.part[PARTS - 1] = -x.part[PARTS - 1];
    return x;
}

INLINE across across_where(wholes first, across x, const across y) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) {
        x.part[i] = where(first, x.part[i], y.part[i]);
#ifdef IN_VECTOR_REGISTER
        // Or the compiler would make a masked store of it, which the next load must wait for.
        __asm__("" : IN_VECTOR_REGISTER(x.part[i]));
#endif
    }
    return x;
}

INLINE across over_real(across x, vector size) {
#pragma unroll
    for (int i = 0; i < PARTS; i++) x.part[i] /= size;
    return x;
}

// As `divisor`, which columns.h explains. The turn is negated.
typedef struct {
    across turn;
    vector size;
} divisors;

INLINE divisors divisors_of(const across x) {
    if (PARTS == 1) return (divisors){.size = x.part[0]};
    const vector size = larger(absolute(x.part[0]), absolute(x.part[PARTS - 1]));
    const across direction = over_real(x, size);
    const vector norm = direction.part[0] * direction.part[0] +
                        direction.part[PARTS - 1] * direction.part[PARTS - 1];
    const vector share = where(size > 1, splat(0.5), splat(1));
    across turn = {-direction.part[0] * share};
    if (PARTS == 2) turn.part[PARTS - 1] = direction.part[PARTS - 1] * share;
    return (divisors){turn, norm * share * size};
}

INLINE across divided(const across x, const divisors d) {
    return over_real(PARTS == 1 ? x : minus_product((across){}, x, d.turn), d.size);
}

// Moves `scalars` adjacent ones, which begin `offset` bytes into each of `count` items. Successive
// elements of the run lie `step` apart among the vectors.
typedef struct {
    char *const *items;
    int64_t count, offset, scalars, step;
    across *vectors;
} lane_run;

INLINE vector *vector_of_run(const lane_run run, uint64_t scalar) {
    return &run.vectors[scalar / PARTS * run.step].part[scalar % PARTS];
}

// The hardware's prefetcher is confused by so many streams. Most stacks are evenly spaced, so this
// guesses how far the items of the next vector lie.
INLINE int64_t next_items(const lane_run run) {
    return run.count > 1 ? (int64_t)(((uintptr_t)run.items[1] - (uintptr_t)run.items[0]) * LANES)
                         : 0;
}

// Lanes past the last item repeat it, and so meet no value that could slow the arithmetic.
[[gnu::noinline]] static void take_run(const lane_run *given) {
    const lane_run run = *given;
    for (int64_t first = 0; first < run.scalars; first += LANES) {
        const int64_t scalars = MIN(run.scalars - first, LANES),
                      at = run.offset + first * SUM_BYTES;
        if (run.count == 1) {
            for (int64_t i = 0; i < scalars; i++)
                *vector_of_run(run, first + i) = broadcast(run.items[0] + at + i * SUM_BYTES);
            continue;
        }
        vector square[LANES];
#pragma unroll
        for (int i = 0; i < LANES; i++) {
            const char *from = run.items[MIN(i, run.count - 1)] + at;
            square[i] = load_bytes(from, scalars * SUM_BYTES);
            prefetch_far(from + 2 * next_items(run));
        }
        transpose(square, 1);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            if (i < scalars) *vector_of_run(run, first + i) = square[i];
    }
}

[[gnu::noinline]] static void give_run(const lane_run *given) {
    const lane_run run = *given;
    for (int64_t first = 0; first < run.scalars; first += LANES) {
        const int64_t scalars = MIN(run.scalars - first, LANES),
                      at = run.offset + first * SUM_BYTES;
        if (run.count == 1) {
            for (int64_t i = 0; i < scalars; i++)
                store_bytes(run.items[0] + at + i * SUM_BYTES, *vector_of_run(run, first + i),
                            SUM_BYTES);
            continue;
        }
        vector square[LANES];
#pragma unroll
        for (int i = 0; i < LANES; i++)
            square[i] = *vector_of_run(run, first + MIN(i, scalars - 1));
        transpose(square, 1);
#pragma unroll
        for (int i = 0; i < LANES; i++) {
            if (i >= run.count) break;
            store_bytes(run.items[i] + at, square[i], scalars * SUM_BYTES);
            prefetch_far(run.items[i] + at + 2 * next_items(run));
        }
    }
}

// Moves `count` items, from the `first` on, in the longest runs that their strides allow.
static void move_items(void (*move)(const lane_run *), const kernel_items *x, int64_t first,
                       int64_t count, across *vectors, int64_t rows, int64_t columns,
                       bool lower_only) {
    lane_run run = {x->items + first, count, 0, rows * columns * PARTS, 1, vectors};
    const bool by_rows = x->column_stride == ELEMENT_BYTES || columns == 1;
    if (by_rows && x->row_stride == columns * ELEMENT_BYTES && !lower_only) return move(&run);
    const bool by_columns = x->row_stride == ELEMENT_BYTES && (!by_rows || columns == 1);
    run.step = by_columns ? columns : 1;
    for (int64_t line = 0; line < (by_columns ? columns : rows); line++) {
        const int64_t end = by_columns ? rows : lower_only ? line + 1 : columns;
        for (int64_t along = by_columns && lower_only ? line : 0, length; along < end;
             along += length) {
            const int64_t i = by_columns ? along : line, j = by_columns ? line : along;
            length = by_rows || by_columns ? end - along : 1;
            run.offset = i * x->row_stride + j * x->column_stride;
            run.scalars = length * PARTS;
            run.vectors = vectors + i * columns + j;
            move(&run);
        }
    }
}
