// Sums become a result: scaled, added to what it held, and rounded to its type.
#pragma once

#include "../move/copy.h"

// A real factor must not meet the other part of a value: it could be infinite.
INLINE vector add_imaginary_term(vector sums, vector v, const double factor[2]) {
    if (PARTS == 1 || factor[1] == 0) return sums;
    return multiply_add(sums, splat((sum)factor[1]), times_i(v));
}

INLINE vector scale(vector v, const double factor[2]) {
    if (!BLAS_TYPE || (factor[0] == 1 && factor[1] == 0)) return v;
    return add_imaginary_term(v * (sum)factor[0], v, factor);
}

// Rounds as the tile does when it applies a real beta itself.
INLINE vector add_scaled(vector sums, vector v, const double factor[2]) {
    if (!BLAS_TYPE) return sums + v;
    return add_imaginary_term(multiply_add(sums, splat((sum)factor[0]), v), v, factor);
}

// Only a result as wide as the sums is ever read back.
INLINE void store_elements(const kernel_store *job, int64_t i, int64_t j, int64_t count,
                           int64_t to_bytes) {
    const int64_t bytes = count * PARTS * SUM_BYTES;
    char *to = element_at(job->to, i, j);
    vector v = splat(0);
    if (job->sums)
        v = scale(load_bytes(job->sums + i * job->sums_stride + j * PARTS * SUM_BYTES, bytes),
                  job->alpha);
    if (job->beta[0] != 0 || job->beta[1] != 0) {
        const vector old = load_bytes(to, bytes);
        v = job->sums ? add_scaled(v, old, job->beta) : scale(old, job->beta);
    }
#ifdef TYPE_i8
    if (to_bytes == 1 && job->as_truth) v = (vector)(v != 0) & 1;
#endif
    store_bytes(to, shortened(v, to_bytes), count * to_bytes);
}

INLINE void store_as(const kernel_store job, const int64_t to_bytes) {
    for (int64_t i = 0; i < job.rows; i++) {
        int64_t j = 0;
        if (job.to.column_stride != to_bytes) {
            for (; j < job.columns; j++) store_elements(&job, i, j, 1, to_bytes);
            continue;
        }
        for (; j + VECTOR_ELEMENTS <= job.columns; j += VECTOR_ELEMENTS)
            store_elements(&job, i, j, VECTOR_ELEMENTS, to_bytes);
        if (j < job.columns) store_elements(&job, i, j, job.columns - j, to_bytes);
    }
}

static void store_sums(const kernel_store *job) {
    if (WIDENS && job->to_bytes == 2) return store_as(*job, 2);
    if (SCALAR_BYTES == 1 && job->to_bytes == 1) return store_as(*job, 1);
    store_as(*job, PARTS * SUM_BYTES);
}
