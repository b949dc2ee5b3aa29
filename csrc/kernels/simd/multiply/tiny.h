// Stacks of matrices so small that a tile would leave most of its lanes idle. Where one or more fit
// in two vectors, each lane is an element of C, and picks its factors out of those vectors.
#pragma once

#include "../base/convert.h"

#if defined(WORD_PICK) && PARTS == 1 && SUM_BYTES >= 4
#define HALF_WINDOW_BYTES (LANES * SCALAR_BYTES)
#define WINDOW_BYTES (2 * HALF_WINDOW_BYTES)
#define WINDOW_DEPTH 8

typedef uint32_t picks __attribute__((vector_size(VECTOR_BYTES)));

// How many items of an operand lie within a window; 0 if they do not follow each other upward.
INLINE int64_t items_in_window(const kernel_operand *x, int64_t lanes, int64_t depth) {
    if (x->lane_stride < 0 || x->depth_stride < 0 || x->batch_stride <= 0) return 0;
    const int64_t span =
        (lanes - 1) * x->lane_stride + (depth - 1) * x->depth_stride + SCALAR_BYTES;
    return span > WINDOW_BYTES ? 0 : 1 + (WINDOW_BYTES - span) / x->batch_stride;
}

INLINE void set_pick(picks *to, int64_t lane, const kernel_operand *x, int64_t item, int64_t index,
                     int64_t p) {
    const int64_t at = item * x->batch_stride + index * x->lane_stride + p * x->depth_stride;
    for (int word = 0; word < SUM_BYTES / 4; word++)
        (*to)[lane * SUM_BYTES / 4 + word] = WORD_PICK(at / SCALAR_BYTES * SUM_BYTES / 4 + word);
}

// For a B that all items share, the table holds its elements themselves.
INLINE void multiply_windows(const kernel_block *block, const picks table[][WINDOW_DEPTH][2],
                             int64_t items, int64_t rounds, const int vectors,
                             const bool shares_b) {
    const char *a = block->a.data, *b = block->b.data;
    char *c = block->c;
    const bool a_is_unsigned = IS_UNSIGNED(block->a), b_is_unsigned = IS_UNSIGNED(block->b);
    const int64_t k = block->k, a_next = items * block->a.batch_stride,
                  b_next = items * block->b.batch_stride, c_next = items * block->c_batch_stride;
    for (; rounds > 0; rounds--, a += a_next, b += b_next, c += c_next) {
        const vector a_low = load_widened(a, LANES, a_is_unsigned),
                     a_high = load_widened(a + HALF_WINDOW_BYTES, LANES, a_is_unsigned);
        const vector b_low = shares_b ? a_low : load_widened(b, LANES, b_is_unsigned),
                     b_high = shares_b ? a_low
                                       : load_widened(b + HALF_WINDOW_BYTES, LANES, b_is_unsigned);
        vector sums[2] = {};
#pragma nounroll
        for (int64_t p = 0; p < k; p++) {
            for (int v = 0; v < vectors; v++) {
                const vector given = (vector)table[v][p][1];
                sums[v] = multiply_add(sums[v], pick_words(a_low, a_high, (vector)table[v][p][0]),
                                       shares_b ? given : pick_words(b_low, b_high, given));
            }
        }
        for (int v = 0; v < vectors; v++) store(c + v * VECTOR_BYTES, sums[v]);
    }
}

// Returns how many items it has done. Whole vectors run on into the items after them, so the last
// few are always left.
static int64_t multiply_by_windows(const kernel_block *block) {
    const kernel_operand *b = &block->b;
    const bool shares_b = b->batch_stride == 0;
    const int64_t m = block->m, n = block->n, k = block->k;
    const bool c_is_dense =
        block->c_batch_stride == m * n * SUM_BYTES && (m == 1 || block->c_stride == n * SUM_BYTES);
    if (!block->pace->shares_vectors || k > WINDOW_DEPTH || !c_is_dense || block->alpha != 1 ||
        block->beta != 0)
        return 0;
    const int64_t items = MIN(MIN(items_in_window(&block->a, m, k), 2 * LANES / (m * n)),
                              shares_b ? INT64_MAX : items_in_window(b, n, k));
    if (items == 0) return 0;

    // Spare lanes repeat the last element, so that they raise no exception of their own.
    picks table[2][WINDOW_DEPTH][2];
    const int vectors = items * m * n > LANES ? 2 : 1;
    for (int64_t item = 0, i = 0, j = 0, at = 0; at < vectors * LANES; at++) {
        for (int64_t p = 0; p < k; p++) {
            picks *pair = table[at / LANES][p];
            set_pick(&pair[0], at % LANES, &block->a, item, i, p);
            if (shares_b)
                ((sum *)&pair[1])[at % LANES] = load_widened(
                    b->data + j * b->lane_stride + p * b->depth_stride, 1, IS_UNSIGNED(*b))[0];
            else
                set_pick(&pair[1], at % LANES, b, item, j, p);
        }
        if (at + 1 >= items * m * n || ++j < n) continue;
        j = 0;
        if (++i == m) i = 0, item++;
    }
    const int64_t least_stride = MIN(block->a.batch_stride, shares_b ? INT64_MAX : b->batch_stride);
    const int64_t spare = MAX(CEIL_DIV(WINDOW_BYTES, least_stride), CEIL_DIV(2 * LANES, m * n));
    const int64_t rounds = MAX(block->batch - spare, 0) / items;
    if (vectors == 2 && shares_b) multiply_windows(block, table, items, rounds, 2, true);
    if (vectors == 1 && shares_b) multiply_windows(block, table, items, rounds, 1, true);
    if (vectors == 2 && !shares_b) multiply_windows(block, table, items, rounds, 2, false);
    if (vectors == 1 && !shares_b) multiply_windows(block, table, items, rounds, 1, false);
    return rounds * items;
}
#else
#define WINDOW_DEPTH 0
INLINE int64_t multiply_by_windows(const kernel_block *) { return 0; }
#endif

#if BLAS_TYPE && PARTS == 1
#define SHORT_ROW_DEPTH 4
#define EVERY_FEW(i, kind) ((i) * ((kind) / SHORT_ROW_DEPTH) + (kind) % SHORT_ROW_DEPTH)
// Element p of each of the rows of k that lie one after another in two pairs of vectors.
#define STEP_OF_ROWS(pairs, k, p)                                                                  \
    SHUFFLE(pairs[0], pairs[1], EVERY_FEW, (k) * SHORT_ROW_DEPTH + (p))

INLINE void multiply_short_rows(const kernel_block *block, int64_t rows, const int k) {
    typedef sum two_vectors __attribute__((vector_size(2 * VECTOR_BYTES)));
    const char *a = block->a.data;
    vector factors[SHORT_ROW_DEPTH];
    for (int p = 0; p < k; p++) factors[p] = broadcast(block->b.data + p * block->b.depth_stride);
    for (char *c = block->c; rows > 0; rows -= LANES, a += k * VECTOR_BYTES, c += VECTOR_BYTES) {
        two_vectors pairs[2] = {};
        __builtin_memcpy(pairs, a, k * VECTOR_BYTES);
        const vector steps[3][SHORT_ROW_DEPTH] = {
            {STEP_OF_ROWS(pairs, 2, 0), STEP_OF_ROWS(pairs, 2, 1)},
            {STEP_OF_ROWS(pairs, 3, 0), STEP_OF_ROWS(pairs, 3, 1), STEP_OF_ROWS(pairs, 3, 2)},
            {STEP_OF_ROWS(pairs, 4, 0), STEP_OF_ROWS(pairs, 4, 1), STEP_OF_ROWS(pairs, 4, 2),
             STEP_OF_ROWS(pairs, 4, 3)}};
        vector sums = {};
#pragma unroll
        for (int p = 0; p < k; p++) sums = multiply_add(sums, steps[k - 2][p], factors[p]);
        store(c, sums);
    }
}

// Dense rows of a few elements, such as points in space, times one vector. Their shuffles are
// known beforehand, and fill every lane. Returns how many items it has done.
static int64_t multiply_by_short_rows(const kernel_block *block) {
    const int64_t k = block->k, rows = block->batch / LANES * LANES;
    const bool is_dense = block->a.depth_stride == SUM_BYTES &&
                          block->a.batch_stride == k * SUM_BYTES &&
                          block->c_batch_stride == SUM_BYTES;
    const bool is_vector = block->m * block->n == 1 && block->b.batch_stride == 0;
    if (!is_dense || !is_vector || block->beta != 0 || k < 2 || k > SHORT_ROW_DEPTH) return 0;
    if (k == 2) multiply_short_rows(block, rows, 2);
    if (k == 3) multiply_short_rows(block, rows, 3);
    if (k == 4) multiply_short_rows(block, rows, 4);
    return rows;
}
#else
INLINE int64_t multiply_by_short_rows(const kernel_block *) { return 0; }
#endif

#if PARTS == 1
// One element at a time. A float goes through the vectors, for the rounding that they have.
INLINE sum add_product(sum total, const kernel_block *block, const char *a, const char *b) {
    if (SUM_IS_FLOAT)
        return multiply_add(splat(total), load_widened(a, 1, false), load_widened(b, 1, false))[0];
    const scalar x = *(const scalar *)a, y = *(const scalar *)b;
    if (SCALAR_BYTES > 1) return total + (sum)((uint64_t)x * (uint64_t)y);
    return total + (IS_UNSIGNED(block->a) ? (int)x : (int8_t)x) *
                       (IS_UNSIGNED(block->b) ? (int)y : (int8_t)y);
}

static void tiny(const kernel_block *given) {
    const kernel_block block = *given;
    const kernel_operand *a = &block.a, *b = &block.b;
    const int64_t done = multiply_by_short_rows(given);
    for (int64_t item = done ? done : multiply_by_windows(given); item < block.batch; item++) {
        for (int64_t i = 0; i < block.m; i++) {
            sum *c = (sum *)(block.c + item * block.c_batch_stride + i * block.c_stride);
#pragma nounroll
            for (int64_t j = 0; j < block.n; j++) {
                const char *x = a->data + item * a->batch_stride + i * a->lane_stride;
                const char *y = b->data + item * b->batch_stride + j * b->lane_stride;
                sum total = 0;
#pragma clang loop unroll(disable) vectorize(disable)
                for (int64_t p = 0; p < block.k; p++, x += a->depth_stride, y += b->depth_stride)
                    total = add_product(total, &block, x, y);
                c[j] = block.beta != 0 ? total + c[j] : total;
            }
        }
    }
}
#endif
