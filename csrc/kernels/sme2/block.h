// A cache block, in one entry into streaming mode.
//
// The main shape is 1 x 4 tiles. The columns left over go as 2 x 2 and then as 4 x 1, so that all
// four tiles stay busy.
#pragma once

#include "pack.h"
#include "sums.h"

typedef enum {
    B_SLIM,       // packed slim panels
    B_WIDE,       // packed wide panels
    B_FIRST_PASS, // read in place once, and packed on the way if it will be used again
    B_IN_PLACE,
} b_form;

typedef struct {
    const kernel_block *block;
    summing sums;
    int64_t item;
    const char *b; // of that item
    int64_t steps, panel_bytes;
    int64_t main_columns; // those that the main shape covers
    b_form form;          // of those columns; the rest are slim panels, unless B is in place
    bool b_is_shared;
    int kind;
    lookahead ahead;
    int sides_to_prefetch;
} product;

// What comes next is the next item, or after the last, the next block. Its B is fetched first.
OUTLINED void prefetch_next_side(product *job) STREAMING {
    const kernel_block *block = job->block;
    const kernel_side side = --job->sides_to_prefetch;
    const kernel_operand *x = side == SIDE_A ? &block->a : &block->b;
    const kernel_ahead *next = &block->ahead[side];
    const int64_t rate = job->ahead.rate, lanes = side == SIDE_A ? block->m : block->n;
    const char *item = x->data + (job->item + 1) * x->batch_stride;
    if (job->item + 1 == block->batch)
        job->ahead = look_ahead(next->data, next->stride, next->lines, next->bytes);
    else if (x->batch_stride != 0 && x->lane_stride == ELEMENT_BYTES)
        job->ahead = look_ahead(item, x->depth_stride, block->k, lanes * ELEMENT_BYTES);
    else if (x->batch_stride != 0)
        job->ahead = look_ahead(item, x->lane_stride, lanes, block->k * ELEMENT_BYTES);
    job->ahead.rate = rate;
}

// A B that is read in place has no packing to fetch what is left, and would wait for each row.
OUTLINED void prefetch_rest_of_b(product *job) STREAMING {
    lookahead ahead = job->ahead;
    prefetch_rest(&ahead);
}

INLINE void save_progress(product *job, const lookahead ahead) STREAMING {
    if (job->ahead.lines <= 0) return;
    job->ahead.data = ahead.data, job->ahead.lines = ahead.lines, job->ahead.at = ahead.at;
}

INLINE const char *a_panel(const product *job, int64_t i) STREAMING {
    return job->block->a.panels + i / LANES * job->panel_bytes;
}

INLINE char *b_panel(const product *job, int64_t j) STREAMING {
    return job->block->b.panels + j / PANEL_LANES(SIDE_B) * job->panel_bytes;
}

// The core prefetches a B that is read in place this many rows ahead of the unit.
#define B_LEAD_ROWS 16

INLINE wide_rows b_in_place(const product *job, int64_t j) STREAMING {
    const char *data = job->b + j * ELEMENT_BYTES;
    const int64_t stride = job->block->b.depth_stride;
    return (wide_rows){data, stride, (job->block->n - j) * ELEMENT_BYTES, b_panel(job, j),
                       data + B_LEAD_ROWS * stride};
}

INLINE void multiply_last_columns(const product *job, const char *a, const wide_rows b,
                                  const tile_shape shape, lookahead *ahead, const int way,
                                  const int kind) STREAMING {
    const int64_t size = job->panel_bytes, steps = job->steps;
    const int high = shape.high, wide = shape.wide;
    if (is_spread(&job->sums, shape) && wide == 2)
        return multiply_panels((tile_shape){1, 2}, a, b, size, steps, ahead, way | SPREADING, kind);
    if (is_spread(&job->sums, shape))
        return multiply_panels((tile_shape){1, 1}, a, b, size, steps, ahead, way | SPREADING, kind);
    if (TILES == 4 && wide == 2 && high == 2)
        return multiply_panels((tile_shape){2, 2}, a, b, size, steps, ahead, way, kind);
    if (TILES == 4 && high == 4)
        return multiply_panels((tile_shape){4, 1}, a, b, size, steps, ahead, way, kind);
    if (TILES == 4 && high == 3)
        return multiply_panels((tile_shape){3, 1}, a, b, size, steps, ahead, way, kind);
    if (wide == 2) return multiply_panels((tile_shape){1, 2}, a, b, size, steps, ahead, way, kind);
    if (high == 2) return multiply_panels((tile_shape){2, 1}, a, b, size, steps, ahead, way, kind);
    multiply_panels((tile_shape){1, 1}, a, b, size, steps, ahead, way, kind);
}

INLINE void multiply_shape(const product *job, int64_t i, int64_t j, const tile_shape shape,
                           lookahead *ahead, const int kind) STREAMING {
    const char *a = a_panel(job, i);
    const wide_rows packed = {.data = b_panel(job, j), .stride = QUAD_BYTES, .bytes = QUAD_BYTES};
    const bool is_in_place = B_CAN_STAY && job->form == B_IN_PLACE;
    if (shape.wide < 4 && is_in_place)
        multiply_last_columns(job, a, b_in_place(job, j), shape, ahead, B_IS_ROWS, kind);
    else if (shape.wide < 4)
        multiply_last_columns(job, a, packed, shape, ahead, 0, kind);
    else if (is_in_place)
        multiply_rows(a, b_in_place(job, j), job->steps, ahead, PLAIN, kind);
    else if (job->form == B_SLIM)
        multiply_panels(shape, a, packed, job->panel_bytes, job->steps, ahead, 0, kind);
    else
        multiply_rows(a, packed, job->steps, ahead, PLAIN, kind);
}

// Turns the kind into a constant. Floats have at most two, and bytes have four.
INLINE void multiply_kind(product *job, int64_t i, int64_t j, const tile_shape shape) STREAMING {
    lookahead ahead = job->ahead;
    if ((SUM_IS_FLOAT && !BLAS_TYPE) || job->kind == ADD)
        multiply_shape(job, i, j, shape, &ahead, ADD);
    else if (BLAS_TYPE || job->kind == UNSIGNED_A)
        multiply_shape(job, i, j, shape, &ahead, BLAS_TYPE ? SUBTRACT : UNSIGNED_A);
    else if (job->kind == UNSIGNED_B)
        multiply_shape(job, i, j, shape, &ahead, UNSIGNED_B);
    else
        multiply_shape(job, i, j, shape, &ahead, UNSIGNED_A | UNSIGNED_B);
    save_progress(job, ahead);
}

OUTLINED void multiply_main(product *job, int64_t i, int64_t j) STREAMING {
    multiply_kind(job, i, j, (tile_shape){1, TILES});
}

OUTLINED void multiply_edge(product *job, int64_t i, int64_t j, tile_shape shape) STREAMING {
    multiply_kind(job, i, j, (tile_shape){shape.high, shape.wide == 2 ? 2 : 1});
}

// The first time that a strip of B is read where it lies, it may have to come from memory.
OUTLINED void multiply_first_pass(product *job, int64_t i, int64_t j) STREAMING {
    const bool copies =
        job->form == B_FIRST_PASS && (job->b_is_shared || i + LANES < job->block->m);
    const char *a = a_panel(job, i);
    const wide_rows b = b_in_place(job, j);
    lookahead ahead = job->ahead;
    if (copies && job->kind == ADD)
        multiply_rows(a, b, job->steps, &ahead, PREFETCHING | COPYING, ADD);
    else if (copies)
        multiply_rows(a, b, job->steps, &ahead, PREFETCHING | COPYING, SUBTRACT);
    else if (job->kind == ADD)
        multiply_rows(a, b, job->steps, &ahead, PREFETCHING, ADD);
    else
        multiply_rows(a, b, job->steps, &ahead, PREFETCHING, SUBTRACT);
    save_progress(job, ahead);
}

INLINE void begin(product *job, const mosaic p) STREAMING {
    while (job->ahead.lines <= 0 && job->sides_to_prefetch > 0) prefetch_next_side(job);
    begin_mosaic(&job->sums, p);
}

INLINE void sum_main_columns(product *job) STREAMING {
    const kernel_block *block = job->block;
    const bool has_first_pass = job->form >= B_FIRST_PASS && !block->pace->b_is_crowded;
    // In every region, a later row first reaches a strip only to the right of those seen before.
    int64_t seen_until = has_first_pass ? 0 : job->main_columns;
    mosaic p = {block, .shape = {1, TILES}};
    for (p.i = 0; job->main_columns > 0 && p.i < block->m; p.i += LANES) {
        for (p.j = 0; p.j < job->main_columns; p.j = mosaic_end(p)) {
            if (!touches_region(p)) continue;
            begin(job, p);
            if (B_CAN_STAY && p.j >= seen_until) {
                multiply_first_pass(job, p.i, p.j);
                seen_until = mosaic_end(p);
            } else {
                multiply_main(job, p.i, p.j);
            }
            end_mosaic(&job->sums, p);
        }
    }
}

INLINE void sum_last_columns(product *job) STREAMING {
    const kernel_block *block = job->block;
    mosaic p = {block, .j = job->main_columns};
    for (; p.j < block->n; p.j = mosaic_end(p)) {
        p.shape.wide = block->n - p.j > PANEL_LANES(SIDE_B) ? 2 : 1;
        for (p.i = 0; p.i < block->m; p.i += p.shape.high * LANES) {
            p.shape.high = MIN(TILES / p.shape.wide, CEIL_DIV(block->m - p.i, LANES));
            if (!touches_region(p)) continue;
            begin(job, p);
            multiply_edge(job, p.i, p.j, p.shape);
            end_mosaic(&job->sums, p);
        }
    }
}

// Packs whatever of B the first pass will not, and says in what form the main columns are.
INLINE b_form prepare_b(const product *job, int64_t item) STREAMING {
    const kernel_block *block = job->block;
    const bool is_wide = TILES == 4 && block->b.lane_stride == ELEMENT_BYTES;
    const bool first_pass = B_CAN_STAY && is_wide && !block->pace->b_is_crowded;
    const int64_t first_slim = is_wide ? job->main_columns : 0;
    if (is_wide && !first_pass) pack_wide(&block->b, item, job->main_columns, block->k);
    if (first_slim < block->n) pack_slim(SIDE_B, &block->b, item, first_slim, block->n, block->k);
    return first_pass ? B_FIRST_PASS : is_wide ? B_WIDE : B_SLIM;
}

OUTLINED void sum_items(product *job) STREAMING {
    const kernel_block *block = job->block;
    for (int64_t item = 0; item < block->batch; item++) {
        job->item = item;
        job->ahead.lines = 0;
        job->sides_to_prefetch = job->ahead.rate ? 2 : 0;
        job->b = block->b.data + item * block->b.batch_stride;
        job->sums.c = block->c + item * block->c_batch_stride;
        if (block->a.state == OPERAND_TO_PACK && (item == 0 || block->a.batch_stride != 0))
            pack_slim(SIDE_A, &block->a, item, 0, block->m, block->k);
        if (block->b.state == OPERAND_TO_PACK && (item == 0 || !job->b_is_shared))
            job->form = prepare_b(job, item);
        sum_main_columns(job);
        sum_last_columns(job);
        if (job->form == B_IN_PLACE && job->sides_to_prefetch == 1) prefetch_rest_of_b(job);
        if (job->form == B_FIRST_PASS) job->form = B_WIDE;
    }
}

INLINE word as_word(double factor) {
#if WORD_BITS == 64
    return __builtin_bit_cast(word, factor);
#elif BLAS_TYPE
    return __builtin_bit_cast(word, (float)factor);
#else
    return factor == 0 ? 0 : ONE_BITS;
#endif
}

// Just fast enough to fetch what comes next, and 0 if nothing needs it. Four lines for each 16
// outer products is all that memory can give, so whatever more is wanted is left to the time of
// packing.
INLINE int64_t prefetch_rate(const kernel_block *block, int64_t panels) {
    if (block->batch == 1 && block->ahead[SIDE_B].lines == 0) return 0;
    const int64_t item_bytes = (block->m + block->n) * block->k * ELEMENT_BYTES;
    const bool items_are_far = block->batch > 1 && block->pace->far_item_bytes;
    if (!items_are_far && block->ahead[SIDE_B].lines == 0) return 0;
    const kernel_ahead *a = &block->ahead[SIDE_A], *b = &block->ahead[SIDE_B];
    const int64_t bytes = items_are_far ? item_bytes : a->lines * a->bytes + b->lines * b->bytes;
    const int64_t outer_products = CEIL_DIV(block->m, LANES) * panels * STEPS(block->k);
    const int64_t lines = CEIL_DIV(16 * bytes / CACHE_LINE, outer_products);
    const bool is_unpacked = block->b.state == OPERAND_IN_PLACE && block->n > block->m;
    return CACHE_LINE * CLAMP(lines, 2, is_unpacked ? 8 : 4);
}

ENTRY void block(const kernel_block *block) {
    __builtin_assume(block->n > 0 && block->k > 0);
    const int64_t panels = CEIL_DIV(block->n, PANEL_LANES(SIDE_B)), steps = STEPS(block->k);
    // Integer sums come to the same wherever they start.
    const bool starts_at_c = SUM_IS_FLOAT ? block->start == START_FROM_C : block->beta != 0;
    const int64_t rate = prefetch_rate(block, panels);
    product job = {
        .block = block,
        .sums = {.block = block,
                 .alpha = as_word(block->alpha),
                 .beta = as_word(block->beta),
                 .scales = block->alpha != 1 && !starts_at_c,
                 .starts_at_c = starts_at_c,
                 .adds_c = block->beta != 0 && !starts_at_c,
                 .only_adds = __builtin_fabs(block->alpha) == 1 && block->beta == 1 && !starts_at_c,
                 .spreads = block->any_order,
                 .c_is_far = rate || block->pace->c_is_far},
        .steps = steps,
        .panel_bytes = PANEL_BYTES(block->k),
        .main_columns = MIN(block->n, panels / TILES * TILES * PANEL_LANES(SIDE_B)),
        .form = block->b.state == OPERAND_IN_PLACE ? B_IN_PLACE : B_SLIM,
        .b_is_shared = block->batch > 1 && block->b.batch_stride == 0,
        .kind = BLAS_TYPE ? (starts_at_c && block->alpha == -1 ? SUBTRACT : ADD)
                          : IS_UNSIGNED(block->a) * UNSIGNED_A | IS_UNSIGNED(block->b) * UNSIGNED_B,
        .ahead.rate = rate,
    };
    sum_items(&job);
}
