// The outer-product loops. Nothing here may make the core store: one spill costs a third of the
// speed.
#pragma once

#include "lookahead.h"

// How the tiles cover C: `high` x `wide`, numbered along rows.
typedef struct {
    int high, wide;
} tile_shape;

INLINE quad pick(int i, quad q0, quad q1, quad q2, quad q3) STREAMING {
    return i == 0 ? q0 : i == 1 ? q1 : i == 2 ? q2 : q3;
}

// Rows of B, up to four vectors wide: a wide panel, or B itself.
typedef struct {
    const char *data;
    int64_t stride, bytes;
    char *copy;        // where a first pass packs the rows as it uses them
    const char *ahead; // rows to prefetch, one for each row used
} wide_rows;

// B may be rows in place of slim panels. A shape of one or two tiles would wait for each outer
// product in turn, unless its steps are spread over the spare tiles.
typedef enum { B_IS_ROWS = 1, SPREADING = 2 } panel_way;

INLINE void panel_steps(const tile_shape shape, const char *a, const wide_rows b,
                        int64_t panel_bytes, int64_t steps, const int way, const int kind)
    STREAMING {
    // The loads of panels that a shape does not have are dropped as unused.
    const quad a0 = load_packed(a), a1 = load_packed(a + panel_bytes);
    const quad a2 = load_packed(a + 2 * panel_bytes), a3 = load_packed(a + 3 * panel_bytes);
    const quad b0 = load_packed(b.data), b1 = load_packed(b.data + panel_bytes);
    const quad b2 = load_packed(b.data + 2 * panel_bytes);
    const quad b3 = load_packed(b.data + 3 * panel_bytes);
    const int tiles = shape.high * shape.wide;
#pragma unroll
    for (int step = 0; step < 4; step++) {
        if (step >= steps) break;
        const vector one = load(b.data + step * b.stride, first_bytes(b.bytes));
        const pair two = load_pair(b.data + step * b.stride, first_bytes_of_quad(b.bytes));
#pragma unroll
        for (int tile = 0; tile < tiles; tile++) {
            const vector row = !(way & B_IS_ROWS)
                                   ? part(pick(tile % shape.wide, b0, b1, b2, b3), step)
                               : shape.wide == 1 ? one
                               : tile % 2        ? svget2(two, 1)
                                                 : svget2(two, 0);
            outer_product(tile + (way & SPREADING ? step * tiles % TILES : 0), svptrue_b8(),
                          part(pick(tile / shape.wide, a0, a1, a2, a3), step), row, kind);
        }
    }
}

// Slim panels of A against slim panels or rows of B.
INLINE void multiply_panels(const tile_shape shape, const char *a, wide_rows b, int64_t panel_bytes,
                            int64_t steps, lookahead *ahead, const int way, const int kind)
    STREAMING {
    for (; steps >= 4; steps -= 4, a += QUAD_BYTES) {
        prefetch_more(ahead, ahead->rate);
        panel_steps(shape, a, b, panel_bytes, 4, way, kind);
        b.data += way & B_IS_ROWS ? 4 * b.stride : QUAD_BYTES;
    }
    if (steps > 0) panel_steps(shape, a, b, panel_bytes, steps, way, kind);
}

typedef enum { PLAIN = 0, PREFETCHING = 1, COPYING = 2 } row_chores;

INLINE void row_steps(quad a, wide_rows *b, svcount_t columns, int64_t steps, const int chores,
                      const int kind) STREAMING {
#pragma unroll
    for (int step = 0; step < 4; step++) {
        if (step >= steps) break;
        const quad row = svld1_x4(columns, (const word *)b->data);
        b->data += b->stride;
        if (chores & PREFETCHING) {
            prefetch_quad(b->ahead);
            __builtin_prefetch(b->ahead + QUAD_BYTES - 1, 0, 2);
            b->ahead += b->stride;
        }
        if (chores & COPYING) {
            store_packed(b->copy, row);
            b->copy += QUAD_BYTES;
        }
        outer_products(svptrue_b8(), part(a, step), row, kind);
    }
}

// One slim panel of A against rows of B.
INLINE void multiply_rows(const char *a, wide_rows b, int64_t steps, lookahead *ahead,
                          const int chores, const int kind) STREAMING {
    const svcount_t columns = first_bytes_of_quad(b.bytes);
    for (; steps >= 4; steps -= 4, a += QUAD_BYTES) {
        prefetch_more(ahead, ahead->rate);
        row_steps(load_packed(a), &b, columns, 4, chores, kind);
    }
    if (steps > 0)
        row_steps(load_quad(a, first_bytes_of_quad(steps * VECTOR_BYTES)), &b, columns, steps,
                  chores, kind);
}
