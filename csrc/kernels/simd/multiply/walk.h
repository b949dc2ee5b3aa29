// The order in which the tiles of a block are taken, once its operands are ready.
#pragma once

#include "grid.h"

// Moves each row's share of the region between C and the sums of a tile whose corner is (i, j).
INLINE void exchange_rows(const kernel_block *block, const tile_grid *grid, tile_sums sums,
                          int64_t i, int64_t j, int64_t end, const bool loading) {
    const sum beta = grid->run.beta;
    char *c = grid->c + i * block->c_stride + j * C_ELEMENT_BYTES;
    for (int64_t r = 0; r < grid->run.rows; r++, c += block->c_stride) {
        const int64_t stop = (MIN(REGION_END(block, i + r), end) - j) * C_ELEMENT_BYTES;
        char *row = (char *)sums[r];
        int64_t at = MAX(REGION_FIRST(block, i + r) - j, 0) * C_ELEMENT_BYTES;
        // The first piece ends on a vector of the sums, so that no load spans two recent stores.
        for (int64_t bytes; at < stop; at += bytes) {
            bytes = MIN(stop - at, VECTOR_BYTES - at % VECTOR_BYTES);
            if (loading)
                store_bytes(row + at, load_bytes(c + at, bytes), bytes);
            else
                update(c + at, load_bytes(row + at, bytes), bytes, beta, beta != 0);
        }
    }
}

// A tile that the diagonal crosses: only the vectors that reach the region are summed, on the
// side, and each row's share of them is merged into C.
static void diagonal_tile(const kernel_block *block, tile_grid *grid, int64_t i, int64_t j) {
    tile_run *run = aim(grid, i, j);
    const int64_t end = MIN(REGION_END(block, i + run->rows - 1), j + TILE_COLUMNS);
    const int64_t skipped = MAX(REGION_FIRST(block, i) - j, 0) / VECTOR_ELEMENTS;
    j += skipped * VECTOR_ELEMENTS;
    if (j >= end) return;

    tile_sums sums;
    const sum beta = run->beta;
    if (run->c_is_far)
        prefetch_tile(run->c + skipped * VECTOR_BYTES, block->c_stride,
                      (tile_shape){.rows = TILE_ROWS, .vectors = TILE_VECTORS});
    if (run->from_c) {
        __builtin_memset(sums, 0, sizeof sums);
        exchange_rows(block, grid, sums, i, j, end, true);
    }
    run->b += skipped * VECTOR_BYTES;
    run->row_bytes = ROUND_UP((end - j) * C_ELEMENT_BYTES, grid->b_packed ? VECTOR_BYTES : 1);
    run->c = (char *)sums;
    run->c_row_stride = sizeof sums[0];
    run->beta = 0;
    repeat(run, 1, 0, 0, 0);
    run->c_row_stride = block->c_stride;
    run->beta = beta;
    exchange_rows(block, grid, sums, i, j, end, false);
}

static void walk_region(const kernel_block *block, tile_grid *grid) {
    for (int64_t i = 0; i < block->m; i += TILE_ROWS) {
        const int64_t last = MIN(i + TILE_ROWS, block->m) - 1, end = REGION_END(block, last);
        int64_t j = REGION_FIRST(block, i) / TILE_COLUMNS * TILE_COLUMNS;
        if (REGION_FIRST(block, i) == end) continue;
        for (; j < REGION_FIRST(block, last); j += TILE_COLUMNS) diagonal_tile(block, grid, i, j);
        int64_t whole_end = REGION_END(block, i);
        if (whole_end < block->n) whole_end = whole_end / TILE_COLUMNS * TILE_COLUMNS;
        walk_across(grid, i, j, whole_end);
        for (j = MAX(j, whole_end); j < end; j += TILE_COLUMNS) diagonal_tile(block, grid, i, j);
    }
}

// Unless there is a region, rows before `first` are left out.
static void walk(const kernel_block *block, tile_grid *grid, int64_t first) {
    if (block->region != REGION_FULL) return walk_region(block, grid);
    const int64_t m = grid->m, n = grid->n, given = block->pace->walk_band;
    if (block->pace->walks_across && n > TILE_COLUMNS) {
        const int64_t width = given ? given : n;
        for (int64_t j = 0; j < n; j += width)
            for (int64_t i = first; i < m; i += TILE_ROWS)
                walk_across(grid, i, j, MIN(j + width, n));
        return;
    }
    const int64_t band = given && !block->pace->walks_across ? given : m;
    for (int64_t i = first; i < m; i += band)
        for (int64_t j = 0; j < n; j += TILE_COLUMNS) walk_down(grid, i, MIN(i + band, m), j);
}

// One row of A only waits for memory, which delivers more to several streams than to one.
#define PANELS_AT_ONCE 4

// One row of A against packed panels, with the very sums that tiles would make. Returns how many
// columns it has done.
static int64_t walk_one_row(const kernel_block *block, const tile_grid *grid) {
    const tile_run *run = &grid->run;
    const int64_t width = PANELS_AT_ONCE * TILE_COLUMNS, across = grid->b_across;
    const int64_t lead = MIN(block->pace->lead, across) / B_ROW_BYTES;
    int64_t j = 0;
    for (; j + width <= grid->n; j += width) {
        const char *a = grid->a, *b = grid->b + j / TILE_COLUMNS * across;
        char *c = grid->c + j * C_ELEMENT_BYTES;
        vector sums[PANELS_AT_ONCE * TILE_VECTORS];
#pragma unroll
        for (int v = 0; v < PANELS_AT_ONCE * TILE_VECTORS; v++)
            sums[v] = run->from_c ? load(c + v * VECTOR_BYTES) : splat(0);
        for (int64_t left = run->steps; left > 0;
             left--, a += run->a_step_stride, b += B_ROW_BYTES) {
            const int64_t ahead =
                lead * B_ROW_BYTES + (left > lead ? 0 : (PANELS_AT_ONCE - 1) * across);
#pragma unroll
            for (int v = 0; v < PANELS_AT_ONCE * TILE_VECTORS; v++) {
                const char *from = b + v / TILE_VECTORS * across + v % TILE_VECTORS * VECTOR_BYTES;
                if (v % TILE_VECTORS * VECTOR_BYTES % CACHE_LINE == 0) prefetch_far(from + ahead);
                sums[v] = dot_add(sums[v], broadcast(a), load(from));
            }
        }
#pragma unroll
        for (int v = 0; v < PANELS_AT_ONCE * TILE_VECTORS; v++)
            update(c + v * VECTOR_BYTES, sums[v], VECTOR_BYTES, run->beta, run->beta != 0);
    }
    return j;
}
