// Narrow weights, widened in registers: straight into the sums of a few rows, or into memory.
#pragma once

#include "../base/weights.h"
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
    vector scales[NARROW_VECTORS], zero_points[NARROW_VECTORS];
    vector addends[NARROW_VECTORS]; // the offsets, or what centres the codes
} narrow_group;

typedef struct {
    const char *codes[NARROW_VECTORS];
    int64_t factors_at[NARROW_VECTORS];
    narrow_group *group;
    vector nibbles; // each stored code of int4, as a centred float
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
        t->codes[v] = codes_of_lane(w, j, shape.storage);
        t->factors_at[v] = factors_of_lane(w, j);
    }
    t->nibbles = (vector){EACH_LANE(LANE_NUMBER, 0)} - (sum)w->code_offset;
}

// With sixteen lanes, one look-up masks a code, centres it and converts it.
INLINE bool looks_up(const narrow_shape shape) {
    return LANES == 16 && shape.is_plain && shape.storage == PYSME_STORE_I4;
}

INLINE int64_t panels_across(const narrow_shape shape) {
    return CEIL_DIV(shape.vectors * LANES, NARROW_LANES);
}

INLINE void load_group(narrow_tile *t, const kernel_narrow *w, int64_t group, const int type,
                       const bool has_shifts, const narrow_shape shape) {
    const int64_t row = group * NARROW_LANES * type_bytes(type);
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) {
        const int64_t at = t->factors_at[v] + row;
        if (v * LANES % NARROW_LANES == 0)
            prefetch_far(w->scales + at + panels_across(shape) * w->factor_panel_bytes);
        t->group->scales[v] = load_factors(w->scales + at, type);
        const vector shifts = has_shifts ? load_factors(w->shifts + at, type) : splat(0);
        const bool are_offsets = has_shifts && (shape.is_plain || w->has_offsets);
        t->group->zero_points[v] = are_offsets ? splat(0) : shifts;
        // The scale times a power of two is exact, so a weight is still rounded only once.
        const bool centres = shape.is_plain && !looks_up(shape);
        t->group->addends[v] = are_offsets ? shifts
                               : centres   ? t->group->scales[v] * -(sum)w->code_offset
                                           : splat(0);
    }
}

// A group is over so soon that its branches count, so the commonest kind has none inside.
INLINE void begin_group(narrow_tile *t, const kernel_narrow *w, int64_t group,
                        const narrow_shape shape) {
    if (shape.is_plain && w->factor_type == PYSME_F16 && !w->shifts)
        load_group(t, w, group, PYSME_F16, false, shape);
    else
        load_group(t, w, group, w->factor_type, w->shifts, shape);
}

typedef uint8_t word_bytes __attribute__((vector_size(LANES * 4)));
#define BYTE_AND_ZEROS(i, byte) 4 * (i) + (byte), 4 * LANES, 4 * LANES, 4 * LANES

// One shuffle does the work of a shift and a mask.
INLINE integers byte_of(bits32 words, int byte) {
    const word_bytes all = (word_bytes)words, zeros = {};
    if (byte == 1) return (integers)SHUFFLE(all, zeros, BYTE_AND_ZEROS, 1);
    if (byte == 2) return (integers)SHUFFLE(all, zeros, BYTE_AND_ZEROS, 2);
    return (integers)(words >> 8 * byte & 255);
}

// One of the steps of the line that begins `line` bytes into the panel.
INLINE vector weights(const narrow_tile *t, const kernel_narrow *w, int v, int64_t line, int half,
                      int step, const narrow_shape shape) {
    const char *from = t->codes[v] + line;
    if (!has_scales(shape))
        return load_whole(from + NARROW_BYTES(shape.storage, step),
                          shape.storage == PYSME_STORE_F16 ? PYSME_F16 : PYSME_BF16);
    bits32 words = UNALIGNED(bits32, from);
#if LANES == 16
    if (looks_up(shape)) {
        const vector picks = (vector)(words >> (4 * half + 8 * step));
        return multiply_add(t->group->addends[v], pick_words(t->nibbles, t->nibbles, picks),
                            t->group->scales[v]);
    }
#endif
    if (shape.storage == PYSME_STORE_I4) words = words >> 4 * half & 0x0f0f0f0f;
#if MULTIPLIES_NARROW
    // Left to itself, the compiler would mask again for each step.
    __asm__("" : IN_VECTOR_REGISTER(words));
#endif
    const integers codes = byte_of(words, step);
    if (shape.is_plain)
        return multiply_add(t->group->addends[v], CONVERT(codes, vector), t->group->scales[v]);
    const vector centred = CONVERT(codes - w->code_offset, vector) - t->group->zero_points[v];
    vector value = multiply_add(t->group->addends[v], centred, t->group->scales[v]);
#if !IS_FUSED
    if (w->has_offsets)
        value = fused_multiply_add(t->group->addends[v], centred, t->group->scales[v]);
#endif
    if (SUM_BYTES == 8 || w->value_type == PYSME_F32) return value;
    return w->value_type == PYSME_F16 ? rounded_to(value, PYSME_F16)
                                      : rounded_to(value, PYSME_BF16);
}

INLINE void narrow_step(narrow_tile *t, const kernel_narrow *w, int64_t line, int half, int step,
                        const narrow_shape shape) {
    vector b[NARROW_VECTORS];
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) b[v] = weights(t, w, v, line, half, step, shape);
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

// One vector after another, since four at once would not fit in sixteen registers.
INLINE void four_steps_of_a_row(narrow_tile *t, const kernel_narrow *w, int64_t line, int half,
                                const narrow_shape shape) {
    vector factors[4];
#pragma unroll
    for (int step = 0; step < 4; step++, t->at += t->step_bytes)
        factors[step] = broadcast(t->a[0] + t->at);
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) {
#pragma unroll
        for (int step = 0; step < 4; step++)
            t->sums[0][v] = multiply_add(t->sums[0][v], factors[step],
                                         weights(t, w, v, line, half, step, shape));
#if MULTIPLIES_NARROW && TILE_ROWS * TILE_VECTORS < 24
        // The group must be what stays in memory. A sum would wait for its own store at each turn.
        __asm__ volatile("" : IN_VECTOR_REGISTER(t->sums[0][v]), "+m"(*t->group));
#endif
    }
}

// The steps that one cache line of each panel holds.
INLINE void narrow_line(narrow_tile *t, const kernel_narrow *w, int64_t row, int64_t ahead,
                        const narrow_shape shape) {
#pragma unroll
    for (int v = 0; v < shape.vectors; v++)
        if (v * LANES % NARROW_LANES == 0) prefetch_far(t->codes[v] + row + ahead);
    const int halves = shape.storage == PYSME_STORE_I4 ? 2 : 1;
    if (shape.rows == 1 && has_scales(shape)) {
#pragma unroll
        for (int half = 0; half < halves; half++) four_steps_of_a_row(t, w, row, half, shape);
        return;
    }
#pragma nounroll
    for (int half = 0; half < halves; half++)
#pragma unroll
        for (int step = 0; step < (has_scales(shape) ? 4 : 2); step++)
            narrow_step(t, w, row, half, step, shape);
}

INLINE void narrow_depth(narrow_tile *t, const kernel_narrow *w, int64_t depth, int64_t lead_bytes,
                         const narrow_shape shape) {
    const uint64_t line_steps = 2 * CACHE_LINE / NARROW_BYTES(shape.storage, 2);
    const uint64_t end = w->first_depth + depth, group_size = w->group_size;
    const weights_lead lead = lead_of(w, depth, lead_bytes, panels_across(shape), shape.storage);
    uint64_t p = w->first_depth, group = p ? p / group_size : 0;
    // Usually each group is whole lines, and one row has no time to spare for any other case.
    if (shape.rows == 1 && has_scales(shape) && group_size % line_steps == 0 &&
        p == group * group_size) {
        for (int64_t row = NARROW_BYTES(shape.storage, p); p + group_size <= end; p += group_size) {
            begin_group(t, w, group++, shape);
            const int64_t stop = row + NARROW_BYTES(shape.storage, group_size);
#pragma nounroll
            do narrow_line(t, w, row, ahead_of(&lead, row), shape);
            while ((row += CACHE_LINE) < stop);
        }
    }
    for (; p < end; group++) {
        const uint64_t stop = has_scales(shape) ? MIN((group + 1) * group_size, end) : end;
        if (has_scales(shape)) begin_group(t, w, group, shape);
        while (p < stop) {
            int64_t row = p / line_steps * CACHE_LINE;
            if (p % line_steps || p + line_steps > stop) {
                narrow_step(t, w, row, p % line_steps / 4, p % line_steps % 4, shape);
                p++;
                continue;
            }
#pragma nounroll
            for (; p + line_steps <= stop; p += line_steps, row += CACHE_LINE)
                narrow_line(t, w, row, ahead_of(&lead, row), shape);
        }
    }
}

// The tile whose corner is (i, j), or as much of it as the block has.
INLINE void multiply_narrow_tile(const kernel_block *block, const kernel_narrow *w, const char *a,
                                 char *c, int64_t rows, int64_t j, const narrow_shape shape) {
    const int64_t lanes = MIN(block->n - j, shape.vectors * LANES);
    // Sums pass through here, so that the edges of C need no code for each register.
    vector edge[NARROW_ROWS][NARROW_VECTORS];
    narrow_tile t = {.group = &(narrow_group){}, .step_bytes = block->a.depth_stride};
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
        narrow_tile t = {.group = &(narrow_group){},
                         .to = job->to + (j - job->first) * SUM_BYTES,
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
