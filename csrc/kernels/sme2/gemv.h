// A vector times a real matrix, which is read once by four-vector loads and summed in groups of ZA.
#pragma once

#include "za.h"

#define DOT_COLUMNS 4

// y sits in ZA, as much of it as fits, while every row of the matrix is added to it.
INLINE void add_rows(const kernel_block *block, const char *x, const char *matrix, char *y,
                     bool adds) STREAMING {
    const bool from_y = block->start == START_FROM_C;
    const int64_t row_bytes = block->n * WORD_BYTES, k = block->k, stride = block->b.depth_stride;
    for (int64_t at = 0; at < row_bytes; at += GROUPS * QUAD_BYTES) {
        const int64_t bytes = MIN(row_bytes - at, GROUPS * QUAD_BYTES);
        svzero_za();
        for (int64_t group = 0, j = 0; from_y && j < bytes; group++, j += QUAD_BYTES)
            write_group(group, load_quad(y + at + j, first_bytes_of_quad(bytes - j)));
        for (int64_t p = 0; p < k; p++) {
            const vector factor = splat(((const word *)x)[p]);
            const char *row = matrix + p * stride + at;
            for (int64_t group = 0, j = 0; j < bytes; group++, j += QUAD_BYTES) {
                // No prefetcher foresees the jump from one strip of a long row to the next.
                if (bytes < row_bytes) prefetch_quad(row + stride + j);
                const quad q = load_quad(row + j, first_bytes_of_quad(bytes - j));
                multiply_add_group(group, q, factor);
            }
        }
        for (int64_t group = 0, j = 0; adds && !from_y && j < bytes; group++, j += QUAD_BYTES)
            multiply_add_group(group, load_quad(y + at + j, first_bytes_of_quad(bytes - j)),
                               splat(ONE_BITS));
        for (int64_t group = 0, j = 0; j < bytes; group++, j += QUAD_BYTES)
            store_quad(y + at + j, read_group(group), first_bytes_of_quad(bytes - j));
    }
}

// Each of a few outputs has a group of its own, and they share each load of x.
INLINE void dot_columns(const kernel_block *block, const char *x, const char *matrix, char *y,
                        bool adds, const int columns) STREAMING {
    const int64_t bytes = block->k * WORD_BYTES, stride = block->b.lane_stride;
    svzero_za();
    for (int64_t at = 0; at < bytes; at += QUAD_BYTES) {
        const svcount_t active = first_bytes_of_quad(bytes - at);
        const quad factors = load_quad(x + at, active);
#pragma unroll
        for (int j = 0; j < columns; j++)
            multiply_add_group(j, load_quad(matrix + j * stride + at, active), factors);
    }
    const svbool_t all = svptrue_b8();
    for (int j = 0; j < columns; j++) {
        const quad q = read_group(j);
        const auto low = svadd_x(all, as_floats(part(q, 0)), as_floats(part(q, 1)));
        const auto high = svadd_x(all, as_floats(part(q, 2)), as_floats(part(q, 3)));
        const svbool_t one = first_bytes(WORD_BYTES);
        auto total = WORDS(svdup_f, )(svaddv(all, svadd_x(all, low, high)));
        if (adds) total = svadd_x(all, total, as_floats(load(y + j * WORD_BYTES, one)));
        svst1(one, (word *)y + j, as_words(total));
    }
}

OUTLINED void gemv_items(const kernel_block *block, bool by_dots, bool adds) STREAMING {
    for (int64_t item = 0; item < block->batch; item++) {
        const char *x = block->a.data + item * block->a.batch_stride;
        const char *matrix = block->b.data + item * block->b.batch_stride;
        char *y = block->c + item * block->c_batch_stride;
        if (!by_dots) {
            add_rows(block, x, matrix, y, adds);
            continue;
        }
        int64_t j = 0;
        for (; j + DOT_COLUMNS <= block->n; j += DOT_COLUMNS)
            dot_columns(block, x, matrix + j * block->b.lane_stride, y + j * WORD_BYTES, adds,
                        DOT_COLUMNS);
        for (; j < block->n; j++)
            dot_columns(block, x, matrix + j * block->b.lane_stride, y + j * WORD_BYTES, adds, 1);
    }
}

ENTRY void gemv_by_rows(const kernel_block *block) { gemv_items(block, false, block->beta != 0); }
ENTRY void gemv_by_dots(const kernel_block *block) { gemv_items(block, true, block->beta != 0); }
