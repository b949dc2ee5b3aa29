// What a plan has decided about the order of a block's work, and about prefetching. A kernel
// follows the fields that it has a use for. None of them can change a result.
#pragma once

#include <stdint.h>

// Memory that the next block will want: `lines` runs of `bytes` bytes. A kernel may prefetch it.
typedef struct {
    const char *data;
    int64_t stride, lines, bytes;
} kernel_ahead;

// An operand is "far" if it is unlikely to be in L2, and so is worth prefetching.
typedef struct {
    // If not 0, A is packed this many rows at a time, and B this many columns, just before their
    // use.
    int64_t a_band, b_band;
    // Tiles are taken across bands of this many columns, or else down bands of this many rows.
    // 0 stands for all of them.
    int64_t walk_band;
    // How many bytes ahead to prefetch a stream: of panels, of narrow weights, or of small items.
    int64_t lead;
    // If not 0, a B that is being multiplied is prefetched this many bytes ahead.
    int64_t b_lead;
    // If not 0, the items of a stack are far, and those up to this size are prefetched.
    int64_t far_item_bytes;
    // If not 0, the same tile is taken from this many items in a row, which are small.
    int64_t items_in_a_row;
    bool walks_across;
    bool a_is_far, c_is_far;
    // A tile is over before its own C could be fetched, so it prefetches its neighbour's.
    bool is_shallow;
    // The stack is long enough to repay the table that puts several items in one vector.
    bool shares_vectors;
    // The rows of B fall into so few sets of L2 that a strip of them would evict itself.
    bool b_is_crowded;
} kernel_pace;
