// A vector times a matrix, which is read once, in the order of its memory.
//
// `step` is the distance in elements along that order where it is 1, -1 or 2, and else 0.
#pragma once

#include "chains.h"
#include "dots.h"

#define GEMV_TAKES_ANY_STRIDES BLAS_TYPE
#define AXPY_ROWS 8
// AVX2 loads so little at a time that a step of one vector waits for its branches and its one sum.
#define AXPY_VECTORS (BLAS_TYPE && VECTOR_BYTES == 32 ? 4 : 1)
#define HELD_VECTORS 8

// How the sum of a few rows meets what y holds. Kept apart from a large y, small terms still count.
typedef enum { REPLACES, CONTINUES, IS_ADDED } joining;

// For `vectors` whole vectors of y, or `count` scalars of one.
INLINE void axpy_step(const vector factors[][PARTS], const kernel_operand *b, const char *matrix,
                      char *y, int64_t first, int64_t count, joining join, const int rows,
                      const int vectors, const int step) {
    y += first * SUM_BYTES;
    vector sums[AXPY_VECTORS] = {};
#pragma unroll
    for (int v = 0; v < vectors; v++)
        if (join == CONTINUES) sums[v] = load_bytes(y + v * VECTOR_BYTES, count * SUM_BYTES);
#pragma unroll
    for (int i = 0; i < rows * vectors; i++) {
        const int p = i / vectors, v = i % vectors;
        const vector terms = load_line(b, matrix + p * b->depth_stride, b->lane_stride,
                                       first + v * LANES, count, step);
        sums[v] = multiply_add_element(sums[v], terms, factors[p][0], factors[p][PARTS - 1]);
    }
#pragma unroll
    for (int v = 0; v < vectors; v++)
        if (join == IS_ADDED) sums[v] += load_bytes(y + v * VECTOR_BYTES, count * SUM_BYTES);
#pragma unroll
    for (int v = 0; v < vectors; v++) store_bytes(y + v * VECTOR_BYTES, sums[v], count * SUM_BYTES);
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
    // Where writing y is most of the work, its stores should not cross cache lines. Otherwise the
    // loads should not, if all rows lie alike.
    const uintptr_t busiest = rows < AXPY_ROWS                                ? (uintptr_t)y
                              : !WIDENS && b.depth_stride % VECTOR_BYTES == 0 ? (uintptr_t)matrix
                                                                              : 0;
    int64_t j = step == 1 && count > 4 * LANES
                    ? (int64_t)(-busiest % VECTOR_BYTES / (PARTS * SUM_BYTES) * PARTS)
                    : 0;
    if (j > 0) axpy_step(factors, &b, matrix, y, 0, j, join, rows, 1, step);
    const int64_t lead = block->pace->b_lead;
    for (; step == 1 && lead && j + LANES <= count; j += LANES) {
#pragma unroll
        for (int p = 0; p < rows; p++)
            prefetch_near(matrix + p * b.depth_stride + j * SCALAR_BYTES + lead);
        axpy_step(factors, &b, matrix, y, j, LANES, join, rows, 1, step);
    }
    for (; AXPY_VECTORS > 1 && step == 1 && j + AXPY_VECTORS * LANES <= count;
         j += AXPY_VECTORS * LANES)
        axpy_step(factors, &b, matrix, y, j, LANES, join, rows, AXPY_VECTORS, step);
    for (; j + LANES <= count; j += LANES)
        axpy_step(factors, &b, matrix, y, j, LANES, join, rows, 1, step);
    if (j < count) axpy_step(factors, &b, matrix, y, j, count - j, join, rows, 1, step == 1);
}

// The chains of `axpy_rows`, for a y that fits in registers. The last vectors overlap those before.
INLINE void held_axpys(const kernel_block *block, const char *x, const char *matrix, char *y,
                       const int vectors) {
    int64_t at[HELD_VECTORS];
    vector sums[HELD_VECTORS];
#pragma unroll
    for (int v = 0; v < vectors; v++) {
        const int64_t last = block->n * ELEMENT_BYTES - VECTOR_BYTES;
        at[v] = v < vectors - 2 ? v * VECTOR_BYTES : MIN(v * VECTOR_BYTES, last);
        sums[v] = block->beta == 0 ? splat(0) : load(y + at[v]);
    }
#pragma nounroll
    for (int64_t p = 0; p < block->k; p++, x += ELEMENT_BYTES, matrix += block->b.depth_stride) {
        const vector real = broadcast(x), imaginary = broadcast(x + ELEMENT_BYTES - SUM_BYTES);
#pragma unroll
        for (int v = 0; v < vectors; v++)
            sums[v] = multiply_add_element(sums[v], load(matrix + at[v]), real, imaginary);
    }
#pragma unroll
    for (int v = 0; v < vectors; v++) store(y + at[v], sums[v]);
}

INLINE void all_axpys(const kernel_block *block, const char *x, const char *matrix, char *y,
                      const int step) {
    const int64_t count = block->n * PARTS;
    const bool is_chain = block->beta == 0 || block->start == START_FROM_C;
    if (BLAS_TYPE && step == 1 && is_chain && count >= LANES && count <= HELD_VECTORS * LANES &&
        !block->pace->b_lead) {
        if (count <= 2 * LANES) return held_axpys(block, x, matrix, y, 2);
        if (count <= 4 * LANES) return held_axpys(block, x, matrix, y, 4);
        if (count <= 6 * LANES) return held_axpys(block, x, matrix, y, 6);
        return held_axpys(block, x, matrix, y, HELD_VECTORS);
    }
    const int rows = step == 1 ? AXPY_ROWS : AXPY_ROWS / 2;
    int64_t p = 0;
    for (; p + rows <= block->k; p += rows) axpy_rows(block, x, matrix, y, p, rows, step);
    if (BLAS_TYPE && step == 1) {
        if (block->k - p >= 4) axpy_rows(block, x, matrix, y, p, 4, step), p += 4;
        if (block->k - p == 3) return axpy_rows(block, x, matrix, y, p, 3, step);
        if (block->k - p == 2) return axpy_rows(block, x, matrix, y, p, 2, step);
    }
    for (; p < block->k; p++) axpy_rows(block, x, matrix, y, p, 1, step);
}

INLINE void gemv_items(const kernel_block *given, const bool by_dots, const int step) {
    // Nothing that is stored can change a copy, so its fields stay in registers.
    const kernel_block copy = *given, *block = &copy;
    const row_groups grouping = by_dots ? group_rows(block) : (row_groups){};
    // The hardware's prefetcher does not follow the short, masked loads of small items.
    const int64_t stride = block->b.batch_stride, lead = block->pace->lead;
    const bool are_far = block->pace->far_item_bytes && stride <= block->pace->far_item_bytes;
    for (int64_t item = 0; item < block->batch; item++) {
        const char *x = block->a.data + item * block->a.batch_stride;
        const char *matrix = block->b.data + item * block->b.batch_stride;
        char *y = block->c + item * block->c_batch_stride;
        for (int64_t at = 0; are_far && at < stride; at += CACHE_LINE)
            prefetch_far(matrix + stride + lead + at);
        if (are_far) prefetch_far(x + lead), prefetch_far(y + lead);
        if (by_dots && DOT_ROWS > 1 && step == 1 && block->m > 1)
            rows_of_dots(given, grouping, x, matrix, y);
        else if (by_dots)
            one_row_of_dots(block, grouping, x, matrix, y, step);
        else
            all_axpys(block, x, matrix, y, step);
    }
}

INLINE void gemv(const kernel_block *block, const bool by_dots, int64_t stride) {
    if (!GEMV_TAKES_ANY_STRIDES || stride == ELEMENT_BYTES) return gemv_items(block, by_dots, 1);
    if (stride == 2 * ELEMENT_BYTES) return gemv_items(block, by_dots, 2);
    if (stride == -ELEMENT_BYTES) return gemv_items(block, by_dots, -1);
    gemv_items(block, by_dots, 0);
}

static void gemv_by_rows(const kernel_block *block) { gemv(block, false, block->b.lane_stride); }
static void gemv_by_dots(const kernel_block *block) {
    if (SUM_IS_FLOAT && !block->any_order) return dots_in_order(block);
    gemv(block, true, block->b.depth_stride);
}
