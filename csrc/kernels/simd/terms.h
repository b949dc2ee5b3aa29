// The sums around a product of Strassen's: of blocks of an operand, and into blocks of the result.
// The block in the middle is real even where the others are complex.
#pragma once

#include "vector.h"

INLINE vector factor_of(const kernel_term *term) {
    const vector real = splat((sum)term->factor[0]), imaginary = splat((sum)term->factor[1]);
    return PARTS == 1 ? real : SHUFFLE(real, imaginary, ODD_FROM_SECOND, 0);
}

// `scalars` of a row, at most PARTS vectors of them, from byte `at` of every term.
INLINE vector sum_of_terms(const kernel_terms *job, const vector factors[], int64_t at,
                           int64_t scalars, const int count) {
    vector sums[2] = {};
#pragma unroll
    for (int part = 0; part < PARTS; part++, at += VECTOR_BYTES) {
        const int64_t bytes = CLAMP(scalars - part * LANES, 0, LANES) * SUM_BYTES;
#pragma unroll
        for (int t = 0; t < count; t++) {
            const char *from = job->terms[t].data + at;
            prefetch_far(from + job->lead);
            sums[part] = multiply_add(sums[part], factors[t], load_bytes(from, bytes));
        }
    }
    if (PARTS == 1) return sums[0];
    return SHUFFLE(sums[0], sums[1], EVERY_OTHER, 0) + SHUFFLE(sums[0], sums[1], EVERY_OTHER, 1);
}

INLINE void add_to_each(const kernel_terms *job, const vector factors[], int64_t at,
                        int64_t scalars, vector v, const int count) {
    const vector parts[2] = {PARTS == 1 ? v : SHUFFLE(v, v, ZIP_WORDS, 0),
                             SHUFFLE(v, v, ZIP_WORDS, LANES / 2)};
#pragma unroll
    for (int part = 0; part < PARTS; part++, at += VECTOR_BYTES) {
        const int64_t bytes = CLAMP(scalars - part * LANES, 0, LANES) * SUM_BYTES;
#pragma unroll
        for (int t = 0; t < count; t++) {
            char *to = job->terms[t].data + at;
            const vector old = job->terms[t].is_unwritten ? splat(0) : load_bytes(to, bytes);
            store_bytes(to, multiply_add(old, factors[t], parts[part]), bytes);
        }
    }
}

INLINE void exchange(const kernel_terms *job, const vector factors[], int64_t i, int64_t j,
                     int64_t columns, const int count, const bool gathers) {
    const int64_t at = i * job->term_stride + j * ELEMENT_BYTES;
    char *middle = job->middle + i * job->middle_stride + j * SUM_BYTES;
    if (gathers)
        store_bytes(middle, sum_of_terms(job, factors, at, columns * PARTS, count),
                    columns * SUM_BYTES);
    else
        add_to_each(job, factors, at, columns * PARTS, load_bytes(middle, columns * SUM_BYTES),
                    count);
}

INLINE void walk_terms(const kernel_terms job, const int count, const bool gathers) {
    vector factors[MOST_TERMS];
#pragma unroll
    for (int t = 0; t < count; t++) factors[t] = factor_of(&job.terms[t]);
    for (int64_t i = 0; i < job.rows; i++) {
        int64_t j = 0;
        for (; j + LANES <= job.columns; j += LANES)
            exchange(&job, factors, i, j, LANES, count, gathers);
        if (j < job.columns) exchange(&job, factors, i, j, job.columns - j, count, gathers);
    }
}

INLINE void by_count(const kernel_terms *job, const bool gathers) {
    if (job->count == 1) return walk_terms(*job, 1, gathers);
    if (job->count == 2) return walk_terms(*job, 2, gathers);
    walk_terms(*job, MOST_TERMS, gathers);
}

static void add_terms(const kernel_terms *job) { by_count(job, true); }
static void add_to_terms(const kernel_terms *job) { by_count(job, false); }
