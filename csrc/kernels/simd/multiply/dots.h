// Dot products of a few rows of A with the columns of B. The lanes of a vector run along k, so none
// is idle however few columns the result has. `step` is as in gemv.h.
#pragma once

#include "../base/stepped.h"

#define DOT_COLUMNS 4
// As many sums as a tile has.
#define DOT_ROWS (BLAS_TYPE ? TILE_ROWS * TILE_VECTORS / (DOT_COLUMNS * PARTS) : 1)

typedef struct {
    int rows, columns, step;
} dots_shape;

typedef struct {
    const char *rows[DOT_ROWS], *columns[DOT_COLUMNS];
} dots_lines;

// A complex dot product keeps (re re, im im) in its first sum and (re im, im re) in its second.
INLINE void dot_step(vector sums[], const kernel_block *block, const dots_lines *lines,
                     int64_t first, int64_t count, const dots_shape shape) {
    vector factors[DOT_ROWS];
#pragma unroll
    for (int r = 0; r < shape.rows; r++)
        factors[r] =
            load_widened(lines->rows[r] + first * SCALAR_BYTES, count, IS_UNSIGNED(block->a));
#pragma unroll
    for (int j = 0; j < shape.columns; j++) {
        const vector v = load_line(&block->b, lines->columns[j], block->b.depth_stride, first,
                                   count, shape.step);
#pragma unroll
        for (int r = 0; r < shape.rows; r++) {
            vector *to = &sums[(r * shape.columns + j) * PARTS];
            to[0] = multiply_add(to[0], factors[r], v);
            if (PARTS == 2) to[1] = multiply_add(to[1], swap_parts(factors[r]), v);
        }
    }
}

// Past the last of `columns`, that one is read again. If `ahead` is not 0, the tile prefetches from
// that far beyond each column, and `gain` bytes further at each cache line.
INLINE void dot_tile(const kernel_block *block, const char *a, const char *b, char *c,
                     int64_t columns, int64_t ahead, int64_t gain, const dots_shape shape) {
    const int64_t count = block->k * PARTS;
    const int outputs = shape.rows * shape.columns * PARTS;
    dots_lines lines;
#pragma unroll
    for (int r = 0; r < shape.rows; r++) lines.rows[r] = a + r * block->a.lane_stride;
#pragma unroll
    for (int j = 0; j < shape.columns; j++)
        lines.columns[j] = b + MIN(j, columns - 1) * block->b.lane_stride;

    vector sums[MAX(DOT_ROWS, 2) * DOT_COLUMNS * PARTS] = {};
    int64_t p = 0;
    // A sum waits for itself at every step, so a lone row takes turns between several: if it meets
    // one column, or on a core with short vectors, which has twice the multipliers.
    const int turns = shape.columns == 1 ? 4 : shape.rows == 1 && VECTOR_BYTES == 16 ? 2 : 1;
    if (turns > 1 && block->m == 1 && count >= 2 * turns * LANES) {
#pragma nounroll
        for (; p + turns * LANES <= count; p += turns * LANES) {
#pragma unroll
            for (int i = 0; i < turns; i++)
                dot_step(sums + i * outputs, block, &lines, p + i * LANES, LANES, shape);
#pragma unroll
            for (int j = 0; shape.columns > 1 && j < shape.columns; j++)
                if (ahead) prefetch_near(lines.columns[j] + ahead + p * SCALAR_BYTES);
        }
#pragma unroll
        for (int i = outputs; i < turns * outputs; i++) sums[i % outputs] += sums[i];
    }
#pragma nounroll
    for (; p + LANES <= count; p += LANES) {
        if (shape.step == 1 && ahead && p * SCALAR_BYTES % CACHE_LINE == 0) {
#pragma unroll
            for (int j = 0; j < shape.columns; j++) prefetch_near(lines.columns[j] + ahead);
            ahead += gain;
        }
        dot_step(sums, block, &lines, p, LANES, shape);
    }
    if (p < count)
        dot_step(sums, block, &lines, p, count - p,
                 (dots_shape){shape.rows, shape.columns, shape.step == 1});
#pragma unroll
    for (int i = 0; PARTS == 2 && i < outputs; i += 2) {
        if (block->a.conjugate)
            sums[i + 1] = -conjugate(sums[i + 1]);
        else
            sums[i] = conjugate(sums[i]);
    }
    add_up_lanes(sums, outputs);

    sum totals[ROUND_UP(DOT_ROWS * DOT_COLUMNS * PARTS, LANES)];
#pragma unroll
    for (int i = 0; i < outputs; i += LANES) store((char *)&totals[i], sums[i / LANES]);
    const int width = shape.columns * PARTS;
    const bool adds = block->beta != 0;
#pragma unroll
    for (int r = 0; r < shape.rows; r++, c += block->c_stride) {
        const sum *from = &totals[r * width];
        if (columns == shape.columns && !adds) {
            __builtin_memcpy(c, from, width * SUM_BYTES);
            continue;
        }
#pragma unroll
        for (int j = 0; j < width; j++) {
            if (j >= columns * PARTS) break;
            sum *to = (sum *)c + j;
            *to = adds ? from[j] + *to : from[j];
        }
    }
}

// The rows go in groups of even size. Each fetches its share of later columns, if those are far.
typedef struct {
    int64_t group, ahead, gain, share;
} row_groups;

INLINE row_groups group_rows(const kernel_block *block) {
    const int64_t groups = CEIL_DIV(block->m, DOT_ROWS), line_bytes = block->k * ELEMENT_BYTES;
    const int64_t group = groups == 1 ? block->m : CEIL_DIV(block->m, groups);
    if (!block->pace->b_lead) return (row_groups){.group = group};
    const int64_t tiles = CEIL_DIV(block->pace->b_lead, DOT_COLUMNS * line_bytes);
    const int64_t gain = CEIL_DIV(CACHE_LINE, groups);
    return (row_groups){group, tiles * DOT_COLUMNS * block->b.lane_stride, gain,
                        line_bytes / CACHE_LINE * gain};
}

// Turns the height of a group into a constant.
INLINE void dot_group(const kernel_block *block, const char *a, const char *b, char *c,
                      int64_t height, int64_t columns, int64_t ahead, int64_t gain) {
#define DOT_TILE(rows)                                                                             \
    dot_tile(block, a, b, c, columns, ahead, gain,                                                 \
             (dots_shape){MIN(rows, DOT_ROWS), DOT_COLUMNS, 1})
    // With so few rows it is the loads that count, and no column should be read twice.
    if (DOT_ROWS > 1 && height == 2 && columns <= 2)
        return dot_tile(block, a, b, c, columns, ahead, gain, (dots_shape){MIN(2, DOT_ROWS), 2, 1});
    if (DOT_ROWS > 1 && height == 1) return DOT_TILE(1);
    if (DOT_ROWS > 2 && height == 2) return DOT_TILE(2);
    if (DOT_ROWS > 3 && height == 3) return DOT_TILE(3);
    if (DOT_ROWS > 4 && height == 4) return DOT_TILE(4);
    if (DOT_ROWS > 5 && height == 5) return DOT_TILE(5);
    DOT_TILE(DOT_ROWS);
}

INLINE void one_row_of_dots(const kernel_block *block, const row_groups grouping, const char *a,
                            const char *b, char *c, const int step) {
    const int64_t tiles = block->n / DOT_COLUMNS, left = block->n % DOT_COLUMNS;
    for (int64_t j = 0; j < tiles * DOT_COLUMNS; j += DOT_COLUMNS)
        dot_tile(block, a, b + j * block->b.lane_stride, c + j * PARTS * SUM_BYTES, DOT_COLUMNS,
                 grouping.ahead, grouping.gain, (dots_shape){1, DOT_COLUMNS, step});
    b += tiles * DOT_COLUMNS * block->b.lane_stride;
    c += tiles * DOT_COLUMNS * PARTS * SUM_BYTES;
    if (left == 1) dot_tile(block, a, b, c, 1, 0, 0, (dots_shape){1, 1, step});
    if (left > 1)
        dot_tile(block, a, b, c, left, grouping.ahead, grouping.gain,
                 (dots_shape){1, DOT_COLUMNS, step});
}

// A few columns stay in L1 while all the rows pass over them.
static void rows_of_dots(const kernel_block *block, const row_groups grouping, const char *a,
                         const char *b, char *c) {
    for (int64_t j = 0; j < block->n; j += DOT_COLUMNS)
        for (int64_t i = 0, ahead = grouping.ahead; i < block->m;
             i += grouping.group, ahead += grouping.share)
            dot_group(block, a + i * block->a.lane_stride, b + j * block->b.lane_stride,
                      c + i * block->c_stride + j * PARTS * SUM_BYTES,
                      MIN(block->m - i, grouping.group), MIN(block->n - j, DOT_COLUMNS), ahead,
                      grouping.gain);
}
