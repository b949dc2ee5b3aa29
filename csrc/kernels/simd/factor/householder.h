// QR of a few columns by Householder reflections, with LAPACK's signs and storage.
#pragma once

#include "../multiply/gemv.h"
#include "columns.h"

// A sum down a column has a part for each scalar of COLUMN_MULTIPLE bytes, and those are added up
// by halves. That is the same order at any width of vector.
#define SUM_VECTORS (COLUMN_MULTIPLE / VECTOR_BYTES)

// The squares of sizes between this and its reciprocal can be summed. A column beyond them is
// first multiplied or divided by RESCALING.
#define LEAST_SQUARABLE ((sum)(SUM_BYTES == 4 ? 0x1p-40 : 0x1p-400))
#define RESCALING ((sum)(SUM_BYTES == 4 ? 0x1p90 : 0x1p700))

// A long column is summed in runs of this many rows, which are totalled in float64.
#define RUN_ROWS 4096

// The sum of conj(x) y over the bytes from `first` to `end`.
INLINE void sum_run(sum result[PARTS], const char *x, const char *y, int64_t first, int64_t end) {
    vector sums[PARTS][SUM_VECTORS] = {};
    for (int64_t at = first; at < end;) {
#pragma unroll
        for (int v = 0; v < SUM_VECTORS; v++, at += VECTOR_BYTES) {
            const vector left = load(x + at), right = load(y + at);
            sums[0][v] = multiply_add(sums[0][v], left, right);
            if (PARTS == 2)
                sums[PARTS - 1][v] = multiply_add(sums[PARTS - 1][v], left, swap_parts(right));
        }
    }
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
#pragma unroll
        for (int half = SUM_VECTORS / 2; half > 0; half /= 2) {
#pragma unroll
            for (int v = 0; v < half; v++) sums[part][v] += sums[part][v + half];
        }
        result[part] = add_lanes(part ? conjugate(sums[part][0]) : sums[part][0]);
    }
}

INLINE void inner_product(sum result[PARTS], const char *x, const char *y, int64_t first,
                          int64_t end) {
    const int64_t run_bytes = RUN_ROWS * ELEMENT_BYTES;
    if (end - first <= run_bytes) return sum_run(result, x, y, first, end);
    double totals[] = {-0.0, -0.0};
    for (int64_t at = first; at < end; at += run_bytes) {
        sum_run(result, x, y, at, MIN(at + run_bytes, end));
        for (int part = 0; part < PARTS; part++) totals[part] += result[part];
    }
    for (int part = 0; part < PARTS; part++) result[part] = (sum)totals[part];
}

INLINE sum sum_of_squares(const char *x, int64_t first, int64_t end) {
    sum result[PARTS];
    inner_product(result, x, x, first, end);
    return result[0];
}

// Turns column j into beta and the reflection's vector, which `v` gets whole: zeros, a one, and
// the rest. Returns false if the column is fine as it is.
INLINE bool make_reflection(const work_columns w, int64_t j, char *v, int64_t top, sum *tau) {
    char *column = column_at(w, j);
    sum real = entry(w, j, j)[0], imaginary = PARTS == 2 ? entry(w, j, j)[PARTS - 1] : 0;
    vector sizes = splat(0);
    for (int64_t at = top; at < w.bytes; at += VECTOR_BYTES) {
        const vector x = where(rows_at(at) > (whole)j, load(column + at), splat(0));
        sizes = larger(absolute(x), sizes);
        store(v + at, x);
    }
    const sum below = largest_lane(sizes);
    const sum largest =
        MAX(MAX(__builtin_elementwise_abs(real), __builtin_elementwise_abs(imaginary)), below);
    const sum scale = largest < LEAST_SQUARABLE       ? RESCALING
                      : largest > 1 / LEAST_SQUARABLE ? 1 / RESCALING
                                                      : 1;
    for (int64_t at = top; scale != 1 && at < w.bytes; at += VECTOR_BYTES)
        store(v + at, load(v + at) * scale);
    const sum squares = sum_of_squares(v, top, w.bytes);
    tau[0] = tau[PARTS - 1] = 0;
    if (below == 0 && squares == 0 && imaginary == 0) return false;

    real *= scale, imaginary *= scale;
    const sum norm = __builtin_elementwise_sqrt(real * real + imaginary * imaginary + squares);
    const sum beta = -__builtin_elementwise_copysign(norm, real);
    tau[PARTS - 1] = -imaginary / beta;
    tau[0] = (beta - real) / beta;
    divide_from(v, j + 1, w.bytes, divisor_of((sum[]){real - beta, imaginary}));
    for (int64_t at = top; at < w.bytes; at += VECTOR_BYTES)
        store(column + at, where(rows_at(at) > (whole)j, load(v + at), load(column + at)));
    store_element(entry(w, j, j), as_element(beta / scale));
    store_element((sum *)v + j * PARTS, as_element(1));
    return true;
}

// The column after the last is spare.
static void factor_qr(const work_columns w, int64_t columns, int64_t count, sum *taus) {
    char *v = column_at(w, columns);
    for (int64_t j = 0; j < count; j++) {
        const int64_t top = j * ELEMENT_BYTES & -COLUMN_MULTIPLE;
        sum *tau = taus + j * PARTS;
        if (!make_reflection(w, j, v, top, tau)) continue;
        for (int64_t later = j + 1; later < columns; later++) {
            char *column = column_at(w, later);
            sum x[PARTS];
            inner_product(x, v, column, top, w.bytes);
            const sum imaginary = PARTS == 2 ? tau[PARTS - 1] : 0;
            // conj(tau) x
            const sum factor[] = {PARTS == 2 ? tau[0] * x[0] + imaginary * x[PARTS - 1]
                                             : tau[0] * x[0],
                                  tau[0] * x[PARTS - 1] - imaginary * x[0]};
            for (int64_t at = top; at < w.bytes;) {
#pragma unroll
                for (int i = 0; i < SUM_VECTORS; i++, at += VECTOR_BYTES)
                    store(column + at, minus_times(load(column + at), load(v + at), factor));
            }
        }
    }
}
