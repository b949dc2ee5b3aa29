// The rounding kernel of the unit, for 512-bit vectors. Tiles 0 and 1 hold the sums of 16 rows and
// 32 columns, and tiles 2 and 3 the terms of one segment. All the arithmetic stays in ZA.
#include "../rounding.h"
#include "weights.h"

// Beside this, the low bits of a float are a whole number, which needs no conversion.
#define WHOLE_BITS 0x4b400000
#define TILE_MASK(tile) (0x11 << (tile))

// One group of a panel of A. The core writes it, since it rounds far faster than the unit would.
typedef struct {
    int32_t words[ROUNDED_STEPS / 4][NARROW_LANES];
    float scales[NARROW_LANES];
    float totals[3][NARROW_LANES]; // of each half, and of both
} packed_group;

// The panels of B have room for int4 as bytes, since taking it apart costs more than its products.
static int64_t packed_bytes(kernel_side side, int64_t lanes, int64_t depth) {
    const int64_t panels = CEIL_DIV(lanes, NARROW_LANES);
    if (side == SIDE_A) return panels * CEIL_DIV(depth, ROUNDED_STEPS) * sizeof(packed_group);
    return WEIGHTS_NOTE_BYTES + panels * NARROW_LANES * ROUND_UP(depth, HALF_STEPS);
}

OUTLINED void pack_rows(kernel_side, const kernel_operand *a, int64_t rows, int64_t depth) {
    for (int64_t i = 0; i < rows; i++) {
        const int64_t lane = i % NARROW_LANES;
        packed_group *to = (packed_group *)(a->panels + packed_bytes(SIDE_A, i - lane, depth));
        for (int64_t p = 0; p < depth; p += ROUNDED_STEPS, to++) {
            const rounded_group group = round_group(
                a->data + i * a->lane_stride + p * a->depth_stride, a->depth_stride, depth - p);
#pragma unroll
            for (int step = 0; step < ROUNDED_STEPS / 4; step++)
                to->words[step][lane] = group.words[step];
            to->scales[lane] = group.scale;
            to->totals[0][lane] = (float)group.totals[0];
            to->totals[1][lane] = (float)group.totals[1];
            to->totals[2][lane] = (float)(group.totals[0] + group.totals[1]);
        }
    }
}

INLINE const char *codes_of_panel(const kernel_narrow *w, int64_t column) STREAMING {
    return w->codes + (w->first_lane + column) / NARROW_LANES * w->panel_bytes +
           NARROW_BYTES(w->storage, w->first_depth);
}

OUTLINED void spread_nibbles(const kernel_narrow *w, int64_t lanes, int64_t depth, char *to)
    STREAMING {
    for (int64_t j = 0; j < lanes; j += NARROW_LANES) {
        const char *from = codes_of_panel(w, j);
        for (int64_t p = 0; p < depth;
             p += HALF_STEPS, from += 2 * VECTOR_BYTES, to += QUAD_BYTES) {
            const pair lines = load_pair(from, svptrue_c8());
            const vector first = svget2(lines, 0), second = svget2(lines, 1);
            store_packed(to, svcreate4(nibbles(first, 0), nibbles(first, 1), nibbles(second, 0),
                                       nibbles(second, 1)));
        }
    }
}

ENTRY void pack_weights(const kernel_narrow *w, int64_t lanes, int64_t depth, char *panels) {
    __builtin_memcpy(panels, w, sizeof *w);
    if (w->storage == PYSME_STORE_I4) spread_nibbles(w, lanes, depth, panels + WEIGHTS_NOTE_BYTES);
}

INLINE void add_to_terms(vector rows, vector columns) STREAMING {
    outer_product(2, svptrue_b8(), rows, columns, ADD);
    outer_product(3, svptrue_b8(), rows, columns, ADD);
}

INLINE void add_half(const char *a, const char *left, const char *right) STREAMING {
    const quad x = load_packed(a), b0 = load_packed(left), b1 = load_packed(right);
    const svbool_t all = svptrue_b8();
#pragma unroll
    for (int step = 0; step < 4; step++) {
        const svint8_t rows = svreinterpret_s8(part(x, step));
        svsumopa_za32_m(2, all, all, rows, svreinterpret_u8(part(b0, step)));
        svsumopa_za32_m(3, all, all, rows, svreinterpret_u8(part(b1, step)));
    }
}

// The group of ZA that is rows r, r + 4, r + 8 and r + 12 of a tile. Given sixteen constants for
// the four registers that can name a group, Clang loses one of them in a loop. So it sees only two.
INLINE uint32_t group_of(const int tile, const int r) STREAMING {
    uint32_t base = r / 2 * 8;
    __asm__("" : "+r"(base));
    return base + r % 2 * 4 + tile;
}

INLINE void scale_terms(const kernel_narrow *w, int64_t panel, int64_t group, vector totals,
                        const int tile) STREAMING {
    const svfloat32_t scale = load_factors(w, w->scales, panel, group);
    const quad q0 = read_group(group_of(tile, 0)), q1 = read_group(group_of(tile, 1));
    const quad q2 = read_group(group_of(tile, 2)), q3 = read_group(group_of(tile, 3));
    tile == 2 ? svzero_mask_za(TILE_MASK(2)) : svzero_mask_za(TILE_MASK(3));
    if (w->shifts) {
        const svfloat32_t given = load_factors(w, w->shifts, panel, group);
        if (w->has_offsets)
            outer_product(tile, svptrue_b8(), totals, as_words(given), ADD);
        else
            outer_product(tile, svptrue_b8(), totals, as_words(svmul_x(svptrue_b8(), given, scale)),
                          SUBTRACT);
    }
    svmla_za32_vg1x4(group_of(tile, 0), as_floats(q0), scale);
    svmla_za32_vg1x4(group_of(tile, 1), as_floats(q1), scale);
    svmla_za32_vg1x4(group_of(tile, 2), as_floats(q2), scale);
    svmla_za32_vg1x4(group_of(tile, 3), as_floats(q3), scale);
}

INLINE void add_terms(const float *scales) STREAMING {
#pragma unroll
    for (int r = 0; r < 4; r++) {
        const svfloat32x4_t factors =
            svcreate4(svdup_f32(scales[r]), svdup_f32(scales[r + 4]), svdup_f32(scales[r + 8]),
                      svdup_f32(scales[r + 12]));
        svmla_za32_vg1x4(group_of(0, r), as_floats(read_group(group_of(2, r))), factors);
        svmla_za32_vg1x4(group_of(1, r), as_floats(read_group(group_of(3, r))), factors);
    }
}

// If the block ends after one panel of B, the second repeats it.
INLINE void multiply_tiles(const kernel_block *block, const packed_group *panel, int64_t j)
    STREAMING {
    const kernel_narrow *w = (const kernel_narrow *)block->b.panels;
    const int64_t depth = block->k, other = j + NARROW_LANES < block->n ? j + NARROW_LANES : j;
    const char *spread = block->b.panels + WEIGHTS_NOTE_BYTES;
    const bool is_spread = w->storage == PYSME_STORE_I4;
    const int64_t padded = ROUND_UP(depth, HALF_STEPS), steps = SEGMENT_STEPS(w);
    const char *left = is_spread ? spread + j * padded : codes_of_panel(w, j);
    const char *right = is_spread ? spread + other * padded : codes_of_panel(w, other);
    const vector one = splat(ONE_BITS);
    const vector centring = as_words(svcvt_f32_x(svptrue_b8(), svdup_s32(-w->code_offset)));
    svzero_za();
    for (int64_t p = 0; p < depth;) {
        const packed_group *a = panel + p / ROUNDED_STEPS;
        const int64_t group = (w->first_depth + p) / w->group_size;
        const int which = steps == HALF_STEPS ? p / HALF_STEPS % 2 : 2;
        const vector totals = load((const char *)a->totals[which], svptrue_b8());
        svzero_mask_za(TILE_MASK(2) | TILE_MASK(3));
        add_to_terms(one, splat(WHOLE_BITS));
        add_to_terms(totals, centring);
        for (const int64_t end = MIN(p + steps, depth); p < end; p += HALF_STEPS)
            add_half((const char *)a->words[(p & HALF_STEPS) / 4], left + p * NARROW_LANES,
                     right + p * NARROW_LANES);
        add_to_terms(one, splat(WHOLE_BITS | SIGN_BIT));
        scale_terms(w, (w->first_lane + j) / NARROW_LANES, group, totals, 2);
        scale_terms(w, (w->first_lane + other) / NARROW_LANES, group, totals, 3);
        add_terms(a->scales);
    }
    // Adding +0 turns a sum of -0 into +0.
    outer_product(0, svptrue_b8(), splat(0), splat(0), ADD);
    outer_product(1, svptrue_b8(), splat(0), splat(0), ADD);
}

OUTLINED void multiply_item(const kernel_block *block, char *c) STREAMING {
    const packed_group *panel = (const packed_group *)block->a.panels;
    for (int64_t i = 0; i < block->m;
         i += NARROW_LANES, panel += CEIL_DIV(block->k, ROUNDED_STEPS)) {
        for (int64_t j = 0; j < block->n; j += 2 * NARROW_LANES) {
            multiply_tiles(block, panel, j);
            const int64_t bytes = MIN(block->n - j, 2 * NARROW_LANES) * WORD_BYTES;
            for (int64_t r = 0; r < MIN(block->m - i, NARROW_LANES); r++)
                store_row(0, 2, r, c + (i + r) * block->c_stride + j * WORD_BYTES, bytes);
        }
    }
}

ENTRY void enter_and_multiply(const kernel_block *block, char *c) { multiply_item(block, c); }

// The core packs first, while ZA is still off.
static void block(const kernel_block *block) {
    kernel_operand a = block->a;
    for (int64_t item = 0; item < block->batch; item++, a.data += a.batch_stride) {
        if (a.state == OPERAND_TO_PACK) pack_rows(SIDE_A, &a, block->m, block->k);
        enter_and_multiply(block, block->c + item * block->c_batch_stride);
    }
}

HIDDEN void KERNEL_NAME(kernel *entries) {
    entries->multiply = (kernel_multiplier){
        ROUNDING_TYPES,
        .mr = NARROW_LANES,
        .nr = 4 * NARROW_LANES,
        // Scaling each segment's terms takes over twice as long as their outer products.
        .extra_percent = 250,
        .packed_bytes = packed_bytes,
        .pack = pack_rows,
        .block = LANES == NARROW_LANES ? block : nullptr,
    };
    entries->move.pack_narrow = pack_weights;
}
