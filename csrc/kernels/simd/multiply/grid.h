// The tiles of one product, and runs of them across and down.
#pragma once

#include "tile.h"

#define C_ELEMENT_BYTES (PARTS * SUM_BYTES)

// Where the tiles of one product lie. `run` is aimed at each in turn: copying it would stall, since
// a wide load cannot take its data from the narrow stores just before it.
typedef struct {
    int64_t m, n;
    const char *a, *b;
    char *c;
    int64_t a_down, b_across;
    bool b_packed;
    tile_run run;
} tile_grid;

INLINE void lay_out(tile_grid *grid, const kernel_block *block) {
    const kernel_operand *a = &block->a, *b = &block->b;
    const bool a_packed = a->state != OPERAND_IN_PLACE, b_packed = b->state != OPERAND_IN_PLACE;
    const kernel_pace *pace = block->pace;
    // Integer sums come to the same wherever they start.
    const bool from_c = SUM_IS_FLOAT && block->start == START_FROM_C;
    const bool a_is_far = pace->a_is_far && !a_packed && block->k >= STEPS_A_BURST;
    grid->m = block->m;
    grid->n = block->n;
    grid->a = a_packed ? a->panels : a->data;
    grid->b = b_packed ? b->panels : b->data;
    grid->c = block->c;
    grid->a_down = a_packed ? panel_bytes(A_ROW_BYTES, block->k) : TILE_ROWS * a->lane_stride;
    grid->b_across = b_packed ? panel_bytes(B_ROW_BYTES, block->k) : B_ROW_BYTES;
    grid->b_packed = b_packed;
    grid->run = (tile_run){
        .steps = depth_steps(block->k),
        .a_row_stride = a_packed ? SUM_BYTES : a->lane_stride,
        .a_step_stride = a_packed     ? A_ROW_BYTES
                         : B_IN_PLACE ? a->depth_stride
                                      : SUM_BYTES,
        .b_step_stride = b->depth_stride,
        .c_row_stride = block->c_stride,
        .alpha = (sum)block->alpha,
        .beta = from_c ? 0 : (sum)block->beta,
        .a_offset = (sum)packed_offset(SIDE_A, IS_UNSIGNED(*a)),
        .b_offset = (sum)packed_offset(SIDE_B, IS_UNSIGNED(*b)),
        .depth = (sum)block->k,
        .a_packed = a_packed,
        .from_c = from_c,
        .spreads = block->any_order,
        .is_shallow = pace->is_shallow,
        .b_ahead = pace->b_lead,
        .a_ahead = a_is_far ? grid->a_down : 0,
        .c_is_far = pace->c_is_far,
    };
}

INLINE int64_t all_steps(const tile_grid *grid) {
    return CEIL_DIV(grid->m, TILE_ROWS) * CEIL_DIV(grid->n, TILE_COLUMNS) * grid->run.steps;
}

// Aims the run at the tile whose corner is (i, j).
INLINE tile_run *aim(tile_grid *grid, int64_t i, int64_t j) {
    tile_run *run = &grid->run;
    run->rows = MIN(grid->m - i, TILE_ROWS);
    run->row_bytes = MIN(grid->n - j, TILE_COLUMNS) * C_ELEMENT_BYTES;
    run->a = grid->a + (int64_t)((uint64_t)i / TILE_ROWS) * grid->a_down;
    run->b = grid->b + (int64_t)((uint64_t)j / TILE_COLUMNS) * grid->b_across;
    run->c = grid->c + i * run->c_row_stride + j * C_ELEMENT_BYTES;
    if (grid->b_packed) run->b_step_stride = b_row_bytes(grid->n - j);
    return run;
}

INLINE void repeat(tile_run *run, int64_t count, int64_t a_next, int64_t b_next, int64_t c_next) {
    run->count = count;
    run->a_next = a_next;
    run->b_next = b_next;
    run->c_next = c_next;
    TILES_NAME(run);
}

// One panel of A against columns [first, end) of B. Only the last tile prefetches the next panel,
// since the others would ask for the same lines.
static void walk_across(tile_grid *grid, int64_t i, int64_t first, int64_t end) {
    const int64_t a_ahead = grid->run.a_ahead;
    for (int64_t j = first, count; j < end; j += count * TILE_COLUMNS) {
        count = MAX((end - j - (a_ahead != 0)) / TILE_COLUMNS, 1);
        grid->run.a_ahead = end - j <= TILE_COLUMNS ? a_ahead : 0;
        repeat(aim(grid, i, j), count, 0, grid->b_across, B_ROW_BYTES);
    }
}

// Rows [first, end) of A against one panel of B.
INLINE void walk_down(tile_grid *grid, int64_t first, int64_t end, int64_t j) {
    for (int64_t i = first, count; i < end; i += count * TILE_ROWS) {
        count = MAX((end - i) / TILE_ROWS, 1);
        repeat(aim(grid, i, j), count, grid->a_down, 0, TILE_ROWS * grid->run.c_row_stride);
    }
}

INLINE void skip_items(tile_grid *grid, const kernel_block *block, int64_t count) {
    if (!grid->run.a_packed) grid->a += count * block->a.batch_stride;
    if (!grid->b_packed) grid->b += count * block->b.batch_stride;
    grid->c += count * block->c_batch_stride;
}
