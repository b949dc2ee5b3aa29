// Dot products that are each summed in the order of k. A lane must then keep to one sum, so squares
// of the matrix are transposed in registers.
#pragma once

#include "../base/stepped.h"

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
    const vector old = block->beta != 0 ? load_bytes(y, PARTS * SUM_BYTES) : splat(0);
    vector sums = from_c ? old : splat(0);
    for (int64_t p = 0; p < block->k; p++, x += ELEMENT_BYTES, line += block->b.depth_stride) {
        const vector real = PARTS == 2 ? broadcast(x) : load_widened(x, 1, false);
        const vector imaginary = PARTS == 2 ? broadcast(x + SCALAR_BYTES) : real;
        sums = multiply_add_element(sums, load_widened(line, PARTS, false), real,
                                    block->a.conjugate ? -imaginary : imaginary);
    }
    store_bytes(y, block->beta != 0 && !from_c ? sums + old : sums, PARTS * SUM_BYTES);
}

// The most rows and columns of a result whose items go side by side, one in each lane.
#define MOST_LANE_SIDE 4
// The scalars that are taken from a line at a time. Lines that lie a power of two apart evict each
// other, so each is finished with at once.
#define LINE_SCALARS MAX(CACHE_LINE / SUM_BYTES, LANES)
#define LINE_LEAD (4 * CACHE_LINE)

// Makes a vector of each of `count` scalars, from the same line of every item. Lanes past the last
// item repeat it.
INLINE void take_across(vector to[LINE_SCALARS], const char *line, int64_t stride, int64_t items,
                        int64_t count) {
#pragma unroll
    for (int first = 0; first < LINE_SCALARS; first += LANES) {
        if (first >= count) break;
#pragma unroll
        for (int i = 0; i < LANES; i++)
            to[first + i] = load_widened(line + MIN(i, items - 1) * stride + first * SCALAR_BYTES,
                                         MIN(count - first, LANES), false);
        transpose(to + first, 1);
    }
    // There are more streams than the hardware's prefetcher follows.
#pragma unroll
    for (int i = 0; i < LANES; i++) prefetch_far(line + MIN(i, items - 1) * stride + LINE_LEAD);
}

// `sums` has the real parts, and then the imaginary ones.
INLINE void chain_across(vector sums[PARTS], const vector x[], const vector y[], int64_t count,
                         [[maybe_unused]] bool conjugates_x) {
#pragma unroll
    for (int p = 0; p < LINE_SCALARS; p += PARTS) {
        if (p >= count) break;
        sums[0] = multiply_add(sums[0], x[p], y[p]);
#if PARTS == 2
        const vector imaginary = conjugates_x ? -x[p + 1] : x[p + 1];
        sums[0] = multiply_add(sums[0], -imaginary, y[p + 1]);
        sums[1] = multiply_add(multiply_add(sums[1], x[p], y[p + 1]), imaginary, y[p]);
#endif
    }
}

typedef vector lane_sums[MOST_LANE_SIDE][MOST_LANE_SIDE][PARTS];

INLINE void chain_lines(lane_sums sums, const kernel_block *block, const char *a, const char *b,
                        int64_t items, int64_t count) {
    vector x[MOST_LANE_SIDE][LINE_SCALARS], y[LINE_SCALARS];
#pragma nounroll
    for (int64_t i = 0; i < block->m; i++)
        take_across(x[i], a + i * block->a.lane_stride, block->a.batch_stride, items, count);
#pragma nounroll
    for (int64_t j = 0; j < block->n; j++) {
        take_across(y, b + j * block->b.lane_stride, block->b.batch_stride, items, count);
#pragma nounroll
        for (int64_t i = 0; i < block->m; i++)
            chain_across(sums[i][j], x[i], y, count, block->a.conjugate);
    }
}

// Up to a vector's worth of items, whose rows of A and columns of B are contiguous.
static void chain_items(const kernel_block *block, int64_t first, int64_t items) {
    const char *a = block->a.data + first * block->a.batch_stride;
    const char *b = block->b.data + first * block->b.batch_stride;
    const bool from_c = block->start == START_FROM_C, adds = block->beta != 0 && !from_c;
    const int64_t width = block->n * PARTS;
    lane_sums sums;
    for (int64_t i = 0; i < block->m; i++)
        for (int64_t j = 0; j < width; j++) {
            const char *c = block->c + first * block->c_batch_stride + i * block->c_stride;
            vector *to = &sums[i][j / PARTS][j % PARTS];
            *to = splat(0);
            for (int64_t item = 0; from_c && item < items; item++, c += block->c_batch_stride)
                (*to)[item] = ((const sum *)c)[j];
        }
    for (int64_t left = block->k * PARTS; left > 0; left -= LINE_SCALARS) {
        if (left >= LINE_SCALARS && items == LANES)
            chain_lines(sums, block, a, b, LANES, LINE_SCALARS);
        else if (left >= LINE_SCALARS)
            chain_lines(sums, block, a, b, items, LINE_SCALARS);
        else
            chain_lines(sums, block, a, b, items, left);
        a += LINE_SCALARS * SCALAR_BYTES, b += LINE_SCALARS * SCALAR_BYTES;
    }
    for (int64_t item = 0; item < items; item++)
        for (int64_t i = 0; i < block->m; i++) {
            sum *c =
                (sum *)(block->c + (first + item) * block->c_batch_stride + i * block->c_stride);
            for (int64_t j = 0; j < width; j++) {
                const sum chain = sums[i][j / PARTS][j % PARTS][item];
                c[j] = adds ? chain + c[j] : chain;
            }
        }
}

[[maybe_unused]] static void dots_in_order(const kernel_block *block) {
    const bool is_adjacent = !BLAS_TYPE || block->b.depth_stride == ELEMENT_BYTES;
    int64_t item = 0;
    // The last item may be alone, and its one row is then better off by itself.
    const int64_t in_lanes = block->n <= MOST_LANE_SIDE && is_adjacent ? block->batch : 0;
    for (; item + (block->m == 1) < in_lanes; item += LANES)
        chain_items(block, item, MIN(block->batch - item, LANES));
    for (; item < block->batch; item++) {
        const char *x = block->a.data + item * block->a.batch_stride;
        for (int64_t j = 0; j < block->n; j += CHAIN_VECTORS * LANES) {
            const int64_t columns = MIN(block->n - j, CHAIN_VECTORS * LANES);
            const char *matrix =
                block->b.data + item * block->b.batch_stride + j * block->b.lane_stride;
            char *y = block->c + item * block->c_batch_stride + j * SUM_BYTES;
            if (columns == 1 || PARTS == 2)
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
