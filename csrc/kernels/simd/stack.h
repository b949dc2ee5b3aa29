// A stack of matrices that are read in place. An item's first tile wants all of its B at once,
// which outruns the hardware's prefetcher, so later items are fetched while this one is multiplied.
#pragma once

#include "grid.h"
#include "tiny.h"

// The item after the next, if items lie in order and close together.
INLINE kernel_ahead item_ahead(const kernel_block *block, const char *data, int64_t stride) {
    const bool are_close = stride > 0 && stride <= block->tuning->fetched_item_bytes;
    return (kernel_ahead){data + 2 * stride, .lines = 1, .bytes = are_close ? stride : 0};
}

// The fewest runs. Items that are far are fetched into L2, from inside the tile loop.
static void walk_by_columns(const kernel_block *block, tile_grid *grid, int64_t count,
                            bool is_far) {
    lookahead ahead;
    for (; count > 0; count--, skip_items(grid, block, 1)) {
        if (is_far) {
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

// How much the bursts between an item's rows of tiles may fetch in all.
INLINE int64_t fetchable_bytes(const kernel_block *block) {
    return CEIL_DIV(block->m, TILE_ROWS) * block->tuning->burst_bytes;
}

// Small items that are far are fetched into L1, between rows of tiles. If they are tiny, a run
// takes the same tile from each of several.
static void walk_by_rows(const kernel_block *block, tile_grid *grid, int64_t count,
                         int64_t item_bytes, bool is_far) {
    const int64_t a_next = block->a.batch_stride, b_next = block->b.batch_stride,
                  c_next = block->c_batch_stride, m = block->m;
    const kernel_tuning *t = block->tuning;
    const int64_t lead = t->stack_lead_bytes;
    const int64_t run_bytes = MIN(t->tiny_run_bytes, is_far ? fetchable_bytes(block) : INT64_MAX);
    const int64_t at_once = item_bytes < t->tiny_item_bytes ? MAX(run_bytes / item_bytes, 1) : 1;
    const int64_t a_share = share_of(a_next, item_bytes, at_once, m),
                  b_share = share_of(b_next, item_bytes, at_once, m),
                  c_share = share_of(c_next, item_bytes, at_once, m);
    for (; count > 0; count -= at_once, skip_items(grid, block, at_once))
        for (int64_t i = 0; i < m; i += TILE_ROWS) {
            if (is_far) {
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
    const int64_t item_bytes =
        (block->m * block->k + (block->m + block->k) * block->n) * C_ELEMENT_BYTES;
    const kernel_tuning *t = block->tuning;
    const bool is_far = block->batch * item_bytes > t->far_stack_bytes;
    const int64_t done = multiply_by_windows(block), left = block->batch - done;
    skip_items(grid, block, done);
    const bool repays_rows = is_far && item_bytes <= fetchable_bytes(block) &&
                             (block->k >= t->row_run_depth || block->n > TILE_COLUMNS);
    if (item_bytes > t->small_item_bytes || (item_bytes >= t->tiny_item_bytes && !repays_rows))
        walk_by_columns(block, grid, left, is_far);
    else
        walk_by_rows(block, grid, left, item_bytes, is_far);
}
