// How a patch of C, as large as the tiles of one shape, enters and leaves ZA.
#pragma once

#include "multiply.h"

typedef struct {
    const kernel_block *block;
    char *c; // of the whole block
    int64_t i, j;
    tile_shape shape;
} patch;

INLINE int64_t patch_rows(const patch p) STREAMING {
    return MIN(p.block->m - p.i, p.shape.high * LANES);
}

INLINE int64_t patch_end(const patch p) STREAMING {
    return MIN(p.block->n, p.j + p.shape.wide * LANES / PARTS);
}

INLINE bool touches_region(const patch p) STREAMING {
    return REGION_FIRST(p.block, p.i) < patch_end(p) &&
           REGION_END(p.block, p.i + patch_rows(p) - 1) > p.j;
}

INLINE bool inside_region(const patch p) STREAMING {
    return REGION_FIRST(p.block, p.i + patch_rows(p) - 1) <= p.j &&
           REGION_END(p.block, p.i) >= patch_end(p);
}

INLINE char *slice_address(const patch p, int tile, int64_t row) STREAMING {
    const int64_t i = p.i + tile / p.shape.wide * LANES + row;
    return p.c + i * p.block->c_stride + p.j * C_ELEMENT_BYTES + tile % p.shape.wide * VECTOR_BYTES;
}

// The part of one row of one tile that the block may touch.
INLINE svbool_t slice_in_region(const patch p, int tile, int64_t row) STREAMING {
    const int64_t i = p.i + tile / p.shape.wide * LANES + row;
    const int64_t at = p.j * C_ELEMENT_BYTES + tile % p.shape.wide * VECTOR_BYTES;
    if (tile >= p.shape.high * p.shape.wide || i >= p.block->m) return svpfalse();
    return bytes_between(REGION_FIRST(p.block, i) * C_ELEMENT_BYTES - at,
                         REGION_END(p.block, i) * C_ELEMENT_BYTES - at);
}

INLINE void move_patch(const patch p, const bool loading) STREAMING {
    const int wide = p.shape.wide;
    const bool by_rows = wide > 1 && inside_region(p);
    const int64_t bytes = (p.block->n - p.j) * C_ELEMENT_BYTES, stride = p.block->c_stride;
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
        if (by_rows && tile % wide) continue;
        const int64_t rows = MIN(patch_rows(p) - tile / wide * LANES, LANES);
        char *c = slice_address(p, tile, 0);
        for (int64_t row = 0; row < rows; row++, c += stride) {
            if (by_rows && loading)
                load_row(tile, wide, row, c, bytes);
            else if (by_rows)
                store_row(tile, wide, row, c, bytes);
            else if (loading)
                ON_TILE(tile, WORDS(svld1_hor_za, ), row, slice_in_region(p, tile, row), c);
            else
                ON_TILE(tile, WORDS(svst1_hor_za, ), row, slice_in_region(p, tile, row), c);
        }
    }
}

// alpha and beta as words. They are converted before streaming mode, where scalar floats are slow.
typedef struct {
    word alpha, beta;
    bool scales;      // by alpha
    bool starts_at_c; // the sums begin as C
    bool adds_c;      // times beta, after the products
} scaling;

#if SUM_IS_FLOAT
INLINE vector load_group_part(const patch p, int64_t group, int part) STREAMING {
    const int64_t index = group + part * GROUPS, row = index / WORD_BYTES;
    const int tile = index % WORD_BYTES;
    return load(slice_address(p, tile, row), slice_in_region(p, tile, row));
}

INLINE void apply_scaling(const patch p, const scaling s) STREAMING {
    for (int64_t group = 0; group < GROUPS; group++) {
        if (group % WORD_BYTES >= p.shape.high * p.shape.wide) continue;
        if (BLAS_TYPE && s.scales) {
            const quad sums = read_group(group);
            write_group(group, negative_zeros());
            multiply_add_group(group, sums, splat(s.alpha));
        }
        if (s.adds_c) {
            const quad c = svcreate4(load_group_part(p, group, 0), load_group_part(p, group, 1),
                                     load_group_part(p, group, 2), load_group_part(p, group, 3));
            multiply_add_group(group, c, splat(s.beta));
        }
    }
}
#endif

// The next patch to the right is fetched while this one is summed.
INLINE void prefetch_next(const patch p) STREAMING {
    const bool wraps = patch_end(p) == p.block->n;
    const int64_t i = wraps ? p.i + LANES : p.i, j = wraps ? 0 : patch_end(p);
    for (int64_t row = i; row < MIN(i + LANES, p.block->m); row++) {
        const char *c = p.c + row * p.block->c_stride + j * C_ELEMENT_BYTES;
        prefetch_quad(c);
        __builtin_prefetch(c + QUAD_BYTES - 1, 0, 2);
    }
}

OUTLINED void begin_patch(const patch *p, const scaling *s) STREAMING {
    if (s->starts_at_c)
        move_patch(*p, true);
    else
        svzero_za();
    if (p->shape.wide == TILES) prefetch_next(*p);
}

OUTLINED void end_patch(const patch *p, [[maybe_unused]] const scaling *s) STREAMING {
#if SUM_IS_FLOAT
    if (s->scales || s->adds_c) apply_scaling(*p, *s);
#endif
    move_patch(*p, false);
}
