// Dot products that are each summed in the order of k. A lane must then keep to one sum, so squares
// of the matrix are transposed in registers.
#pragma once

#include "stepped.h"

#define HAS_CHAINS (SUM_IS_FLOAT && PARTS == 1)
// Enough sums side by side to hide the latency of a multiply-add, and no more streams than the
// hardware's prefetcher follows.
#define CHAINS 16
#define CHAIN_VECTORS CEIL_DIV(CHAINS, LANES)

// `count` steps, from step `first` on. Lanes past the last column repeat it.
INLINE void chain_steps(vector sums[], const kernel_operand *b, const char *x, const char *matrix,
                        int64_t columns, int64_t first, int64_t count, const int step) {
    const vector widened = load_widened(x + first * SCALAR_BYTES, count, false);
#pragma unroll
    for (int v = 0; v < CHAIN_VECTORS; v++) {
        if (v * LANES >= columns) break;
        vector square[LANES];
#pragma unroll
        for (int i = 0; i < LANES; i++) {
            const char *line = matrix + MIN(v * LANES + i, columns - 1) * b->lane_stride;
            square[i] = load_line(b, line, b->depth_stride, first, count, step);
        }
        transpose(square, 1);
#pragma unroll
        for (int p = 0; p < LANES; p++) {
            if (p >= count) break;
            const vector factor =
                WIDENS ? splat(widened[p]) : broadcast(x + (first + p) * SUM_BYTES);
            sums[v] = multiply_add(sums[v], factor, square[p]);
        }
    }
}

INLINE void chain_columns(const kernel_block *block, const char *x, const char *matrix, char *y,
                          int64_t columns, const int step) {
    const kernel_operand b = block->b;
    const bool from_c = block->start == START_FROM_C;
    const int64_t k = block->k;
    vector sums[CHAIN_VECTORS] = {};
#pragma unroll
    for (int v = 0; v < CHAIN_VECTORS; v++)
        if (from_c && v * LANES < columns)
            sums[v] = load_bytes(y + v * VECTOR_BYTES, MIN(columns - v * LANES, LANES) * SUM_BYTES);
    int64_t p = 0;
    for (; step == 1 && p + LANES <= k; p += LANES)
        chain_steps(sums, &b, x, matrix, columns, p, LANES, step);
    for (; p < k; p += LANES) chain_steps(sums, &b, x, matrix, columns, p, MIN(k - p, LANES), step);
#pragma unroll
    for (int v = 0; v < CHAIN_VECTORS; v++) {
        if (v * LANES >= columns) break;
        const int64_t bytes = MIN(columns - v * LANES, LANES) * SUM_BYTES;
        if (block->beta != 0 && !from_c) sums[v] += load_bytes(y + v * VECTOR_BYTES, bytes);
        store_bytes(y + v * VECTOR_BYTES, sums[v], bytes);
    }
}

// One sum has no other to share a vector with.
INLINE void lone_chain(const kernel_block *block, const char *x, const char *line, char *y) {
    const bool from_c = block->start == START_FROM_C;
    const vector old = block->beta != 0 ? load_bytes(y, SUM_BYTES) : splat(0);
    vector sums = from_c ? old : splat(0);
    for (int64_t p = 0; p < block->k; p++, x += SCALAR_BYTES, line += block->b.depth_stride)
        sums = multiply_add(sums, load_widened(x, 1, false), load_widened(line, 1, false));
    store_bytes(y, block->beta != 0 && !from_c ? sums + old : sums, SUM_BYTES);
}

[[maybe_unused]] static void dots_in_order(const kernel_block *block) {
    const bool is_adjacent = !BLAS_TYPE || block->b.depth_stride == ELEMENT_BYTES;
    for (int64_t item = 0; item < block->batch; item++) {
        const char *x = block->a.data + item * block->a.batch_stride;
        for (int64_t j = 0; j < block->n; j += CHAIN_VECTORS * LANES) {
            const int64_t columns = MIN(block->n - j, CHAIN_VECTORS * LANES);
            const char *matrix =
                block->b.data + item * block->b.batch_stride + j * block->b.lane_stride;
            char *y = block->c + item * block->c_batch_stride + j * SUM_BYTES;
            if (columns == 1)
                lone_chain(block, x, matrix, y);
            else if (!is_adjacent)
                chain_columns(block, x, matrix, y, columns, 0);
            else if (columns == CHAIN_VECTORS * LANES)
                chain_columns(block, x, matrix, y, CHAIN_VECTORS * LANES, 1);
            else
                chain_columns(block, x, matrix, y, columns, 1);
        }
    }
}
