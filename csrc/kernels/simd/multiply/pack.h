// Packing. A panel holds TILE_ROWS lanes of A or up to TILE_VECTORS vectors of B, one row of words
// for each step of depth. With CORRECTS_OFFSETS, a last row holds the sum of each lane. A spare
// cache line follows.
#pragma once

#include "../base/convert.h"

#define TILE_COLUMNS (TILE_VECTORS * VECTOR_ELEMENTS)
#define A_ROW_BYTES (TILE_ROWS * SUM_BYTES)
#define B_ROW_BYTES (TILE_VECTORS * VECTOR_BYTES)

INLINE int64_t depth_steps(int64_t depth) { return CEIL_DIV(depth * PARTS, GROUP); }
INLINE int64_t vectors_for(int64_t columns) { return CEIL_DIV(columns, VECTOR_ELEMENTS); }

// The last panel of B is only as wide as it must be.
INLINE int64_t b_row_bytes(int64_t columns_left) {
    return MIN(vectors_for(columns_left), TILE_VECTORS) * VECTOR_BYTES;
}

// The spare line keeps panels from sharing cache sets when the depth is a power of two.
INLINE int64_t panel_bytes(int64_t row_bytes, int64_t depth) {
    return ROUND_UP((depth_steps(depth) + CORRECTS_OFFSETS) * row_bytes, CACHE_LINE) + CACHE_LINE;
}

static int64_t packed_bytes(kernel_side side, int64_t lanes, int64_t depth) {
    if (side == SIDE_A) return CEIL_DIV(lanes, TILE_ROWS) * panel_bytes(A_ROW_BYTES, depth);
    const int64_t rest = lanes % TILE_COLUMNS;
    return lanes / TILE_COLUMNS * panel_bytes(B_ROW_BYTES, depth) +
           (rest ? panel_bytes(b_row_bytes(rest), depth) : 0);
}

INLINE void put_b(char *to, int64_t row_bytes, vector v) {
    store(to, v);
    if (PARTS == 2) store(to + row_bytes, times_i(v));
}

// Sources are read a few rows at a time: enough streams to keep memory busy, and few enough to
// stay in L1 when the stride is a power of two.
#define ROWS_AT_ONCE 8

INLINE void pack_b_row(const kernel_operand *b, const char *from, char *to, int64_t columns,
                       int64_t depth) {
#pragma unroll
    for (int v = 0; v < TILE_VECTORS; v++) {
        const int64_t count = MIN(columns - v * VECTOR_ELEMENTS, VECTOR_ELEMENTS) * PARTS;
        if (count <= 0) break;
        put_b(to + v * VECTOR_BYTES, b_row_bytes(columns),
              load_across_lanes(b, SIDE_B, from + v * LANES * SCALAR_BYTES, count, depth));
    }
}

static void pack_b_by_rows(const kernel_operand *source, int64_t lanes, int64_t depth) {
    const kernel_operand b = *source;
    for (int64_t first = 0; first < depth; first += ROWS_AT_ONCE) {
        char *panel = b.panels;
        for (int64_t j = 0; j < lanes; j += TILE_COLUMNS) {
            for (int64_t p = first; p < MIN(first + ROWS_AT_ONCE, depth); p += GROUP) {
                const char *from = b.data + p * b.depth_stride + j * ELEMENT_BYTES;
                char *to = panel + depth_steps(p) * b_row_bytes(lanes - j);
                if (lanes - j >= TILE_COLUMNS && depth - p >= GROUP)
                    pack_b_row(&b, from, to, TILE_COLUMNS, GROUP);
                else
                    pack_b_row(&b, from, to, lanes - j, depth - p);
            }
            panel += panel_bytes(B_ROW_BYTES, depth);
        }
    }
}

// Loads `count` scalars of depth from each of `lanes` lanes, and turns them into rows of a panel.
INLINE void load_transposed(vector square[LANES], const kernel_operand *operand, kernel_side side,
                            const char *from, int64_t lanes, int64_t count) {
    const int width = side == SIDE_B ? PARTS : 1;
#pragma unroll
    for (int i = 0; i < LANES / width; i++) {
        const char *lane = from + i * operand->lane_stride;
        square[i] = i < lanes ? load_along_depth(operand, side, lane, count) : splat(0);
    }
    transpose(square, width);
}

INLINE void pack_b_square(const kernel_operand *b, const char *from, char *to, int64_t row_bytes,
                          int64_t lanes, int64_t depth, const int64_t most_depth) {
    vector square[LANES];
    load_transposed(square, b, SIDE_B, from, lanes, depth * PARTS);
#pragma unroll
    for (int i = 0; i < VECTOR_ELEMENTS; i++)
        if (i * GROUP < most_depth && i * GROUP < depth)
            put_b(to + i * PARTS * row_bytes, row_bytes, square[i]);
}

static void pack_b_by_columns(const kernel_operand *source, int64_t lanes, int64_t depth) {
    const kernel_operand b = *source;
    const int64_t square_depth = VECTOR_ELEMENTS * GROUP;
    for (int64_t j = 0; j < lanes; j += VECTOR_ELEMENTS) {
        const int64_t within = j % TILE_COLUMNS, row_bytes = b_row_bytes(lanes - j + within);
        char *panel = b.panels + j / TILE_COLUMNS * panel_bytes(B_ROW_BYTES, depth);
        for (int64_t p = 0; p < depth; p += square_depth) {
            const char *from = b.data + j * b.lane_stride + p * ELEMENT_BYTES;
            char *to = panel + depth_steps(p) * row_bytes + within * PARTS * SUM_BYTES;
            if (lanes - j >= VECTOR_ELEMENTS && depth - p >= square_depth)
                pack_b_square(&b, from, to, row_bytes, VECTOR_ELEMENTS, square_depth, square_depth);
            // With a bound on the depth, the compiler leaves out most of the shuffles.
            else if (BLAS_TYPE && lanes - j >= VECTOR_ELEMENTS && depth - p <= square_depth / 4)
                pack_b_square(&b, from, to, row_bytes, VECTOR_ELEMENTS, depth - p,
                              square_depth / 4);
            else if (BLAS_TYPE && lanes - j >= VECTOR_ELEMENTS && depth - p <= square_depth / 2)
                pack_b_square(&b, from, to, row_bytes, VECTOR_ELEMENTS, depth - p,
                              square_depth / 2);
            else
                pack_b_square(&b, from, to, row_bytes, lanes - j, MIN(depth - p, square_depth),
                              square_depth);
        }
    }
}

// How many words to store for the part of a panel's row that begins at lane `first`. A store of six
// would need a mask, so eight are stored. The two extra ones land on the next row, which is written
// afterwards, or after the last row on the panel's spare line.
INLINE int64_t a_words_from(int first) {
    return TILE_ROWS - first == 6 && LANES >= 8 ? 8 : MIN(TILE_ROWS - first, LANES);
}

INLINE void pack_a_squares(const kernel_operand *a, const char *from, char *to, int64_t lanes,
                           int64_t count) {
#pragma unroll
    for (int first = 0; first < TILE_ROWS; first += LANES) {
        vector square[LANES];
        load_transposed(square, a, SIDE_A, from + first * a->lane_stride, lanes - first, count);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            if (i * GROUP < count)
                store_bytes(to + i * A_ROW_BYTES + first * SUM_BYTES, square[i],
                            a_words_from(first) * SUM_BYTES);
    }
}

static void pack_a_by_rows(const kernel_operand *source, int64_t lanes, int64_t depth) {
    const kernel_operand a = *source;
    const int64_t count = depth * PARTS, square_count = LANES * GROUP;
    for (int64_t i = 0; i < lanes; i += TILE_ROWS) {
        char *panel = a.panels + i / TILE_ROWS * panel_bytes(A_ROW_BYTES, depth);
        for (int64_t p = 0; p < count; p += square_count) {
            const char *from = a.data + i * a.lane_stride + p * SCALAR_BYTES;
            char *to = panel + p / GROUP * A_ROW_BYTES;
            if (lanes - i >= TILE_ROWS && count - p >= square_count)
                pack_a_squares(&a, from, to, TILE_ROWS, square_count);
            else
                pack_a_squares(&a, from, to, MIN(lanes - i, TILE_ROWS),
                               MIN(count - p, square_count));
        }
    }
}

INLINE void pack_a_column(const kernel_operand *a, const char *from, char *to, int64_t lanes,
                          int64_t depth) {
#pragma unroll
    for (int first = 0; first < TILE_ROWS; first += LANES) {
        const int64_t count = CLAMP(lanes - first, 0, LANES) * PARTS;
        const int64_t bytes = a_words_from(first) * SUM_BYTES;
        const char *piece = from + first * ELEMENT_BYTES;
        char *word = to + first * SUM_BYTES;
        const vector low = load_across_lanes(a, SIDE_A, piece, MIN(count, LANES), depth);
        if (PARTS == 1) {
            store_bytes(word, low, bytes);
            continue;
        }
        const vector high =
            load_across_lanes(a, SIDE_A, piece + VECTOR_BYTES, MAX(count - LANES, 0), depth);
        store_bytes(word, SHUFFLE(low, high, EVERY_OTHER, 0), bytes);
        store_bytes(word + A_ROW_BYTES, SHUFFLE(low, high, EVERY_OTHER, 1), bytes);
    }
}

INLINE void pack_a_columns(const kernel_operand *a, const char *from, char *to, int64_t lanes,
                           int64_t depth) {
    for (int64_t p = 0; p < depth; p += GROUP)
        pack_a_column(a, from + p * a->depth_stride, to + depth_steps(p) * A_ROW_BYTES, lanes,
                      depth - p);
}

static void pack_a_by_columns(const kernel_operand *source, int64_t lanes, int64_t depth) {
    const kernel_operand a = *source;
    for (int64_t first = 0; first < depth; first += ROWS_AT_ONCE) {
        const int64_t count = MIN(depth - first, ROWS_AT_ONCE);
        char *to = a.panels + depth_steps(first) * A_ROW_BYTES;
        for (int64_t i = 0; i < lanes; i += TILE_ROWS, to += panel_bytes(A_ROW_BYTES, depth)) {
            const char *from = a.data + first * a.depth_stride + i * ELEMENT_BYTES;
            if (lanes - i >= TILE_ROWS && count == ROWS_AT_ONCE)
                pack_a_columns(&a, from, to, TILE_ROWS, ROWS_AT_ONCE);
            else
                pack_a_columns(&a, from, to, MIN(lanes - i, TILE_ROWS), count);
        }
    }
}

#if CORRECTS_OFFSETS
static void append_lane_sums(kernel_side side, char *panel, int64_t lanes, int64_t depth) {
    const int64_t steps = depth_steps(depth), width = side == SIDE_A ? TILE_ROWS : TILE_COLUMNS;
    const vector ones = splat(0x01010101);
    for (; lanes > 0; lanes -= width) {
        const int64_t row_bytes = side == SIDE_A ? A_ROW_BYTES : b_row_bytes(lanes);
        for (int64_t at = 0; at < row_bytes; at += VECTOR_BYTES) {
            // A panel's spare line lets a whole vector be read from the last row.
            vector sums = splat(0);
            for (int64_t p = 0; p < steps; p++) {
                const vector v = load(panel + p * row_bytes + at);
                sums += side == SIDE_A ? dot_add(splat(0), v, ones) : dot_add(splat(0), ones, v);
            }
            store(panel + steps * row_bytes + at, sums);
        }
        panel += panel_bytes(row_bytes, depth);
    }
}
#endif

static void pack(kernel_side side, const kernel_operand *operand, int64_t lanes, int64_t depth) {
    const bool lanes_adjacent = operand->lane_stride == ELEMENT_BYTES;
    if (side == SIDE_A)
        (lanes_adjacent ? pack_a_by_columns : pack_a_by_rows)(operand, lanes, depth);
    else
        (lanes_adjacent ? pack_b_by_rows : pack_b_by_columns)(operand, lanes, depth);
#if CORRECTS_OFFSETS
    append_lane_sums(side, operand->panels, lanes, depth);
#endif
}

static void unpack(const kernel_operand *b, int64_t lanes, int64_t depth, int64_t first,
                   int64_t end) {
    for (int64_t j = first; j < end;) {
        const int64_t within = j % TILE_COLUMNS, row_bytes = b_row_bytes(lanes - j + within);
        const char *words = b->panels + j / TILE_COLUMNS * panel_bytes(B_ROW_BYTES, depth) +
                            within * PARTS * SUM_BYTES;
        const bool is_vector = BLAS_TYPE && b->lane_stride == ELEMENT_BYTES &&
                               j % VECTOR_ELEMENTS == 0 && j + VECTOR_ELEMENTS <= end;
        for (int64_t p = 0; p < depth; p++) {
            const char *word = words + p / GROUP * PARTS * row_bytes;
            scalar *to = (scalar *)(b->data + p * b->depth_stride + (j - first) * b->lane_stride);
            if (is_vector) store((char *)to, load(word));
            for (int part = 0; part < PARTS && !is_vector; part++)
                to[part] = unpack_word(word + part * SUM_BYTES, p % GROUP, IS_UNSIGNED(*b));
        }
        j += is_vector ? VECTOR_ELEMENTS : 1;
    }
}
