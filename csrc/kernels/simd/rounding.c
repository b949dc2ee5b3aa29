// The rounding kernel of the cores: float32 rows, packed as bytes, times quantised weights.
#include "../rounding.h"
#include "base/weights.h"

// Whole sums and float sums both want registers, so a tile is two vectors wide.
#define MOST_ROWS (TILE_ROWS * TILE_VECTORS >= 24 ? 6 : 4)
#define MOST_VECTORS 4
// One row reads two panels at a time at most, since memory serves more streams worse.
#define LONE_ROW_VECTORS MIN(MOST_VECTORS, 2 * NARROW_LANES / LANES)
// So many rows of A stay in the cache while the weights pass.
#define BAND_ROWS 48

#ifndef CODES_ARE_UNSIGNED
#define CODES_ARE_UNSIGNED false
#endif
#ifndef HAS_BYTE_DOT
INLINE vector add_byte_dots(vector sums, vector codes, vector x) {
    integers total = (integers)sums;
#pragma unroll
    for (int up = 0; up < 32; up += 8)
        total += ((integers)((bits32)codes << up) >> 24) * ((integers)((bits32)x << up) >> 24);
    return (vector)total;
}
#endif
#ifndef HAS_NIBBLE_DOT
#define HAS_NIBBLE_DOT false
#define add_nibble_dots add_byte_dots
#define total_of_nibble_dots(sums) (sums)
#endif

// One group of one row. A panel has MOST_ROWS of them for each group in turn.
typedef struct {
    int32_t words[ROUNDED_STEPS / 4];
    float scale;
    // For each segment: the total of q, and what its whole sums start from to centre the codes.
    float totals[2];
    int32_t starts[2];
} packed_group;

typedef struct {
    int rows, vectors, storage;
    // Whole segments of 32 steps, with float16 scales and no shifts, which leaves a loop no
    // branches.
    bool is_usual;
} rounding_shape;

static int64_t packed_bytes(kernel_side side, int64_t lanes, int64_t depth) {
    if (side == SIDE_B) return WEIGHTS_NOTE_BYTES;
    return ROUND_UP(lanes, MOST_ROWS) * CEIL_DIV(depth, ROUNDED_STEPS) * sizeof(packed_group);
}

static void note_weights(const kernel_narrow *w, int64_t, int64_t, char *panels) {
    *(kernel_narrow *)panels = *w;
}

// A signed dot product takes the codes of int8 with their top bits flipped.
INLINE bool flips(int storage) { return storage == PYSME_STORE_I8 && !CODES_ARE_UNSIGNED; }

static void pack_rows(const kernel_operand a, const kernel_narrow *w, int64_t rows, int64_t depth) {
    const int32_t excess = 128 * flips(w->storage) - w->code_offset;
    const bool has_halves = SEGMENT_STEPS(w) == HALF_STEPS;
    for (int64_t i = 0; i < rows; i++) {
        const int64_t place = i % MOST_ROWS;
        packed_group *to =
            (packed_group *)(a.panels + packed_bytes(SIDE_A, i - place, depth)) + place;
        for (int64_t p = 0; p < depth; p += ROUNDED_STEPS, to += MOST_ROWS) {
            const rounded_group group = round_group(a.data + i * a.lane_stride + p * a.depth_stride,
                                                    a.depth_stride, depth - p);
            const int32_t first = group.totals[0] + (has_halves ? 0 : group.totals[1]);
            __builtin_memcpy(to->words, group.words, sizeof group.words);
            to->scale = group.scale;
            to->totals[0] = (float)first, to->totals[1] = (float)group.totals[1];
            to->starts[0] = excess * first, to->starts[1] = excess * group.totals[1];
        }
    }
}

typedef struct {
    const char *codes[MOST_VECTORS];
    int64_t factors_at[MOST_VECTORS];
    vector wholes[MOST_ROWS][MOST_VECTORS], sums[MOST_ROWS][MOST_VECTORS];
} rounding_tile;

INLINE bool sums_nibbles(const rounding_shape shape) {
    return HAS_NIBBLE_DOT && shape.storage == PYSME_STORE_I4;
}

// The codes of four steps, of which there are four in sixteen.
INLINE vector load_quad(const char *codes, int quad, int64_t ahead, bool prefetches,
                        const int storage) {
    const bool is_int4 = storage == PYSME_STORE_I4;
    const char *line = codes + (quad >> is_int4) * CACHE_LINE;
    if (prefetches && !(quad & is_int4)) prefetch_far(line + ahead);
    const bits32 words = UNALIGNED(bits32, line);
    return (vector)(is_int4          ? words >> quad % 2 * 4 & 0x0f0f0f0f
                    : flips(storage) ? words ^ 0x80808080
                                     : words);
}

#ifdef ADD_BYTE_DOTS_LANE
#define QUADS_AT_ONCE 2
#else
#define QUADS_AT_ONCE 1
#endif

INLINE vector add_quads(vector sums, const vector b[QUADS_AT_ONCE], const int32_t *words,
                        [[maybe_unused]] const int storage) {
#ifdef ADD_BYTE_DOTS_LANE
    const int32x2_t x = vld1_s32(words);
    ADD_BYTE_DOTS_LANE(sums, b[0], x, 0);
    ADD_BYTE_DOTS_LANE(sums, b[1], x, 1);
#else
    const vector x = broadcast((const char *)words);
    sums =
        storage == PYSME_STORE_I4 ? add_nibble_dots(sums, b[0], x) : add_byte_dots(sums, b[0], x);
#ifdef IN_VECTOR_REGISTER
    // Left to itself, the compiler adds the products in a tree, and spills them.
    __asm__("" : IN_VECTOR_REGISTER(sums));
#endif
#endif
    return sums;
}

// Sixteen steps, which begin `row` bytes into the panels and `words` into the groups.
INLINE void add_half(rounding_tile *t, const packed_group *a, int64_t words, int64_t row,
                     int64_t ahead, const rounding_shape shape) {
#pragma unroll
    for (int quad = 0; quad < HALF_STEPS / 4; quad += QUADS_AT_ONCE) {
        vector b[MOST_VECTORS][QUADS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < shape.vectors * QUADS_AT_ONCE; i++) {
            const int v = i / QUADS_AT_ONCE, q = i % QUADS_AT_ONCE;
            b[v][q] = load_quad(t->codes[v] + row, quad + q, ahead, v * LANES % NARROW_LANES == 0,
                                shape.storage);
        }
#pragma unroll
        for (int i = 0; i < shape.rows * shape.vectors; i++) {
            const int r = i / shape.vectors, v = i % shape.vectors;
            t->wholes[r][v] =
                add_quads(t->wholes[r][v], b[v], a[r].words + words + quad, shape.storage);
        }
    }
}

INLINE void load_group(vector factors[MOST_VECTORS], const rounding_tile *t, const char *row,
                       int type, const rounding_shape shape) {
    if (shape.is_usual || type == PYSME_F16)
#pragma unroll
        for (int v = 0; v < shape.vectors; v++)
            factors[v] = load_whole(row + t->factors_at[v], PYSME_F16);
    else
#pragma unroll
        for (int v = 0; v < shape.vectors; v++) factors[v] = load(row + t->factors_at[v]);
}

INLINE void end_segment(rounding_tile *t, const kernel_narrow *w, const packed_group *a, int half,
                        int64_t factors, const rounding_shape shape, const bool has_shifts) {
    const int64_t next_tile = CEIL_DIV(shape.vectors * LANES, NARROW_LANES) * w->factor_panel_bytes;
    vector scales[MOST_VECTORS], shifts[MOST_VECTORS];
    load_group(scales, t, w->scales + factors, w->factor_type, shape);
    if (has_shifts) load_group(shifts, t, w->shifts + factors, w->factor_type, shape);
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) {
        const int64_t ahead = t->factors_at[v] + factors + next_tile;
        if (v * LANES % NARROW_LANES == 0) prefetch_far(w->scales + ahead);
        if (v * LANES % NARROW_LANES == 0 && has_shifts) prefetch_far(w->shifts + ahead);
        if (has_shifts && !w->has_offsets) shifts[v] *= -scales[v];
    }
#pragma unroll
    for (int i = 0; i < shape.rows * shape.vectors; i++) {
        const int r = i / shape.vectors, v = i % shape.vectors;
        integers whole = (integers)t->wholes[r][v];
        if (sums_nibbles(shape))
            whole = (integers)total_of_nibble_dots(t->wholes[r][v]) + a[r].starts[half];
        const vector value = CONVERT(whole, vector);
        const vector term = has_shifts
                                ? multiply_add(a[r].totals[half] * shifts[v], value, scales[v])
                                : value * scales[v];
        t->sums[r][v] = multiply_add(t->sums[r][v], term, splat(a[r].scale));
    }
}

// A panel of A against a few vectors of columns from j on. Vectors past the last repeat it.
FOR_EACH_SHAPE void multiply_tile(const kernel_block *block, const kernel_narrow *w,
                                  const packed_group *panel, char *c, int64_t rows, int64_t j,
                                  const rounding_shape shape) {
    const int64_t lanes = MIN(block->n - j, shape.vectors * LANES), depth = block->k;
    // If more rows follow, there is time to fetch the whole of the next tile's weights.
    const weights_lead lead =
        lead_of(w, depth, block->m > MOST_ROWS ? INT64_MAX : block->pace->lead,
                CEIL_DIV(shape.vectors * LANES, NARROW_LANES), shape.storage);
    rounding_tile t = {};
#pragma unroll
    for (int v = 0; v < shape.vectors; v++) {
        const int64_t lane = w->first_lane + j + MIN(v, (lanes - 1) / LANES) * LANES;
        t.codes[v] = codes_of_lane(w, lane, shape.storage),
        t.factors_at[v] = factors_of_lane(w, lane);
    }
    const uint64_t group = w->first_depth ? w->first_depth / w->group_size : 0;
    const int64_t factor_bytes = NARROW_LANES * type_bytes(w->factor_type),
                  steps = SEGMENT_STEPS(w);
    int64_t factors = group * factor_bytes, row = NARROW_BYTES(shape.storage, w->first_depth);
    int64_t group_end = (group + 1) * w->group_size - w->first_depth;
#pragma nounroll
    for (int64_t p = 0; p < depth;) {
        const packed_group *a = panel + (uint64_t)p / ROUNDED_STEPS * MOST_ROWS;
        const int half = shape.is_usual ? 0 : (uint64_t)p / HALF_STEPS % 2;
#pragma unroll
        for (int i = 0; i < shape.rows * shape.vectors; i++)
            t.wholes[i / shape.vectors][i % shape.vectors] =
                sums_nibbles(shape) ? splat(0)
                                    : broadcast((const char *)&a[i / shape.vectors].starts[half]);
        const int64_t end = MIN(p + steps, depth), ahead = ahead_of(&lead, row);
        const int64_t half_bytes = NARROW_BYTES(shape.storage, HALF_STEPS);
        add_half(&t, a, half * HALF_STEPS / 4, row, ahead, shape);
        row += half_bytes, p += HALF_STEPS;
        if (shape.is_usual || p < end) {
            add_half(&t, a, HALF_STEPS / 4, row, ahead, shape);
            row += half_bytes, p += HALF_STEPS;
        }
        if (!shape.is_usual && w->shifts)
            end_segment(&t, w, a, half, factors, shape, true);
        else
            end_segment(&t, w, a, half, factors, shape, false);
        if (p >= group_end) factors += factor_bytes, group_end += w->group_size;
    }
#pragma unroll
    for (int i = 0; i < shape.rows * shape.vectors; i++) {
        const int r = i / shape.vectors, v = i % shape.vectors;
        char *to = c + r * block->c_stride + (j + v * LANES) * SUM_BYTES;
        if (r < rows && lanes >= (v + 1) * LANES)
            store(to, t.sums[r][v] + 0);
        else if (r < rows && lanes > v * LANES)
            store_any(to, t.sums[r][v] + 0, PYSME_F32, SUM_BYTES, lanes - v * LANES);
    }
}

INLINE void multiply_band(const kernel_block *block, const kernel_narrow *w, char *c, int64_t first,
                          int64_t end, const int storage, const bool is_usual) {
    const int64_t panel_bytes = packed_bytes(SIDE_A, MOST_ROWS, block->k);
    for (int64_t j = 0; j < block->n; j += 2 * LANES) {
        const char *panel = block->a.panels + first / MOST_ROWS * panel_bytes;
        for (int64_t i = first; i < end; i += MOST_ROWS, panel += panel_bytes) {
            const packed_group *a = (const packed_group *)panel;
            const int64_t rows = MIN(end - i, MOST_ROWS);
            char *to = c + i * block->c_stride;
            if (rows > 4)
                multiply_tile(block, w, a, to, rows, j,
                              (rounding_shape){MOST_ROWS, 2, storage, is_usual});
            else if (rows > 2)
                multiply_tile(block, w, a, to, rows, j, (rounding_shape){4, 2, storage, is_usual});
            else if (rows == 2)
                multiply_tile(block, w, a, to, rows, j, (rounding_shape){2, 2, storage, is_usual});
            else if (j % (LONE_ROW_VECTORS * LANES) == 0)
                multiply_tile(block, w, a, to, 1, j,
                              (rounding_shape){1, LONE_ROW_VECTORS, storage, is_usual});
        }
    }
}

static void block(const kernel_block *block) {
    const kernel_narrow w = *(const kernel_narrow *)block->b.panels;
    const bool is_usual = SEGMENT_STEPS(&w) == ROUNDED_STEPS && block->k % ROUNDED_STEPS == 0 &&
                          w.factor_type == PYSME_F16 && !w.shifts;
    kernel_operand a = block->a;
    for (int64_t item = 0; item < block->batch; item++, a.data += a.batch_stride) {
        if (a.state == OPERAND_TO_PACK) pack_rows(a, &w, block->m, block->k);
        char *c = block->c + item * block->c_batch_stride;
        for (int64_t i = 0; i < block->m; i += BAND_ROWS) {
            const int64_t end = MIN(i + BAND_ROWS, block->m);
            if (w.storage == PYSME_STORE_I4 && is_usual)
                multiply_band(block, &w, c, i, end, PYSME_STORE_I4, true);
            else if (w.storage == PYSME_STORE_I4)
                multiply_band(block, &w, c, i, end, PYSME_STORE_I4, false);
            // Without a dot product of bytes, a longer loop has too few registers.
            else if (is_usual && !HAS_NIBBLE_DOT)
                multiply_band(block, &w, c, i, end, PYSME_STORE_I8, true);
            else
                multiply_band(block, &w, c, i, end, PYSME_STORE_I8, false);
        }
    }
}

HIDDEN void KERNEL_NAME(kernel *entries) {
    entries->multiply = (kernel_multiplier){
        ROUNDING_TYPES,
        .mr = MOST_ROWS,
        .nr = MOST_VECTORS * LANES,
        .lanes = LANES,
        .dot_rows = 1,
        // Eight dot products are followed by three operations on floats.
        .extra_percent = 50,
        .packed_bytes = packed_bytes,
        .block = block,
    };
    entries->move.pack_narrow = note_weights;
}
