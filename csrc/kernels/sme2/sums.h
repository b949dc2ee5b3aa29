// How a mosaic enters and leaves ZA. A mosaic is the part of C that ZA's tiles cover at one time.
#pragma once

#include "multiply.h"

typedef struct {
    const kernel_block *block;
    char *c; // of the whole block
    int64_t i, j;
    tile_shape shape;
} mosaic;

INLINE int64_t mosaic_rows(const mosaic p) STREAMING {
    return MIN(p.block->m - p.i, p.shape.high * LANES);
}

INLINE int64_t mosaic_end(const mosaic p) STREAMING {
    return MIN(p.block->n, p.j + p.shape.wide * LANES / PARTS);
}

INLINE bool touches_region(const mosaic p) STREAMING {
    if (p.block->region == REGION_FULL) return true;
    return REGION_FIRST(p.block, p.i) < mosaic_end(p) &&
           REGION_END(p.block, p.i + mosaic_rows(p) - 1) > p.j;
}

INLINE bool inside_region(const mosaic p) STREAMING {
    return REGION_FIRST(p.block, p.i + mosaic_rows(p) - 1) <= p.j &&
           REGION_END(p.block, p.i) >= mosaic_end(p);
}

INLINE char *slice_address(const mosaic p, int tile, int64_t row) STREAMING {
    const int64_t i = p.i + tile / p.shape.wide * LANES + row;
    return p.c + i * p.block->c_stride + p.j * C_ELEMENT_BYTES + tile % p.shape.wide * VECTOR_BYTES;
}

// The part of one row of one tile that the block may touch.
INLINE svbool_t slice_in_region(const mosaic p, int tile, int64_t row) STREAMING {
    const int64_t i = p.i + tile / p.shape.wide * LANES + row;
    const int64_t at = p.j * C_ELEMENT_BYTES + tile % p.shape.wide * VECTOR_BYTES;
    if (tile >= p.shape.high * p.shape.wide || i >= p.block->m) return svpfalse();
    return bytes_between(REGION_FIRST(p.block, i) * C_ELEMENT_BYTES - at,
                         REGION_END(p.block, i) * C_ELEMENT_BYTES - at);
}

INLINE void move_slice(int tile, int64_t row, svbool_t active, char *c, const bool loading)
    STREAMING {
    if (loading)
        ON_TILE(tile, WORDS(svld1_hor_za, ), row, active, c);
    else
        ON_TILE(tile, WORDS(svst1_hor_za, ), row, active, c);
}

INLINE void move_mosaic(const mosaic p, const bool loading) STREAMING {
    const int wide = p.shape.wide;
    const bool is_whole = p.block->region == REGION_FULL || inside_region(p);
    const int64_t bytes = (p.block->n - p.j) * C_ELEMENT_BYTES, stride = p.block->c_stride;
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
        if (tile >= p.shape.high * wide) break;
        if (is_whole && tile & (wide - 1)) continue;
        const int64_t rows = MIN(mosaic_rows(p) - tile / wide * LANES, LANES);
        char *c = slice_address(p, tile, 0);
        if (!is_whole)
            for (int64_t row = 0; row < rows; row++, c += stride)
                move_slice(tile, row, slice_in_region(p, tile, row), c, loading);
        else if (wide == 1)
            for (int64_t row = 0; row < rows; row++, c += stride)
                move_slice(tile, row, first_bytes(bytes), c, loading);
        else if (loading)
            for (int64_t row = 0; row < rows; row++, c += stride)
                load_row(tile, wide, row, c, bytes);
        else
            for (int64_t row = 0; row < rows; row++, c += stride)
                store_row(tile, wide, row, c, bytes);
    }
}

// What happens to each mosaic of a block before and after its products. The factors are converted
// to words before streaming mode, where scalar floats are slow.
typedef struct {
    const kernel_block *block;
    char *c; // of the present item
    word alpha, beta;
    bool scales;      // by alpha
    bool starts_at_c; // the sums begin as C
    bool adds_c;      // times beta, after the products
    bool only_adds;   // or subtracts: beta is 1, and alpha is 1 or -1
    bool spreads;     // a shape with tiles to spare uses them
    bool c_is_far;
} summing;

INLINE bool is_spread(const summing *s, tile_shape shape) STREAMING {
    return CAN_SPREAD && s->spreads && shape.high == 1 && shape.wide <= 2;
}

#if SUM_IS_FLOAT
INLINE vector load_group_part(const mosaic p, int64_t group, int part) STREAMING {
    const int64_t index = group + part * GROUPS, row = index / WORD_BYTES;
    const int tile = index % WORD_BYTES;
    return load(slice_address(p, tile, row), slice_in_region(p, tile, row));
}

OUTLINED void gather_spread_sums(int tiles) STREAMING {
    for (int64_t group = 0; group < GROUPS; group++) {
        const int tile = group % WORD_BYTES;
        if (tile >= tiles && tile < TILES)
            multiply_add_group(group - tile + tile % tiles, read_group(group), splat(ONE_BITS));
    }
}

// C + alpha sums for the main shape, where alpha is 1 or -1, so that one rounding gives what two
// would. Four groups hold four whole rows, which C replaces while the sums wait in registers.
OUTLINED void add_to_c(const summing *s, int64_t i, int64_t j) STREAMING {
    const mosaic p = {s->block, s->c, i, j, {1, TILES}};
    const int64_t apart = LANES / 4, rows = mosaic_rows(p), stride = s->block->c_stride;
    const int64_t bytes = (s->block->n - j) * C_ELEMENT_BYTES;
    const char *c = slice_address(p, 0, 0);
    const vector alpha = splat(s->alpha);
    for (int64_t first = 0; first < MIN(apart, rows); first++) {
        const int64_t group = first * WORD_BYTES;
        const quad s0 = read_group(group), s1 = read_group(group + 1);
        const quad s2 = read_group(group + 2), s3 = read_group(group + 3);
        for (int64_t row = first; row < rows; row += apart)
            load_row(0, TILES, row, c + row * stride, bytes);
#pragma unroll
        for (int tile = 0; tile < 4; tile++)
            multiply_add_group(group + tile, pick(tile, s0, s1, s2, s3), alpha);
    }
}

OUTLINED void apply_factors(const summing *s, int64_t i, int64_t j, tile_shape shape) STREAMING {
    const mosaic p = {s->block, s->c, i, j, shape};
    for (int64_t group = 0; group < GROUPS; group++) {
        if (group % WORD_BYTES >= shape.high * shape.wide) continue;
        if (BLAS_TYPE && s->scales) {
            const quad sums = read_group(group);
            write_group(group, negative_zeros());
            multiply_add_group(group, sums, splat(s->alpha));
        }
        if (s->adds_c) {
            const quad c = svcreate4(load_group_part(p, group, 0), load_group_part(p, group, 1),
                                     load_group_part(p, group, 2), load_group_part(p, group, 3));
            multiply_add_group(group, c, splat(s->beta));
        }
    }
}
#endif

// A column of ones times the bias.
OUTLINED void add_bias(const kernel_block *block, int64_t j, tile_shape shape) STREAMING {
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
        if (tile >= shape.high * shape.wide) break;
        const int64_t at = j * WORD_BYTES + (tile & (shape.wide - 1)) * VECTOR_BYTES;
        const vector bias = load(block->bias + at, first_bytes(block->n * WORD_BYTES - at));
        outer_product(tile, svptrue_b8(), splat(ONE_BITS), bias, ADD);
    }
}

// While one row of mosaics is summed, each fetches its share of the next, in the order of memory.
// Nothing has done that for the first row, nor for a triangle, so there a mosaic fetches its
// neighbour.
OUTLINED void prefetch_c(const summing *s, int64_t i, int64_t j) STREAMING {
    const kernel_block *block = s->block;
    const int64_t stride = block->c_stride, width = TILES * VECTOR_BYTES;
    const int64_t row_bytes = block->n * C_ELEMENT_BYTES, beside = j * C_ELEMENT_BYTES + width;
    const bool is_full = block->region == REGION_FULL;
    for (int64_t row = i;
         (i == 0 || !is_full) && beside < row_bytes && row < MIN(i + LANES, block->m); row++)
        prefetch_quad(s->c + row * stride + beside);
    if (!is_full) return;
    const int64_t mosaics = MAX(row_bytes / width, 1), first = (beside / width - 1) * LANES;
    int64_t row = i + LANES + first / mosaics, at = first % mosaics * width;
    for (int64_t left = LANES * width; left > 0 && row < MIN(i + 2 * LANES, block->m);
         row++, at = 0) {
        const char *c = s->c + row * stride;
        const int64_t end = MIN(at + left, mosaics * width);
        for (left -= end - at; at < end; at += width) prefetch_quad(c + at);
        __builtin_prefetch(c + MIN(end, row_bytes - 1), 0, 2);
    }
}

// The main shape gets a copy of its own, in which the shape is a constant.
INLINE void move_any_mosaic(const summing *s, int64_t i, int64_t j, tile_shape shape,
                            const bool loading) STREAMING {
    if (shape.wide == TILES)
        return move_mosaic((mosaic){s->block, s->c, i, j, {1, TILES}}, loading);
    if (shape.wide == 2)
        return move_mosaic((mosaic){s->block, s->c, i, j, {shape.high, 2}}, loading);
    move_mosaic((mosaic){s->block, s->c, i, j, {shape.high, 1}}, loading);
}

OUTLINED void load_mosaic(const summing *s, int64_t i, int64_t j, tile_shape shape) STREAMING {
    move_any_mosaic(s, i, j, shape, true);
}

OUTLINED void store_mosaic(const summing *s, int64_t i, int64_t j, tile_shape shape) STREAMING {
    move_any_mosaic(s, i, j, shape, false);
}

INLINE void begin_mosaic(const summing *s, const mosaic p) STREAMING {
    if (!s->starts_at_c || is_spread(s, p.shape)) svzero_za();
    if (s->starts_at_c) load_mosaic(s, p.i, p.j, p.shape);
    if (p.shape.wide == TILES && s->c_is_far) prefetch_c(s, p.i, p.j);
}

INLINE void end_mosaic(const summing *s, const mosaic p) STREAMING {
#if SUM_IS_FLOAT
    if (is_spread(s, p.shape)) gather_spread_sums(p.shape.wide);
    if (BLAS_TYPE && s->only_adds && p.shape.wide == 4 && LANES >= 4 && inside_region(p))
        add_to_c(s, p.i, p.j);
    else if (s->scales || s->adds_c)
        apply_factors(s, p.i, p.j, p.shape);
#endif
    if (B_CAN_STAY && s->block->bias) add_bias(s->block, p.j, p.shape);
    store_mosaic(s, p.i, p.j, p.shape);
}
