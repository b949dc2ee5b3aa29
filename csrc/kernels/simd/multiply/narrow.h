// Narrow weights, widened in registers: straight into the sums of a few rows, or into memory.
#pragma once

#include "../base/any_type.h"
#include "pack.h"

// Only where a multiply-add is one instruction is it worth a copy of the loop for every shape.
#if defined(TYPE_f32) && defined(IN_VECTOR_REGISTER)
#define MULTIPLIES_NARROW 1
#else
#define MULTIPLIES_NARROW 0
#endif

#define NARROW_ROWS 8
#define NARROW_VECTORS 4
// Vectors of sums that leave registers for the scales and the widening.
#define NARROW_SUMS (TILE_ROWS * TILE_VECTORS >= 24 ? 16 : 8)

// What is fixed at compile time in one instance of the loop. With no rows, weights are stored.
typedef struct {
    int rows, vectors, storage;
    bool is_plain;
} narrow_shape;

typedef struct {
    const char *codes[NARROW_VECTORS];
    int64_t factors_at[NARROW_VECTORS]; // among the scales, and among the zero points
    vector scales[NARROW_VECTORS];
    vector shifts[NARROW_VECTORS]; // the zero points, or if it is plain, the value of code 0
    vector sums[NARROW_ROWS][NARROW_VECTORS];
    const char *a[NARROW_ROWS];
    char *to;
    int64_t at, step_bytes; // into the rows of A, or into `to`
} narrow_tile;

INLINE bool has_scales(const narrow_shape shape) { return shape.storage >= PYSME_STORE_I8; }

// Vectors past the last of `lanes` repeat it.
INLINE void aim_at_lanes(narrow_tile *t, const kernel_narrow *w, int64_t first, int64_t lanes,
                         const narrow_shape shape) {
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) {
        const uint64_t j = w->first_lane + first + MIN(v, (lanes - 1) / LANES) * LANES;
        t->codes[v] = w->codes + j / NARROW_LANES * w->panel_bytes +
                      j % NARROW_LANES * (has_scales(shape) ? 1 : 2);
        t->factors_at[v] = j / NARROW_LANES * w->factor_panel_bytes +
                           j % NARROW_LANES * type_bytes(w->factor_type);
    }
}

INLINE vector load_factors(const char *from, int type) {
    if (type == PYSME_F16) return load_whole(from, PYSME_F16);
    return load_whole(from, SUM_BYTES == 8 && type == PYSME_F64 ? PYSME_F64 : PYSME_F32);
}

INLINE int64_t panels_across(const narrow_shape shape) {
    return CEIL_DIV(shape.vectors * LANES, NARROW_LANES);
}

INLINE void begin_group(narrow_tile *t, const kernel_narrow *w, int64_t group,
                        const narrow_shape shape) {
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) {
        const int64_t at = t->factors_at[v] + group * NARROW_LANES * type_bytes(w->factor_type);
        prefetch_far(w->scales + at + panels_across(shape) * w->factor_panel_bytes);
        t->scales[v] = load_factors(w->scales + at, w->factor_type);
        if (shape.is_plain)
            t->shifts[v] = t->scales[v] * splat(shape.storage == PYSME_STORE_I4 ? -8 : -128);
        else
            t->shifts[v] =
                w->zero_points ? load_factors(w->zero_points + at, w->factor_type) : splat(0);
    }
}

#define SIGNED_NIBBLE(i, _) ((i) - 8)

// `row` is in bytes. Two rows of int4 share one, and `nibble` tells them apart.
INLINE vector weights(const narrow_tile *t, const kernel_narrow *w, int v, int64_t row, int nibble,
                      const narrow_shape shape) {
    const char *from = t->codes[v] + row;
    if (!has_scales(shape))
        return load_whole(from, shape.storage == PYSME_STORE_F16 ? PYSME_F16 : PYSME_BF16);
    integers codes = CONVERT(UNALIGNED(unsigned_bytes, from), integers);
    if (shape.storage == PYSME_STORE_I4) {
#if MULTIPLIES_NARROW
        // Left to itself, the compiler takes the bytes apart first, and so widens them twice.
        __asm__("" : IN_VECTOR_REGISTER(codes));
#endif
#if LANES == 16
        // One look-up masks a code, centres it and converts it.
        const vector table = {EACH_LANE(SIGNED_NIBBLE, 0)};
        if (shape.is_plain)
            return multiply_add(splat(0), pick_words(table, table, (vector)(codes >> 4 * nibble)),
                                t->scales[v]);
#endif
        codes = nibble ? codes >> 4 : codes & 15;
    }
    // The shift is the scale times a power of two, and so exact. This rounds only once.
    if (shape.is_plain) return multiply_add(t->shifts[v], CONVERT(codes, vector), t->scales[v]);
    const vector value = multiply_add(
        splat(0), CONVERT(codes - w->code_offset, vector) - t->shifts[v], t->scales[v]);
    if (SUM_BYTES == 8 || w->value_type == PYSME_F32) return value;
    return w->value_type == PYSME_F16 ? rounded_to(value, PYSME_F16)
                                      : rounded_to(value, PYSME_BF16);
}

INLINE void narrow_step(narrow_tile *t, const kernel_narrow *w, int64_t row, int nibble,
                        const narrow_shape shape) {
    vector b[NARROW_VECTORS];
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) b[v] = weights(t, w, v, row, nibble, shape);
    if (shape.rows == 0) store(t->to + t->at, b[0]);
#pragma unroll
    for (int r = 0; r < shape.rows; r++) {
        const vector factor = broadcast(t->a[r] + t->at);
#pragma unroll
        for (int v = 0; v < shape.vectors; v++)
            t->sums[r][v] = multiply_add(t->sums[r][v], factor, b[v]);
    }
    t->at += t->step_bytes;
    // Left to itself, the compiler derives each row's address from the last, in a slow chain.
    if (shape.rows > 2) __asm__("" : "+r"(t->at));
}

// The steps that one cache line of each panel holds.
INLINE void narrow_line(narrow_tile *t, const kernel_narrow *w, int64_t row, int64_t ahead,
                        const narrow_shape shape) {
#pragma unroll
    for (int v = 0; v < shape.vectors; v++)
        if (v * LANES % NARROW_LANES == 0) prefetch_far(t->codes[v] + row + ahead);
    const int64_t pair_bytes = NARROW_BYTES(shape.storage, 2);
    const bool shares_bytes = shape.storage == PYSME_STORE_I4;
    // With so little to do in a step, the loop's own instructions count.
    const int pairs = shape.rows <= 1 ? CACHE_LINE / pair_bytes : 1;
#pragma nounroll
    for (const int64_t end = row + CACHE_LINE; row < end;) {
#pragma unroll
        for (int i = 0; i < pairs; i++, row += pair_bytes) {
            narrow_step(t, w, row, 0, shape);
            narrow_step(t, w, shares_bytes ? row : row + pair_bytes / 2, 1, shape);
        }
    }
}

// Each panel is a stream, which is prefetched `lead` bytes ahead and then on into the next tile's.
INLINE void narrow_depth(narrow_tile *t, const kernel_narrow *w, int64_t depth, int64_t lead,
                         const narrow_shape shape) {
    const uint64_t line_steps = 2 * CACHE_LINE / NARROW_BYTES(shape.storage, 2);
    const uint64_t end = w->first_depth + depth, group_size = w->group_size;
    const int64_t depth_bytes = NARROW_BYTES(shape.storage, depth);
    lead = MIN(lead, depth_bytes);
    const int64_t last_row_ahead = NARROW_BYTES(shape.storage, end) - lead;
    const int64_t next_tile = panels_across(shape) * w->panel_bytes - depth_bytes + lead;
    for (uint64_t p = w->first_depth, group = p ? p / group_size : 0; p < end; group++) {
        const uint64_t stop = has_scales(shape) ? MIN((group + 1) * group_size, end) : end;
        if (has_scales(shape)) begin_group(t, w, group, shape);
        while (p < stop) {
            int64_t row = NARROW_BYTES(shape.storage, p);
            if (p % line_steps || p + line_steps > stop) {
                narrow_step(t, w, row, p++ % 2, shape);
                continue;
            }
#pragma nounroll
            for (; p + line_steps <= stop; p += line_steps, row += CACHE_LINE)
                narrow_line(t, w, row, row < last_row_ahead ? lead : next_tile, shape);
        }
    }
}

// The tile whose corner is (i, j), or as much of it as the block has.
INLINE void multiply_narrow_tile(const kernel_block *block, const kernel_narrow *w, const char *a,
                                 char *c, int64_t rows, int64_t j, const narrow_shape shape) {
    const int64_t lanes = MIN(block->n - j, shape.vectors * LANES);
    // Sums pass through here, so that the edges of C need no code for each register.
    vector edge[NARROW_ROWS][NARROW_VECTORS];
    narrow_tile t = {.step_bytes = block->a.depth_stride};
    aim_at_lanes(&t, w, j, lanes, shape);
    c += j * SUM_BYTES;
    for (int64_t r = 0; block->beta != 0 && r < shape.rows; r++)
#pragma nounroll
        for (int64_t v = 0; v < shape.vectors; v++)
            edge[r][v] = load_bytes(c + MIN(r, rows - 1) * block->c_stride + v * VECTOR_BYTES,
                                    CLAMP(lanes - v * LANES, 0, LANES) * SUM_BYTES);
#pragma unroll
    for (int r = 0; r < shape.rows; r++) {
        t.a[r] = a + MIN(r, rows - 1) * block->a.lane_stride;
#pragma unroll
        for (int v = 0; v < shape.vectors; v++)
            t.sums[r][v] = block->beta != 0 ? edge[r][v] : splat(0);
    }
    narrow_depth(&t, w, block->k, block->pace->lead, shape);
#pragma unroll
    for (int i = 0; i < shape.rows * shape.vectors; i++)
        edge[i / shape.vectors][i % shape.vectors] = t.sums[i / shape.vectors][i % shape.vectors];
#pragma nounroll
    for (int64_t r = 0; r < rows; r++)
#pragma nounroll
        for (int64_t v = 0; v * LANES < lanes; v++)
            store_bytes(c + r * block->c_stride + v * VECTOR_BYTES, edge[r][v],
                        MIN(lanes - v * LANES, LANES) * SUM_BYTES);
}

// Some rows of one item against a strip of columns, or with no block, weights into memory.
typedef struct {
    const kernel_block *block;
    const char *a;
    char *to;
    int64_t rows, first, end, depth, to_stride;
} narrow_job;

// Far enough for one stream that has no arithmetic to hide behind.
#define EXPANDING_LEAD_BYTES 2048

FOR_EACH_SHAPE void run_narrow_shape(const narrow_job *job, const kernel_narrow *given,
                                     const narrow_shape shape) {
    const kernel_narrow w = *given;
#pragma nounroll
    for (int64_t j = job->first; j < job->end; j += shape.vectors * LANES) {
        if (shape.rows > 0) {
            multiply_narrow_tile(job->block, &w, job->a, job->to, job->rows, j, shape);
            continue;
        }
        narrow_tile t = {.to = job->to + (j - job->first) * SUM_BYTES,
                         .step_bytes = job->to_stride};
        aim_at_lanes(&t, &w, j, 1, shape);
        narrow_depth(&t, &w, job->depth, EXPANDING_LEAD_BYTES, shape);
    }
}

// Turns the storage into a constant.
INLINE void run_narrow(const narrow_job *job, const kernel_narrow *w, const int rows) {
    const int vectors = rows ? MIN(NARROW_SUMS / rows, NARROW_VECTORS) : 1;
    const bool is_plain = MULTIPLIES_NARROW && w->is_plain;
    if (w->storage == PYSME_STORE_F16)
        run_narrow_shape(job, w, (narrow_shape){rows, vectors, PYSME_STORE_F16, false});
    else if (w->storage == PYSME_STORE_BF16)
        run_narrow_shape(job, w, (narrow_shape){rows, vectors, PYSME_STORE_BF16, false});
    else if (w->storage == PYSME_STORE_I8 && is_plain)
        run_narrow_shape(job, w, (narrow_shape){rows, vectors, PYSME_STORE_I8, true});
    else if (w->storage == PYSME_STORE_I8)
        run_narrow_shape(job, w, (narrow_shape){rows, vectors, PYSME_STORE_I8, false});
    else if (is_plain)
        run_narrow_shape(job, w, (narrow_shape){rows, vectors, PYSME_STORE_I4, true});
    else
        run_narrow_shape(job, w, (narrow_shape){rows, vectors, PYSME_STORE_I4, false});
}

[[gnu::noinline]] static void expand_lanes(const kernel_narrow *w, int64_t first, int64_t end,
                                           int64_t depth, char *to, int64_t stride) {
    run_narrow(
        &(narrow_job){.to = to, .first = first, .end = end, .depth = depth, .to_stride = stride}, w,
        0);
}

static void expand(const kernel_narrow *w, int64_t lanes, int64_t depth, char *to, int64_t stride) {
    expand_lanes(w, 0, lanes, depth, to, stride);
}

static void pack_narrow_weights(const kernel_narrow *w, int64_t lanes, int64_t depth,
                                char *panels) {
    for (int64_t j = 0; j < lanes; j += TILE_COLUMNS, panels += panel_bytes(B_ROW_BYTES, depth))
        expand_lanes(w, j, MIN(j + TILE_COLUMNS, lanes), depth, panels, b_row_bytes(lanes - j));
}

#if MULTIPLIES_NARROW
// Every row of the stack meets a strip of the weights while that is in the cache.
static void narrow_block(const kernel_block *block) {
    const kernel_narrow *w = (const kernel_narrow *)block->b.data;
    const bool is_one_pass = block->batch == 1 && block->m <= NARROW_ROWS;
    const int64_t width = is_one_pass ? block->n : NARROW_VECTORS * LANES;
    for (int64_t j = 0; j < block->n; j += width) {
        for (int64_t item = 0; item < block->batch; item++) {
            for (int64_t i = 0; i < block->m; i += NARROW_ROWS) {
                const narrow_job job = {
                    .block = block,
                    .a = block->a.data + item * block->a.batch_stride + i * block->a.lane_stride,
                    .to = block->c + item * block->c_batch_stride + i * block->c_stride,
                    .rows = MIN(block->m - i, NARROW_ROWS),
                    .first = j,
                    .end = MIN(j + width, block->n),
                };
                if (job.rows == 1)
                    run_narrow(&job, w, 1);
                else if (job.rows == 2)
                    run_narrow(&job, w, 2);
                else if (job.rows <= 4)
                    run_narrow(&job, w, 4);
                else
                    run_narrow(&job, w, NARROW_ROWS);
            }
        }
    }
}
#endif
