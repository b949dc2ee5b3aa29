// Distances by differences. Each lane holds one pair, and adds up its terms in order.
#pragma once

#include "../base/select.h"

#define MEASURE_ROWS 4
#define MEASURE_VECTORS (TILE_ROWS * TILE_VECTORS >= 24 ? 4 : 2)
// Below this, 1 - cos has lost ten bits to cancellation.
#define CLOSE_COSINE 0x1p-10

typedef enum { PRODUCTS, DIFFERENCES, SCALED_DIFFERENCES } measured_terms;

typedef struct {
    const char *a[MEASURE_ROWS], *b;
    double a_lengths[MEASURE_ROWS];
    vector b_lengths[MEASURE_VECTORS];
} measured_tile;
typedef vector pair_sums[MEASURE_ROWS][MEASURE_VECTORS];

INLINE void sum_pairs(pair_sums sums, const kernel_measure *job, const measured_tile *t,
                      const int rows, const measured_terms terms) {
    // Many cores add and multiply in different pipes, so some sums go through the multiplier.
    vector one = splat(1);
#ifdef IN_VECTOR_REGISTER
    __asm__("" : IN_VECTOR_REGISTER(one));
#endif
#pragma unroll
    for (int i = 0; i < rows * MEASURE_VECTORS; i++)
        sums[i / MEASURE_VECTORS][i % MEASURE_VECTORS] = splat(0);
#pragma nounroll
    for (int64_t p = 0; p < job->k; p++) {
#pragma unroll
        for (int r = 0; r < rows; r++) {
            vector a = broadcast(t->a[r] + p * SUM_BYTES);
            if (terms == SCALED_DIFFERENCES) a *= 1 / t->a_lengths[r];
#pragma unroll
            for (int v = 0; v < MEASURE_VECTORS; v++) {
                vector b = load(t->b + p * job->b_stride + v * VECTOR_BYTES);
                if (terms == SCALED_DIFFERENCES) b *= 1 / t->b_lengths[v];
                const vector term = terms == PRODUCTS ? a * b : (a - b) * (a - b);
                const bool is_by_multiplier = terms == DIFFERENCES && rows > 1 && v % 2;
                sums[r][v] =
                    is_by_multiplier ? multiply_add(sums[r][v], term, one) : sums[r][v] + term;
            }
        }
    }
}

// An infinite length would make every cosine 0, so it becomes a NaN.
INLINE vector checked_root(vector squares) { return square_root(squares + (squares - squares)); }

static void find_column_lengths(const kernel_measure *job) {
    for (int64_t j = 0; j < job->n; j += MEASURE_VECTORS * LANES) {
        vector squares[MEASURE_VECTORS] = {};
        for (int64_t p = 0; p < job->k; p++) {
#pragma unroll
            for (int v = 0; v < MEASURE_VECTORS; v++) {
                const vector b = load(job->b + p * job->b_stride + (j + v * LANES) * SUM_BYTES);
                squares[v] += b * b;
            }
        }
        for (int v = 0; v < MEASURE_VECTORS; v++)
            store((char *)(job->lengths + j + v * LANES), checked_root(squares[v]));
    }
}

INLINE void find_row_lengths(measured_tile *t, int64_t k, const int rows) {
    double squares[MEASURE_ROWS] = {};
    for (int64_t p = 0; p < k; p++)
#pragma unroll
        for (int r = 0; r < rows; r++)
            squares[r] += ((const double *)t->a[r])[p] * ((const double *)t->a[r])[p];
    for (int r = 0; r < rows; r++) t->a_lengths[r] = checked_root(splat(squares[r]))[0];
}

// For vectors of length 1, 1 - cos is half of their squared distance, which does not cancel.
[[gnu::noinline]] static void mend_close_cosines(vector distances[MEASURE_VECTORS],
                                                 const kernel_measure *job, measured_tile t,
                                                 int row) {
    t.a[0] = t.a[row], t.a_lengths[0] = t.a_lengths[row];
    pair_sums close;
    sum_pairs(close, job, &t, 1, SCALED_DIFFERENCES);
    for (int v = 0; v < MEASURE_VECTORS; v++)
        distances[v] = where(distances[v] < CLOSE_COSINE, close[0][v] / 2, distances[v]);
}

INLINE void finish_row(char *to, const vector sums[MEASURE_VECTORS], const kernel_measure *job,
                       const measured_tile *t, int row, int64_t columns, const int metric) {
    vector distances[MEASURE_VECTORS];
    wholes is_close = {};
#pragma unroll
    for (int v = 0; v < MEASURE_VECTORS; v++) {
        distances[v] = metric == PYSME_EUCLIDEAN ? square_root(sums[v])
                       : metric == PYSME_DOT     ? -sums[v]
                                                 : sums[v];
        if (metric != PYSME_COSINE) continue;
        const vector unclipped = 1 - sums[v] / (t->a_lengths[row] * t->b_lengths[v]);
        distances[v] = where(unclipped > 2, splat(2), unclipped);
        is_close |= unclipped < CLOSE_COSINE;
    }
    if (anywhere(is_close)) mend_close_cosines(distances, job, *t, row);
#pragma unroll
    for (int v = 0; v < MEASURE_VECTORS; v++) {
        if (columns >= (v + 1) * LANES)
            store(to + v * VECTOR_BYTES, distances[v]);
        else if (columns > v * LANES)
            store_bytes(to + v * VECTOR_BYTES, distances[v], (columns - v * LANES) * SUM_BYTES);
    }
}

FOR_EACH_SHAPE void measure_rows(const kernel_measure job, int64_t first, const int rows,
                                 const int metric) {
    measured_tile t;
    for (int r = 0; r < rows; r++) t.a[r] = job.a + (first + r) * job.a_stride;
    if (metric == PYSME_COSINE) find_row_lengths(&t, job.k, rows);
    for (int64_t j = 0; j < job.n; j += MEASURE_VECTORS * LANES) {
        t.b = job.b + j * SUM_BYTES;
        pair_sums sums;
        sum_pairs(sums, &job, &t, rows, metric < PYSME_COSINE ? DIFFERENCES : PRODUCTS);
        for (int v = 0; metric == PYSME_COSINE && v < MEASURE_VECTORS; v++)
            t.b_lengths[v] = load((const char *)(job.lengths + j + v * LANES));
#pragma unroll
        for (int r = 0; r < rows; r++)
            finish_row(job.to + (first + r) * job.to_stride + j * SUM_BYTES, sums[r], &job, &t, r,
                       job.n - j, metric);
    }
}

INLINE void measure_by(const kernel_measure *job, const int metric) {
    int64_t i = 0;
    for (; i + MEASURE_ROWS <= job->m; i += MEASURE_ROWS)
        measure_rows(*job, i, MEASURE_ROWS, metric);
    for (; i < job->m; i++) measure_rows(*job, i, 1, metric);
}

static void measure(const kernel_measure *job) {
    switch (job->metric) {
    case PYSME_EUCLIDEAN: return measure_by(job, PYSME_EUCLIDEAN);
    case PYSME_SQEUCLIDEAN: return measure_by(job, PYSME_SQEUCLIDEAN);
    case PYSME_DOT: return measure_by(job, PYSME_DOT);
    default: return find_column_lengths(job), measure_by(job, PYSME_COSINE);
    }
}
