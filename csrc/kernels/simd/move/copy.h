// Moves between the caller's views and the driver's dense scratch blocks.
#pragma once

#include "../base/convert.h"
#include "../base/stepped.h"

INLINE vector conjugate_if(bool wanted, vector v) {
    return PARTS == 2 && wanted ? conjugate(v) : v;
}

INLINE kernel_view transposed(kernel_view view) {
    return (kernel_view){view.data, view.column_stride, view.row_stride};
}

INLINE char *element_at(kernel_view view, int64_t row, int64_t column) {
    return view.data + row * view.row_stride + column * view.column_stride;
}

// A step of 0 stands for any strides, which go an element at a time.
INLINE void copy_rows(const kernel_copy job, const int step) {
    const int64_t per_vector = VECTOR_BYTES / ELEMENT_BYTES;
    for (int64_t i = 0; i < job.rows; i++) {
        const char *from = element_at(job.from, i, 0);
        char *to = element_at(job.to, i, 0);
        int64_t left = job.columns;
        for (; step != 0 && left >= per_vector; left -= per_vector) {
            // The hardware's prefetcher does not follow the uneven loads of a step.
            for (int at = 0; step != 1 && at < MAX(step, 1) * VECTOR_BYTES; at += CACHE_LINE)
                prefetch_far(from + job.from.row_stride + at);
            store(to, conjugate_if(job.conjugate, load_stepped(from, step)));
            from += step * VECTOR_BYTES;
            to += VECTOR_BYTES;
        }
        if (step == 1) {
            const vector rest = load_bytes(from, left * ELEMENT_BYTES);
            store_bytes(to, conjugate_if(job.conjugate, rest), left * ELEMENT_BYTES);
            continue;
        }
#pragma unroll 4
        for (; left > 0; left--, from += job.from.column_stride, to += job.to.column_stride)
            store_bytes(to, conjugate_if(job.conjugate, load_bytes(from, ELEMENT_BYTES)),
                        ELEMENT_BYTES);
    }
}

// A square, or a part of one that is no more than `high` by `wide`: the compiler then leaves out
// the shuffles that it does not need.
INLINE void copy_square(const kernel_copy *job, int64_t i, int64_t j, int64_t rows, int64_t columns,
                        const int high, const int wide) {
    const char *from = element_at(job->from, i, j);
    char *to = element_at(job->to, i, j);
    vector square[LANES];
#pragma unroll
    for (int x = 0; x < wide; x++, from += job->from.column_stride)
        square[x] = x < columns ? load_bytes(from, rows * ELEMENT_BYTES) : splat(0);
    interleave(square, wide, PARTS);
    if (wide < VECTOR_ELEMENTS && rows == high && columns == wide &&
        job->to.row_stride == wide * ELEMENT_BYTES) {
#pragma unroll
        for (int x = 0; x < wide; x++)
            store(to + x * VECTOR_BYTES, conjugate_if(job->conjugate, square[x]));
        return;
    }
    // What a whole row of the square writes beyond a dense one, the next row writes again.
    const bool may_overrun = wide < high && job->to.row_stride == columns * ELEMENT_BYTES &&
                             2 * columns >= wide && i + high < job->rows;
#pragma unroll
    for (int y = 0; y < high; y++, to += job->to.row_stride) {
        const vector row =
            conjugate_if(job->conjugate, load_bytes((char *)square + y * wide * ELEMENT_BYTES,
                                                    wide * ELEMENT_BYTES));
        if (may_overrun)
            store_bytes(to, row, wide * ELEMENT_BYTES);
        else if (y < rows)
            store_bytes(to, row, columns * ELEMENT_BYTES);
    }
}

INLINE void copy_squares(const kernel_copy job, const int high, const int wide) {
    for (int64_t i = 0; i < job.rows; i += high) {
        for (int64_t j = 0; j < job.columns; j += wide) {
            const int64_t rows = MIN(job.rows - i, high), columns = MIN(job.columns - j, wide);
            if (rows == high && columns == wide)
                copy_square(&job, i, j, high, wide, high, wide);
            else if (wide < high && rows == high)
                copy_square(&job, i, j, high, columns, high, wide);
            else
                copy_square(&job, i, j, rows, columns, high, wide);
        }
    }
}

INLINE void copy_transposing(const kernel_copy job) {
    const int size = VECTOR_ELEMENTS;
    if (size > 2 && job.columns <= 2) return copy_squares(job, size, 2);
    if (size > 4 && job.columns <= 4) return copy_squares(job, size, 4);
    if (size > 8 && job.columns <= 8) return copy_squares(job, size, 8);
    if (size > 4 && job.rows <= 4) return copy_squares(job, 4, size);
    copy_squares(job, size, size);
}

static void copy(const kernel_copy *given) {
    kernel_copy job = *given;
    if (job.to.column_stride != ELEMENT_BYTES && job.to.row_stride == ELEMENT_BYTES)
        job = (kernel_copy){job.columns, job.rows, transposed(job.from), transposed(job.to),
                            job.conjugate};
    if (job.to.column_stride != ELEMENT_BYTES) return copy_rows(job, 0);
    // Rows that run on from each other are one long row.
    if (job.to.row_stride == job.columns * ELEMENT_BYTES &&
        job.from.row_stride == job.columns * job.from.column_stride)
        job.columns *= job.rows, job.rows = 1;
    if (job.from.column_stride == ELEMENT_BYTES) return copy_rows(job, 1);
    if (!WIDENS && job.from.column_stride == -ELEMENT_BYTES) return copy_rows(job, -1);
    if (!WIDENS && job.from.column_stride == 2 * ELEMENT_BYTES) return copy_rows(job, 2);
    if (BLAS_TYPE && job.from.row_stride == ELEMENT_BYTES) return copy_transposing(job);
    copy_rows(job, 0);
}
