// Packing, all of it on the unit.
//
// A slim panel holds one vector of lanes for each step, so a four-vector load brings four steps.
// A wide panel takes the place of four slim ones of B and holds four vectors for each step. It
// is what a row-major B becomes without any transposing, and never outlives the block that made it.
#pragma once

#include "lookahead.h"

// Whole quads, and an odd number of them, so that panels never lie a multiple of 4 KB apart.
#define STEPS(depth) CEIL_DIV((depth) * PARTS, GROUP)
#define PANEL_BYTES(depth) ((ROUND_UP(STEPS(depth), 4) | 4) * VECTOR_BYTES)
#define PANEL_LANES(side) ((side) == SIDE_A ? LANES : LANES / PARTS)
#define WIDE_COLUMNS (4 * PANEL_LANES(SIDE_B))

static int64_t packed_bytes(kernel_side side, int64_t lanes, int64_t depth) {
    __builtin_assume(depth >= 0);
    return CEIL_DIV(lanes, PANEL_LANES(side)) * PANEL_BYTES(depth);
}

INLINE vector conjugate_if([[maybe_unused]] bool wanted, vector v) STREAMING {
#if PARTS == 2
    if (wanted) return conjugate(v);
#endif
    return v;
}

// Stores two adjacent complex steps of A, or two rows of B, as four steps.
#if PARTS == 2
INLINE void put_complex(kernel_side side, bool conjugated, char *to, quad q) STREAMING {
    if (side == SIDE_B) {
        const vector first = conjugate_if(conjugated, part(q, 0));
        const vector second = conjugate_if(conjugated, part(q, 2));
        q = svcreate4(first, times_i(first), second, times_i(second));
    } else if (conjugated) {
        q = svset4(q, 1, sveor_x(svptrue_b8(), part(q, 1), SIGN_BIT));
        q = svset4(q, 3, sveor_x(svptrue_b8(), part(q, 3), SIGN_BIT));
    }
    store_packed(to, q);
}
#endif

INLINE void put_steps([[maybe_unused]] kernel_side side, [[maybe_unused]] bool conjugated, char *to,
                      quad q) STREAMING {
#if PARTS == 2
    put_complex(side, conjugated, to, q);
#else
    store_packed(to, q);
#endif
}

// Lanes go in as rows of all the tiles, and steps come out as columns, four vectors to a move.
INLINE void transpose_words(const kernel_operand operand, int64_t lanes, int64_t depth) STREAMING {
    const int64_t row_bytes = depth * ELEMENT_BYTES, chunk = TILES * VECTOR_BYTES;
    const int64_t stride = operand.lane_stride;
    lookahead ahead = look_ahead(operand.data, stride, MIN(lanes, LANES), row_bytes);
    for (int64_t i = 0; i < lanes; i += LANES) {
        char *to = operand.panels + i / LANES * PANEL_BYTES(depth);
        prefetch_rest(&ahead);
        ahead = look_ahead(operand.data + (i + LANES) * stride, stride,
                           MIN(lanes - i - LANES, LANES), row_bytes);
        const int64_t rows = MIN(lanes - i, LANES);
        for (int64_t at = 0; at < row_bytes; at += chunk) {
            const char *from = operand.data + i * stride + at;
            prefetch_at_least(&ahead, LANES * chunk);
            for (int64_t row = 0; row < rows; row++, from += stride)
                load_row(0, TILES, row, from, row_bytes - at);
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
                const int64_t steps =
                    MIN(CEIL_DIV(row_bytes - at, WORD_BYTES) - tile * LANES, LANES);
                for (int64_t step = 0; step < steps; step += 4, to += QUAD_BYTES)
                    put_steps(
                        SIDE_A, operand.conjugate, to,
                        ON_TILE(tile, SIZED(svread_ver_za, WORD_BITS, WORDS(_u, _vg4)), step));
            }
        }
    }
}

// The slower way, a slice at a time, for complex B (whose values move whole) and for tiles with
// fewer than the four columns that a four-vector move needs.
INLINE void transpose_slices(kernel_side side, const kernel_operand operand, int64_t lanes,
                             int64_t depth) STREAMING {
    const bool by_value = side == SIDE_B && PARTS == 2;
    const int64_t size = PANEL_LANES(side), row_bytes = depth * ELEMENT_BYTES;
    const int64_t slice_bytes = VECTOR_BYTES / size;
    const svbool_t all = svptrue_b8();
#if PARTS == 2
    const svuint64_t no_values = svdup_u64(0);
#else
    const vector no_values = splat(0);
#endif
    for (int64_t i = 0; i < lanes; i += size) {
        char *to = operand.panels + i / size * PANEL_BYTES(depth);
        for (int64_t at = 0; at < row_bytes; at += VECTOR_BYTES) {
            const svbool_t active = first_bytes(row_bytes - at);
            const char *from = operand.data + i * operand.lane_stride + at;
            for (int64_t row = 0; row < MIN(lanes - i, size); row++, from += operand.lane_stride) {
                if (by_value)
                    VALUES(svld1_hor_za, )(0, row, active, from);
                else
                    WORDS(svld1_hor_za, )(0, row, active, from);
            }
            for (int64_t column = 0; column < MIN(size, (row_bytes - at) / slice_bytes); column++) {
                vector v = by_value ? as_words(VALUES(svread_ver_za, _m)(no_values, all, 0, column))
                                    : WORDS(svread_ver_za, _m)(splat(0), all, 0, column);
#if PARTS == 2
                if (by_value) {
                    v = conjugate_if(operand.conjugate, v);
                    svst1(svptrue_c8(), (word *)to, svcreate2(v, times_i(v)));
                    to += 2 * VECTOR_BYTES;
                    continue;
                }
                if (operand.conjugate && column % 2) v = sveor_x(all, v, SIGN_BIT);
#endif
                svst1(all, (word *)to, v);
                to += VECTOR_BYTES;
            }
        }
    }
}

// Row `row` of `rows`, or zeros past the last, which is what pads an odd depth.
INLINE vector load_row_of(const char *from, int64_t stride, int64_t row, int64_t rows,
                          int64_t bytes) STREAMING {
    return load(from + row * stride, first_bytes(row < rows ? bytes : 0));
}

// The words of up to four vectors of adjacent lanes, from a group of rows.
INLINE quad load_wide_step(const char *from, [[maybe_unused]] int64_t stride,
                           [[maybe_unused]] int64_t rows, int64_t bytes) STREAMING {
#if GROUP == 4
    return as_words(svzip(svreinterpret_u8(svcreate4(
        load_row_of(from, stride, 0, rows, bytes), load_row_of(from, stride, 1, rows, bytes),
        load_row_of(from, stride, 2, rows, bytes), load_row_of(from, stride, 3, rows, bytes)))));
#elif GROUP == 2
    const svuint16x2_t even = svreinterpret_u16(load_pair(from, first_bytes_of_quad(bytes)));
    const svuint16x2_t odd =
        svreinterpret_u16(load_pair(from + stride, first_bytes_of_quad(rows > 1 ? bytes : 0)));
    return as_words(svcreate4(
        svzip1(svget2(even, 0), svget2(odd, 0)), svzip2(svget2(even, 0), svget2(odd, 0)),
        svzip1(svget2(even, 1), svget2(odd, 1)), svzip2(svget2(even, 1), svget2(odd, 1))));
#else
    return load_quad(from, first_bytes_of_quad(bytes));
#endif
}

// Step `step` of one vector of adjacent lanes. For complex B only the even steps are loaded.
INLINE vector load_slim_step([[maybe_unused]] kernel_side side, const char *from, int64_t stride,
                             int64_t step, int64_t rows, int64_t bytes) STREAMING {
#if PARTS == 2
    if (side == SIDE_B) return load_row_of(from, stride, step / 2, rows, bytes);
    const pair p =
        load_pair(from + step / 2 * stride, first_bytes_of_quad(step / 2 < rows ? bytes : 0));
    return step % 2 ? svuzp2(svget2(p, 0), svget2(p, 1)) : svuzp1(svget2(p, 0), svget2(p, 1));
#elif GROUP == 1
    return load_row_of(from, stride, step, rows, bytes);
#else
    const int64_t left = rows - step * GROUP;
    return part(load_wide_step(from + step * GROUP * stride, stride, left, left > 0 ? bytes : 0),
                0);
#endif
}

INLINE void gather_slim(kernel_side side, const kernel_operand operand, int64_t lanes,
                        int64_t depth) STREAMING {
    const int64_t size = PANEL_LANES(side), stride = operand.depth_stride;
    const int64_t rows_a_quad = 4 * GROUP / PARTS;
    for (int64_t p = 0; p < depth; p += rows_a_quad) {
        char *to = operand.panels + STEPS(p) * VECTOR_BYTES;
        for (int64_t i = 0; i < lanes; i += size, to += PANEL_BYTES(depth)) {
            const char *from = operand.data + p * stride + i * ELEMENT_BYTES;
            const int64_t bytes = MIN(lanes - i, size) * ELEMENT_BYTES, rows = depth - p;
#pragma unroll
            for (int row = 0; row < rows_a_quad; row++)
                __builtin_prefetch(from + (row + 2 * rows_a_quad) * stride, 0, 2);
            put_steps(side, operand.conjugate, to,
                      svcreate4(load_slim_step(side, from, stride, 0, rows, bytes),
                                load_slim_step(side, from, stride, 1, rows, bytes),
                                load_slim_step(side, from, stride, 2, rows, bytes),
                                load_slim_step(side, from, stride, 3, rows, bytes)));
        }
    }
}

// An operand, moved on by some bytes. A copy of the whole struct would pass through a vector
// register into memory, and the core would then wait for the unit to read its fields back.
INLINE kernel_operand moved_on(const kernel_operand *from, int64_t data_bytes, int64_t panel_bytes)
    STREAMING {
    return (kernel_operand){.data = from->data + data_bytes,
                            .lane_stride = from->lane_stride,
                            .depth_stride = from->depth_stride,
                            .panels = from->panels + panel_bytes,
                            .conjugate = from->conjugate};
}

// Packs the lanes [first, end) of one item.
OUTLINED void pack_slim(kernel_side side, const kernel_operand *source, int64_t item, int64_t first,
                        int64_t end, int64_t depth) STREAMING {
    const int64_t lanes = end - first;
    const kernel_operand operand =
        moved_on(source, item * source->batch_stride + first * source->lane_stride,
                 first / PANEL_LANES(side) * PANEL_BYTES(depth));
    if (PARTS == 1) side = SIDE_A;
    if (operand.lane_stride == ELEMENT_BYTES)
        gather_slim(side, operand, lanes, depth);
    else if (side == SIDE_B || (WORD_BITS == 64 && LANES < 4))
        transpose_slices(side, operand, lanes, depth);
    else
        transpose_words(operand, lanes, depth);
}

// Reads B row after row, which keeps its speed at strides where a walk down a strip loses half.
OUTLINED void pack_wide(const kernel_operand *source, int64_t item, int64_t lanes, int64_t depth)
    STREAMING {
    const kernel_operand b = moved_on(source, item * source->batch_stride, 0);
    for (int64_t p = 0; p < depth; p += GROUP) {
        char *to = b.panels + STEPS(p) * QUAD_BYTES;
        for (int64_t j = 0; j < lanes; j += WIDE_COLUMNS, to += 4 * PANEL_BYTES(depth)) {
            const char *from = b.data + p * b.depth_stride + j * ELEMENT_BYTES;
            if (j == 0) prefetch_quad(from + 2 * GROUP * b.depth_stride);
            quad q = load_wide_step(from, b.depth_stride, depth - p, (lanes - j) * ELEMENT_BYTES);
#if PARTS == 2
            if (b.conjugate)
                q = svcreate4(conjugate(part(q, 0)), conjugate(part(q, 1)), conjugate(part(q, 2)),
                              conjugate(part(q, 3)));
            store_packed(to + QUAD_BYTES, quad_times_i(q));
#endif
            store_packed(to, q);
        }
    }
}

ENTRY void pack(kernel_side side, const kernel_operand *operand, int64_t lanes, int64_t depth) {
    pack_slim(side, operand, 0, 0, lanes, depth);
}

static void unpack(const kernel_operand *b, int64_t, int64_t depth, int64_t first, int64_t end) {
    const int64_t size = PANEL_LANES(SIDE_B);
    for (int64_t j = first; j < end; j++) {
        const char *lane = b->panels + j / size * PANEL_BYTES(depth) + j % size * C_ELEMENT_BYTES;
        char *to = (char *)b->data + (j - first) * b->lane_stride;
        for (int64_t p = 0; p < depth; p++)
            __builtin_memcpy(to + p * b->depth_stride,
                             lane + p / GROUP * PARTS * VECTOR_BYTES + p % GROUP * SCALAR_BYTES,
                             ELEMENT_BYTES);
    }
}
