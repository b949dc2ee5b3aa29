// A stack of matrices that are read in place. An item's first tile wants all of its B at once,
// which outruns the hardware's prefetcher, so later items are fetched while this one is multiplied.
#pragma once

#include "grid.h"
#include "tiny.h"

// The item after the next, if items lie in order and close together.
INLINE kernel_ahead item_ahead(const kernel_block *block, const char *data, int64_t stride) {
    const bool are_close = stride > 0 && stride <= block->pace->far_item_bytes;
    return (kernel_ahead){data + 2 * stride, .lines = 1, .bytes = are_close ? stride : 0};
}

// One item after another, in the fewest runs of tiles. Far items are fetched into L2, from inside
// the tile loop.
static void walk_by_columns(const kernel_block *block, tile_grid *grid, int64_t count) {
    lookahead ahead;
    for (; count > 0; count--, skip_items(grid, block, 1)) {
        if (block->pace->far_item_bytes) {
            ahead = look_ahead(item_ahead(block, grid->a, block->a.batch_stride),
                               item_ahead(block, grid->b, block->b.batch_stride), all_steps(grid));
            grid->run.ahead = &ahead;
            const kernel_ahead c = item_ahead(block, grid->c, block->c_batch_stride);
            for (int64_t at = 0; at < c.bytes; at += CACHE_LINE) prefetch_far(c.data + at);
        }
        for (int64_t j = 0; j < grid->n; j += TILE_COLUMNS) walk_down(grid, 0, grid->m, j);
    }
}

// How much of an operand to fetch for each row of C, if its items lie in order and close together.
INLINE int64_t share_of(int64_t stride, int64_t item_bytes, int64_t at_once, int64_t m) {
    return stride > 0 && stride <= item_bytes ? CEIL_DIV(stride * at_once, m) : 0;
}

INLINE void fetch_share(const char *from, int64_t share, int64_t first_row, int64_t end_row) {
#pragma nounroll
    for (int64_t at = first_row * share; at < end_row * share; at += CACHE_LINE)
        prefetch_near(from + at);
}

// A run takes the same tile from each of several small items. Far ones are fetched into L1, between
// rows of tiles.
static void walk_by_rows(const kernel_block *block, tile_grid *grid, int64_t count) {
    const int64_t a_next = block->a.batch_stride, b_next = block->b.batch_stride,
                  c_next = block->c_batch_stride, m = block->m;
    const int64_t lead = block->pace->lead, at_once = block->pace->items_in_a_row,
                  item_bytes = block->pace->far_item_bytes;
    const int64_t a_share = share_of(a_next, item_bytes, at_once, m),
                  b_share = share_of(b_next, item_bytes, at_once, m),
                  c_share = share_of(c_next, item_bytes, at_once, m);
    for (; count > 0; count -= at_once, skip_items(grid, block, at_once))
        for (int64_t i = 0; i < m; i += TILE_ROWS) {
            if (item_bytes) {
                const int64_t end = MIN(i + TILE_ROWS, m);
                fetch_share(grid->a + a_next + lead, a_share, i, end);
                fetch_share(grid->b + b_next + lead, b_share, i, end);
                fetch_share(grid->c + c_next + lead, c_share, i, end);
            }
            for (int64_t j = 0; j < grid->n; j += TILE_COLUMNS)
                repeat(aim(grid, i, j), MIN(count, at_once), a_next, b_next, c_next);
        }
}

static void walk_stack(const kernel_block *block, tile_grid *grid) {
    const int64_t done = multiply_by_windows(block);
    skip_items(grid, block, done);
    if (block->pace->items_in_a_row)
        walk_by_rows(block, grid, block->batch - done);
    else
        walk_by_columns(block, grid, block->batch - done);
}
