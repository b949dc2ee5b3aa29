// A cache block, in one entry into streaming mode.
//
// The main shape is 1 x 4 tiles. The columns left over go as 2 x 2 and then as 4 x 1, so that all
// four tiles stay busy.
#pragma once

#include "pack.h"
#include "sums.h"

typedef enum {
    B_NARROW,     // packed narrow panels
    B_WIDE,       // packed wide panels
    B_FIRST_PASS, // read in place once, and packed on the way if it will be used again
} b_form;

typedef struct {
    kernel_block block; // of one item
    scaling scaling;
    int64_t steps, panel_bytes;
    int64_t main_columns; // those that the main shape covers
    b_form form;
    bool b_is_shared;
    int kind;
    lookahead ahead;
} product;

INLINE void multiply_shape(const product *job, const patch *p, lookahead *ahead, const int kind)
    STREAMING {
    const int64_t size = job->panel_bytes, steps = job->steps;
    const char *a = job->block.a.panels + p->i / LANES * size;
    const char *b = job->block.b.panels + p->j / PANEL_LANES(SIDE_B) * size;
    const int high = p->shape.high, wide = p->shape.wide;
    if (TILES == 4 && wide == 4 && job->form != B_NARROW) {
        const wide_rows rows = {.data = b, .stride = QUAD_BYTES, .bytes = QUAD_BYTES};
        return multiply_rows(a, rows, steps, ahead, PLAIN, kind);
    }
    if (TILES == 4 && wide == 4)
        return multiply_panels((tile_shape){1, 4}, a, b, size, steps, ahead, kind);
    if (TILES == 4 && wide == 2 && high == 2)
        return multiply_panels((tile_shape){2, 2}, a, b, size, steps, ahead, kind);
    if (TILES == 4 && high == 4)
        return multiply_panels((tile_shape){4, 1}, a, b, size, steps, ahead, kind);
    if (TILES == 4 && high == 3)
        return multiply_panels((tile_shape){3, 1}, a, b, size, steps, ahead, kind);
    if (wide == 2) return multiply_panels((tile_shape){1, 2}, a, b, size, steps, ahead, kind);
    if (high == 2) return multiply_panels((tile_shape){2, 1}, a, b, size, steps, ahead, kind);
    multiply_panels((tile_shape){1, 1}, a, b, size, steps, ahead, kind);
}

// The next block's B is fetched first, and then its A.
INLINE lookahead resume_lookahead(product *job) STREAMING {
    kernel_ahead *next = &job->block.ahead[job->block.ahead[SIDE_B].lines ? SIDE_B : SIDE_A];
    if (job->ahead.lines > 0 || next->lines == 0) return job->ahead;
    const lookahead ahead = look_ahead(next->data, next->stride, next->lines, next->bytes);
    next->lines = 0;
    return ahead;
}

OUTLINED void multiply_packed(product *job, const patch *p) STREAMING {
    lookahead ahead = resume_lookahead(job);
    if (GROUP < 4 || job->kind == ADD)
        multiply_shape(job, p, &ahead, ADD);
    else if (job->kind == UNSIGNED_A)
        multiply_shape(job, p, &ahead, UNSIGNED_A);
    else if (job->kind == UNSIGNED_B)
        multiply_shape(job, p, &ahead, UNSIGNED_B);
    else
        multiply_shape(job, p, &ahead, UNSIGNED_A | UNSIGNED_B);
    job->ahead = ahead;
}

OUTLINED void multiply_first_pass(product *job, const patch *p) STREAMING {
    const kernel_operand *b = &job->block.b;
    const char *a = job->block.a.panels + p->i / LANES * job->panel_bytes;
    const char *data = b->data + p->j * ELEMENT_BYTES;
    const wide_rows rows = {
        .data = data,
        .stride = b->depth_stride,
        .bytes = (job->block.n - p->j) * ELEMENT_BYTES,
        .copy = b->panels + p->j / LANES * job->panel_bytes,
        .ahead = data + job->block.tuning->unit_prefetch_rows * b->depth_stride,
        .ahead_stride = b->depth_stride,
    };
    lookahead ahead = resume_lookahead(job);
    if (job->b_is_shared || p->i + LANES < job->block.m)
        multiply_rows(a, rows, job->steps, &ahead, PREFETCHING | COPYING, ADD);
    else
        multiply_rows(a, rows, job->steps, &ahead, PREFETCHING, ADD);
    job->ahead = ahead;
}

#define HAS_FIRST_PASS (BLAS_TYPE && PARTS == 1)

INLINE void sum_main_columns(product *job) STREAMING {
    // In every region, a later row first reaches a strip only to the right of those seen before.
    int64_t packed_until = job->form == B_FIRST_PASS ? 0 : job->main_columns;
    patch p = {&job->block, job->block.c, .shape = {1, TILES}};
    for (p.i = 0; p.i < job->block.m; p.i += LANES) {
        for (p.j = 0; p.j < job->main_columns; p.j = patch_end(p)) {
            if (!touches_region(p)) continue;
            begin_patch(&p, &job->scaling);
            if (HAS_FIRST_PASS && p.j >= packed_until) {
                multiply_first_pass(job, &p);
                packed_until = patch_end(p);
            } else {
                multiply_packed(job, &p);
            }
            end_patch(&p, &job->scaling);
        }
    }
}

INLINE void sum_last_columns(product *job) STREAMING {
    patch p = {&job->block, job->block.c, .j = job->main_columns};
    for (; p.j < job->block.n; p.j = patch_end(p)) {
        p.shape.wide = job->block.n - p.j > PANEL_LANES(SIDE_B) ? 2 : 1;
        for (p.i = 0; p.i < job->block.m; p.i += p.shape.high * LANES) {
            p.shape.high = MIN(TILES / p.shape.wide, CEIL_DIV(job->block.m - p.i, LANES));
            if (!touches_region(p)) continue;
            begin_patch(&p, &job->scaling);
            multiply_packed(job, &p);
            end_patch(&p, &job->scaling);
        }
    }
}

// Packs whatever of B the first pass will not, and says in what form the main columns are.
INLINE b_form prepare_b(const product *job) STREAMING {
    const kernel_block *block = &job->block;
    kernel_operand b = block->b;
    if (TILES != 4 || b.lane_stride != ELEMENT_BYTES) {
        pack_narrow(SIDE_B, &b, block->n, block->k);
        return B_NARROW;
    }
    const bool first_pass =
        HAS_FIRST_PASS && (b.depth_stride & (block->tuning->unit_slow_stride_bytes - 1)) != 0;
    if (!first_pass) pack_wide(&b, job->main_columns, block->k);
    if (job->main_columns < block->n) {
        b.data += job->main_columns * ELEMENT_BYTES;
        b.panels += job->main_columns / PANEL_LANES(SIDE_B) * job->panel_bytes;
        pack_narrow(SIDE_B, &b, block->n - job->main_columns, block->k);
    }
    return first_pass ? B_FIRST_PASS : B_WIDE;
}

OUTLINED void sum_items(product *job) STREAMING {
    kernel_block *block = &job->block;
    for (int64_t item = 0; item < block->batch; item++) {
        if (block->a.state == OPERAND_TO_PACK && (item == 0 || block->a.batch_stride != 0))
            pack_narrow(SIDE_A, &block->a, block->m, block->k);
        if (block->b.state == OPERAND_TO_PACK && (item == 0 || !job->b_is_shared))
            job->form = prepare_b(job);
        sum_main_columns(job);
        sum_last_columns(job);
        if (job->form == B_FIRST_PASS) job->form = B_WIDE;
        if (block->a.state == OPERAND_TO_PACK) block->a.data += block->a.batch_stride;
        if (block->b.state == OPERAND_TO_PACK) block->b.data += block->b.batch_stride;
        block->c += block->c_batch_stride;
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

ENTRY void block(const kernel_block *block) {
    const int64_t panels = CEIL_DIV(block->n, PANEL_LANES(SIDE_B));
    // Integer sums come to the same wherever they start.
    const bool starts_at_c = SUM_IS_FLOAT ? block->start == START_FROM_C : block->beta != 0;
    product job = {
        .block = *block,
        .scaling = {as_word(block->alpha), as_word(block->beta), .scales = block->alpha != 1,
                    .starts_at_c = starts_at_c, .adds_c = block->beta != 0 && !starts_at_c},
        .steps = STEPS(block->k),
        .panel_bytes = PANEL_BYTES(block->k),
        .main_columns = MIN(block->n, panels / TILES * TILES * PANEL_LANES(SIDE_B)),
        .form = B_NARROW,
        .b_is_shared = block->batch > 1 && block->b.batch_stride == 0,
        .kind = IS_UNSIGNED(block->a) * UNSIGNED_A | IS_UNSIGNED(block->b) * UNSIGNED_B,
    };
    sum_items(&job);
}
