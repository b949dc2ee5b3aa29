// A vector times a matrix, which is read once, in the order of its memory.
//
// `step` is the distance in elements along that order where it is 1, -1 or 2, and else 0.
#pragma once

#include "chains.h"
#include "stepped.h"

#define GEMV_TAKES_ANY_STRIDES BLAS_TYPE
#define DOT_COLUMNS 4
#define AXPY_ROWS 8
#define LANE_AFTER(i, distance) (((i) + (distance)) % LANES)

INLINE sum add_lanes(vector v) {
    if (LANES > 16) v += SHUFFLE(v, v, LANE_AFTER, 16);
    if (LANES > 8) v += SHUFFLE(v, v, LANE_AFTER, 8);
    if (LANES > 4) v += SHUFFLE(v, v, LANE_AFTER, 4);
    if (LANES > 2) v += SHUFFLE(v, v, LANE_AFTER, 2);
    return v[0] + v[1];
}

// A complex dot product keeps (re re, im im) in its first sum and (re im, im re) in its second.
INLINE void dot_step(vector sums[][PARTS], const kernel_block *block, const char *x,
                     const char *matrix, int64_t first, int64_t count, const int columns,
                     const int step) {
    const kernel_operand *b = &block->b;
    const vector factor = load_widened(x + first * SCALAR_BYTES, count, IS_UNSIGNED(block->a));
#pragma unroll
    for (int j = 0; j < columns; j++) {
        const vector v =
            load_line(b, matrix + j * b->lane_stride, b->depth_stride, first, count, step);
        sums[j][0] = multiply_add(sums[j][0], factor, v);
        if (PARTS == 2)
            sums[j][PARTS - 1] = multiply_add(sums[j][PARTS - 1], swap_parts(factor), v);
    }
}

INLINE void dot_columns(const kernel_block *block, const char *x, const char *matrix, sum *y,
                        const int columns, const int step) {
    const int64_t count = block->k * PARTS;
    vector sums[DOT_COLUMNS][PARTS] = {};
    int64_t p = 0;
    for (; p + LANES <= count; p += LANES)
        dot_step(sums, block, x, matrix, p, LANES, columns, step);
    if (p < count) dot_step(sums, block, x, matrix, p, count - p, columns, step == 1);
#pragma unroll
    for (int j = 0; j < columns; j++) {
        if (PARTS == 2) sums[j][0] = conjugate(sums[j][0]);
#pragma unroll
        for (int part = 0; part < PARTS; part++, y++)
            *y = add_lanes(sums[j][part]) + (block->beta != 0 ? *y : 0);
    }
}

INLINE void all_dots(const kernel_block *block, const char *x, const char *matrix, sum *y,
                     const int step) {
    int64_t j = 0;
    for (; j + DOT_COLUMNS <= block->n; j += DOT_COLUMNS)
        dot_columns(block, x, matrix + j * block->b.lane_stride, y + j * PARTS, DOT_COLUMNS, step);
    for (; j < block->n; j++)
        dot_columns(block, x, matrix + j * block->b.lane_stride, y + j * PARTS, 1, step);
}

// How the sum of a few rows meets what y holds. Kept apart from a large y, small terms still count.
typedef enum { REPLACES, CONTINUES, IS_ADDED } joining;

INLINE void axpy_step(const vector factors[][PARTS], const kernel_operand *b, const char *matrix,
                      char *y, int64_t first, int64_t count, joining join, const int rows,
                      const int step) {
    y += first * SUM_BYTES;
    vector sums = join == CONTINUES ? load_bytes(y, count * SUM_BYTES) : splat(0);
#pragma unroll
    for (int p = 0; p < rows; p++) {
        const vector v =
            load_line(b, matrix + p * b->depth_stride, b->lane_stride, first, count, step);
        sums = multiply_add_element(sums, v, factors[p][0], factors[p][PARTS - 1]);
    }
    if (join == IS_ADDED) sums += load_bytes(y, count * SUM_BYTES);
    store_bytes(y, sums, count * SUM_BYTES);
}

INLINE void axpy_rows(const kernel_block *block, const char *x, const char *matrix, char *y,
                      int64_t first, const int rows, const int step) {
    const kernel_operand b = block->b;
    const int64_t count = block->n * PARTS;
    const joining join = block->beta == 0               ? (first == 0 ? REPLACES : CONTINUES)
                         : block->start == START_FROM_C ? CONTINUES
                                                        : IS_ADDED;
    vector factors[AXPY_ROWS][PARTS];
    x += first * ELEMENT_BYTES;
    matrix += first * b.depth_stride;
#pragma unroll
    for (int i = 0; i < rows * PARTS; i++)
        factors[i / PARTS][i % PARTS] =
            splat(load_widened(x + i * SCALAR_BYTES, 1, IS_UNSIGNED(block->a))[0]);
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES)
        axpy_step(factors, &b, matrix, y, j, LANES, join, rows, step);
    if (j < count) axpy_step(factors, &b, matrix, y, j, count - j, join, rows, step == 1);
}

INLINE void all_axpys(const kernel_block *block, const char *x, const char *matrix, char *y,
                      const int step) {
    const int rows = step == 1 ? AXPY_ROWS : AXPY_ROWS / 2;
    int64_t p = 0;
    for (; p + rows <= block->k; p += rows) axpy_rows(block, x, matrix, y, p, rows, step);
    for (; p < block->k; p++) axpy_rows(block, x, matrix, y, p, 1, step);
}

INLINE void gemv_items(const kernel_block *block, bool by_dots, const int step) {
    for (int64_t item = 0; item < block->batch; item++) {
        const char *x = block->a.data + item * block->a.batch_stride;
        const char *matrix = block->b.data + item * block->b.batch_stride;
        char *y = block->c + item * block->c_batch_stride;
        if (by_dots)
            all_dots(block, x, matrix, (sum *)y, step);
        else
            all_axpys(block, x, matrix, y, step);
    }
}

static void gemv(const kernel_block *block, bool by_dots, int64_t stride) {
    if (!GEMV_TAKES_ANY_STRIDES || stride == ELEMENT_BYTES) return gemv_items(block, by_dots, 1);
    if (stride == 2 * ELEMENT_BYTES) return gemv_items(block, by_dots, 2);
    if (stride == -ELEMENT_BYTES) return gemv_items(block, by_dots, -1);
    gemv_items(block, by_dots, 0);
}

static void gemv_by_rows(const kernel_block *block) { gemv(block, false, block->b.lane_stride); }
static void gemv_by_dots(const kernel_block *block) {
    if (HAS_CHAINS && !block->any_order) return dots_in_order(block);
    gemv(block, true, block->b.depth_stride);
}
