// A cache block: when its operands are packed, in between the walks over its tiles.
#pragma once

#include "stack.h"
#include "walk.h"

// A tile that packs B asks for its rows this many steps early, which is about one trip to memory.
#define COPYING_LEAD_ROWS 4

// The first row of tiles packs B as it goes, so that the wait for B is spent multiplying.
static void pack_and_walk(const kernel_block *block, tile_grid *grid, const kernel_operand *b) {
    const int64_t tiles = grid->n / TILE_COLUMNS, whole = tiles * TILE_COLUMNS;
    if (!COPIES_B || b->lane_stride != ELEMENT_BYTES || block->m <= TILE_ROWS || tiles == 0) {
        pack(SIDE_B, b, grid->n, block->k);
        return walk(block, grid, 0);
    }
    tile_run *run = aim(grid, 0, 0);
    run->b = b->data;
    run->b_step_stride = b->depth_stride;
    run->b_copy = b->panels;
    run->b_ahead = COPYING_LEAD_ROWS * b->depth_stride;
    repeat(run, tiles, 0, B_ROW_BYTES, B_ROW_BYTES);
    run->b_copy = 0;
    run->b_ahead = block->pace->b_lead;
    if (whole < grid->n) {
        kernel_operand rest = *b;
        rest.data += whole * ELEMENT_BYTES;
        rest.panels += tiles * grid->b_across;
        pack(SIDE_B, &rest, grid->n - whole, block->k);
        walk_across(grid, 0, whole, grid->n);
    }
    walk(block, grid, TILE_ROWS);
}

// With few rows, a few panels of B are packed just before their only use, and so stay near.
static void walk_packing(const kernel_block *block, tile_grid *grid) {
    kernel_operand b = block->b;
    const int64_t width = block->pace->b_band;
    for (int64_t left = block->n; left > 0; left -= width) {
        grid->n = MIN(left, width);
        pack_and_walk(block, grid, &b);
        b.data += width * b.lane_stride;
        grid->c += width * C_ELEMENT_BYTES;
    }
}

// Packing a tall block of A would only wait for memory. So each band of rows is fetched while the
// one before is multiplied, and if nothing needs its panels later, the next takes their place.
static void walk_bands(const kernel_block *block, tile_grid *grid) {
    kernel_operand a = block->a;
    lookahead ahead;
    grid->run.ahead = &ahead;
    for (int64_t left = block->m; left > 0; left -= grid->m) {
        grid->m = MIN(left, block->pace->a_band);
        pack(SIDE_A, &a, grid->m, block->k);
        a.data += grid->m * a.lane_stride;
        const int64_t rows = MIN(left - grid->m, block->pace->a_band);
        const kernel_ahead next =
            a.lane_stride == ELEMENT_BYTES
                ? (kernel_ahead){a.data, a.depth_stride, rows ? block->k : 0, rows * ELEMENT_BYTES}
                : (kernel_ahead){a.data, a.lane_stride, rows, block->k * ELEMENT_BYTES};
        ahead = look_ahead(next, (kernel_ahead){}, all_steps(grid));
        walk(block, grid, 0);
        grid->c += grid->m * block->c_stride;
        if (!block->is_last_use_of_a) grid->a = a.panels += grid->m / TILE_ROWS * grid->a_down;
    }
}

INLINE void pack_item(kernel_side side, const kernel_operand *first, int64_t item, int64_t lanes,
                      int64_t depth) {
    if (first->state != OPERAND_TO_PACK || (item > 0 && first->batch_stride == 0)) return;
    kernel_operand operand = *first;
    operand.data += item * operand.batch_stride;
    pack(side, &operand, lanes, depth);
}

static void block(const kernel_block *block) {
    tile_grid grid;
    lay_out(&grid, block);
    const bool is_full = block->region == REGION_FULL, is_single = is_full && block->batch == 1;
    if (is_full && !grid.run.a_packed && !grid.b_packed) {
        if (block->batch > 1) return walk_stack(block, &grid);
        if (!block->ahead[SIDE_B].lines) return walk(block, &grid, 0);
    }

    if (block->pace->a_band && block->a.state == OPERAND_TO_PACK && is_single) {
        pack_item(SIDE_B, &block->b, 0, block->n, block->k);
        return walk_bands(block, &grid);
    }

    lookahead ahead;
    if (block->ahead[SIDE_B].lines) {
        ahead = look_ahead(block->ahead[SIDE_B], block->ahead[SIDE_A], all_steps(&grid));
        grid.run.ahead = &ahead;
    }
    // Packing would wait for memory, so small items that are far are fetched during an earlier one.
    for (int64_t item = 0; item < block->batch; item++) {
        if (block->pace->far_item_bytes) {
            const int64_t a_next = block->a.batch_stride, b_next = block->b.batch_stride;
            ahead = look_ahead(item_ahead(block, block->a.data + item * a_next, a_next),
                               item_ahead(block, block->b.data + item * b_next, b_next),
                               all_steps(&grid));
            grid.run.ahead = &ahead;
        }
        pack_item(SIDE_A, &block->a, item, block->m, block->k);
        if (block->b.state == OPERAND_TO_PACK && is_single && block->pace->b_band)
            return walk_packing(block, &grid);
        pack_item(SIDE_B, &block->b, item, block->n, block->k);
        if (!CORRECTS_OFFSETS && block->m == 1 && grid.b_packed && is_full && block->alpha == 1)
            walk_across(&grid, 0, walk_one_row(block, &grid), grid.n);
        else
            walk(block, &grid, 0);
        skip_items(&grid, block, 1);
    }
}
