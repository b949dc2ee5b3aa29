// The copy of a few columns that a factorisation works on, and the steps that it takes there.
#pragma once

#include "../base/select.h"
#include "../move/copy.h"

// Each column is contiguous, and padded with zeros to a multiple of COLUMN_MULTIPLE bytes.
typedef struct {
    char *data;
    int64_t stride, bytes;
} work_columns;

INLINE char *column_at(const work_columns w, int64_t j) { return w.data + j * w.stride; }

INLINE sum *entry(const work_columns w, int64_t i, int64_t j) {
    return (sum *)(column_at(w, j) + i * ELEMENT_BYTES);
}

INLINE kernel_view as_view(const work_columns w, int64_t first_column) {
    return (kernel_view){column_at(w, first_column), ELEMENT_BYTES, w.stride};
}

INLINE work_columns columns_in(char *work, int64_t stride, int64_t rows) {
    return (work_columns){work, stride, ROUND_UP(rows * ELEMENT_BYTES, COLUMN_MULTIPLE)};
}

static void take_columns(const work_columns w, int64_t first, kernel_view from, int64_t rows,
                         int64_t columns, bool conjugate) {
    for (int64_t j = first; j < first + columns; j++) {
#pragma unroll
        for (int at = VECTOR_BYTES; at <= COLUMN_MULTIPLE; at += VECTOR_BYTES)
            store(column_at(w, j) + w.bytes - at, splat(0));
    }
    copy(&(kernel_copy){rows, columns, from, as_view(w, first), conjugate});
}

INLINE int64_t vector_holding(int64_t row) { return row * ELEMENT_BYTES & -VECTOR_BYTES; }

#define ELEMENT_OF_LANE(i, _) ((i) / PARTS)

// The row of each lane of the vector that lies `at` bytes down a column.
INLINE wholes rows_at(int64_t at) {
    return (wholes){EACH_LANE(ELEMENT_OF_LANE, 0)} + (whole)((uint64_t)at / ELEMENT_BYTES);
}

INLINE vector load_element(const sum *x) { return load_bytes((const char *)x, ELEMENT_BYTES); }
INLINE void store_element(sum *x, vector v) { store_bytes((char *)x, v, ELEMENT_BYTES); }

#define IS_IMAGINARY(i, _) (-((i) % PARTS))

// A real number in every element.
INLINE vector as_element(sum x) {
    return where((wholes){EACH_LANE(IS_IMAGINARY, 0)}, splat(0), splat(x));
}

INLINE bool is_zero(const sum *x) { return x[0] == 0 && x[PARTS - 1] == 0; }

// sums - v x
INLINE vector minus_times(vector sums, vector v, const sum *x) {
    return multiply_add_element(sums, -v, splat(x[0]), splat(x[PARTS - 1]));
}

// To divide by it, multiply by (real + i imaginary) and divide by `size`. A complex number is thus
// never squared, which could overflow.
typedef struct {
    sum real, imaginary, size;
} divisor;

INLINE divisor divisor_of(const sum *x) {
    if (PARTS == 1) return (divisor){.size = x[0]};
    const sum size = MAX(__builtin_elementwise_abs(x[0]), __builtin_elementwise_abs(x[PARTS - 1]));
    const sum real = x[0] / size, imaginary = x[PARTS - 1] / size;
    const sum norm = real * real + imaginary * imaginary;
    // The norm is up to 2, which a huge size could not bear.
    const sum share = size > 1 ? 0.5 : 1;
    return (divisor){real * share, -imaginary * share, norm * share * size};
}

INLINE vector turned(vector v, const divisor d) {
    return PARTS == 1 ? v : multiply_add(v * d.real, splat(d.imaginary), times_i(v));
}

// Divides a column from row `first` on.
INLINE void divide_from(char *column, int64_t first, int64_t end, const divisor d) {
    const sum reciprocal = 1 / d.size, size = __builtin_elementwise_abs(d.size);
    const bool is_invertible = IS_FUSED && size >= LEAST_INVERTIBLE && size <= 1 / LEAST_INVERTIBLE;
    const int64_t top = vector_holding(first);
    if (top >= end) return;
    const vector old = load(column + top);
    if (is_invertible) {
#pragma unroll 4
        for (char *x = column + top; x < column + end; x += VECTOR_BYTES)
            store(x, quotient(turned(load(x), d), splat(d.size), splat(reciprocal)));
    } else {
#pragma nounroll
        for (char *x = column + top; x < column + end; x += VECTOR_BYTES)
            store(x, turned(load(x), d) / d.size);
    }
    store(column + top, where(rows_at(top) >= (whole)first, load(column + top), old));
}
