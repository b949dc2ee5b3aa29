// Stacks of matrices so small that one or more fit in two vectors. A tile would leave most of its
// lanes idle, so here each lane is an element of C, and picks its factors out of those vectors.
#pragma once

#include "vector.h"

#if defined(WORD_PICK) && !WIDENS && PARTS == 1 && SUM_BYTES >= 4
#define WINDOW_BYTES (2 * VECTOR_BYTES)
#define TINY_DEPTH 8

typedef uint32_t picks __attribute__((vector_size(VECTOR_BYTES)));

// How many items of an operand lie within a window; 0 if they do not follow each other upward.
INLINE int64_t items_in_window(const kernel_operand *x, int64_t lanes, int64_t depth) {
    if (x->lane_stride < 0 || x->depth_stride < 0 || x->batch_stride <= 0) return 0;
    const int64_t span = (lanes - 1) * x->lane_stride + (depth - 1) * x->depth_stride + SUM_BYTES;
    return span > WINDOW_BYTES ? 0 : 1 + (WINDOW_BYTES - span) / x->batch_stride;
}

INLINE void set_pick(picks *to, int64_t lane, const kernel_operand *x, int64_t item, int64_t index,
                     int64_t p) {
    const int64_t at = item * x->batch_stride + index * x->lane_stride + p * x->depth_stride;
    for (int word = 0; word < SUM_BYTES / 4; word++)
        (*to)[lane * SUM_BYTES / 4 + word] = WORD_PICK(at / 4 + word);
}

INLINE void multiply_windows(const kernel_block *block, const picks table[][TINY_DEPTH][2],
                             int64_t items, int64_t rounds, const int vectors) {
    const char *a = block->a.data, *b = block->b.data;
    char *c = block->c;
    const int64_t k = block->k, a_next = items * block->a.batch_stride,
                  b_next = items * block->b.batch_stride, c_next = items * block->c_batch_stride;
    for (; rounds > 0; rounds--, a += a_next, b += b_next, c += c_next) {
        const vector a_low = load(a), a_high = load(a + VECTOR_BYTES);
        const vector b_low = load(b), b_high = load(b + VECTOR_BYTES);
        vector sums[2] = {};
#pragma nounroll
        for (int64_t p = 0; p < k; p++) {
            for (int v = 0; v < vectors; v++)
                sums[v] = multiply_add(sums[v], pick_words(a_low, a_high, (vector)table[v][p][0]),
                                       pick_words(b_low, b_high, (vector)table[v][p][1]));
        }
        for (int v = 0; v < vectors; v++) store(c + v * VECTOR_BYTES, sums[v]);
    }
}

// Returns how many items it has done. Whole vectors run on into the items after them, so the last
// few are always left.
static int64_t multiply_tiny(const kernel_block *block) {
    const int64_t m = block->m, n = block->n, k = block->k;
    const bool c_is_dense =
        block->c_batch_stride == m * n * SUM_BYTES && (m == 1 || block->c_stride == n * SUM_BYTES);
    if (block->batch < block->tuning->lane_table_items || k > TINY_DEPTH || !c_is_dense ||
        block->alpha != 1 || block->beta != 0)
        return 0;
    const int64_t items = MIN(MIN(items_in_window(&block->a, m, k), 2 * LANES / (m * n)),
                              items_in_window(&block->b, n, k));
    if (items == 0) return 0;

    picks table[2][TINY_DEPTH][2] = {};
    for (int64_t item = 0, at = 0; item < items; item++) {
        for (int64_t i = 0; i < m; i++) {
            for (int64_t j = 0; j < n; j++, at++) {
                for (int64_t p = 0; p < k; p++) {
                    set_pick(&table[at / LANES][p][0], at % LANES, &block->a, item, i, p);
                    set_pick(&table[at / LANES][p][1], at % LANES, &block->b, item, j, p);
                }
            }
        }
    }
    const int64_t least_stride =
        MIN(MIN(block->a.batch_stride, block->b.batch_stride), block->c_batch_stride);
    const int64_t rounds = MAX(block->batch - CEIL_DIV(WINDOW_BYTES, least_stride), 0) / items;
    if (items * m * n > LANES)
        multiply_windows(block, table, items, rounds, 2);
    else
        multiply_windows(block, table, items, rounds, 1);
    return rounds * items;
}
#else
INLINE int64_t multiply_tiny(const kernel_block *) { return 0; }
#endif
