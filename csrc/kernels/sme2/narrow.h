// Narrow weights, widened into panels of float32. With 512-bit vectors, a row of their panel
// becomes one vector. The arithmetic is done in ZA, where it is eight times as fast as in Z
// registers.
#pragma once

#include "pack.h"

#define WITH_TABLE STREAMING __arm_in("zt0")
// Widening goes eight steps at a time, which is one vector of int4.
#define EIGHT_STEPS_BYTES(storage) NARROW_BYTES(storage, 8)
#define HALF_ONE 0x3c00
#define BFLOAT_ONE 0x3f80
// As a float, this plus a small integer is 2^23 plus that integer.
#define TWO_TO_23_BITS 0x4b000000

// The numbers 0 to 15 in float16, each in a word of its own, as ZT0 holds them.
static const uint32_t NIBBLES[16] = {0,      0x3c00, 0x4000, 0x4200, 0x4400, 0x4500,
                                     0x4600, 0x4700, 0x4800, 0x4880, 0x4900, 0x4980,
                                     0x4a00, 0x4a80, 0x4b00, 0x4b80};

// Row `row` of a panel, an element in the low end of each word.
INLINE vector load_spread(const char *from, int row, const int storage) STREAMING {
    if (storage == PYSME_STORE_I8)
        return svld1ub_u32(svptrue_b8(), (const uint8_t *)from + row * NARROW_LANES);
    return svld1uh_u32(svptrue_b8(), (const uint16_t *)from + row * NARROW_LANES);
}

INLINE quad load_four_rows(const char *from, int first, const int storage) STREAMING {
    return svcreate4(load_spread(from, first, storage), load_spread(from, first + 1, storage),
                     load_spread(from, first + 2, storage), load_spread(from, first + 3, storage));
}

INLINE svfloat32_t load_factors(const char *from, int type) STREAMING {
    if (type == PYSME_F32) return svld1(svptrue_b8(), (const float *)from);
    return svcvt_f32_x(svptrue_b8(), svreinterpret_f16(load_spread(from, 0, PYSME_STORE_F16)));
}

// Multiplying by one widens. The odd halves, which are zeros, go to the next group of ZA.
INLINE void widen_floats(const char *from, char *to, int64_t steps, const int storage) STREAMING {
    for (int group = 0; steps > 0; steps -= 4, to += QUAD_BYTES, group = (group + 2) % 16) {
        const quad rows = load_four_rows(from, 0, storage);
        from += EIGHT_STEPS_BYTES(storage) / 2;
        write_group(group, negative_zeros());
        if (storage == PYSME_STORE_F16)
            svmla_za32_vg2x4(group, svreinterpret_f16(rows), svreinterpret_f16(splat(HALF_ONE)));
        else
            svmla_za32_vg2x4(group, svreinterpret_bf16(rows),
                             svreinterpret_bf16(splat(BFLOAT_ONE)));
        store_packed(to, read_group(group));
    }
}

// Group `group` of ZA holds four vectors of codes, and group + 2 holds zeros.
INLINE quad scaled_codes(int group, svfloat32_t shift, svfloat32_t scale) STREAMING {
    const vector one = splat(ONE_BITS);
    svmla_za32_vg1x4(group, as_floats(svcreate4(one, one, one, one)), shift);
    svmla_za32_vg1x4(group + 2, as_floats(read_group(group)), scale);
    return read_group(group + 2);
}

// Eight steps, or the first four of them.
INLINE void widen_codes(const char *from, char *to, int group, bool is_whole, svfloat32_t shift,
                        svfloat32_t scale, const int storage) WITH_TABLE {
    if (storage == PYSME_STORE_I8) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            svadd_write_za32_vg1x4(group + half, load_four_rows(from, 4 * half, storage),
                                   splat(TWO_TO_23_BITS));
            if (half == 0 || is_whole)
                store_packed(to + half * QUAD_BYTES, scaled_codes(group + half, shift, scale));
        }
        return;
    }
    // Each word now holds the codes of two steps, and a dot product picks one of them.
    const svfloat16x4_t pairs =
        svluti4_lane_zt_f16_x4(0, svld1(svptrue_b8(), (const uint8_t *)from), 0);
#pragma unroll
    for (int odd = 0; odd < 2; odd++) {
        svdot_za32_vg1x4(group + odd, pairs, svreinterpret_f16(splat(HALF_ONE << 16 * odd)));
        const quad values = scaled_codes(group + odd, shift, scale);
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (i < 2 || is_whole)
                svst1(svptrue_b8(), (word *)(to + (2 * i + odd) * VECTOR_BYTES), part(values, i));
    }
}

INLINE void widen_panel(const kernel_narrow *w, int64_t panel, int64_t depth, char *to,
                        const int storage) WITH_TABLE {
    const char *from = w->codes + panel * w->panel_bytes + NARROW_BYTES(storage, w->first_depth);
    if (storage < PYSME_STORE_I8) return widen_floats(from, to, depth, storage);
    const int64_t end = w->first_depth + depth, group_size = w->group_size;
    const int64_t factor_bytes = NARROW_LANES * (w->factor_type == PYSME_F32 ? 4 : 2);
    const int excess = w->code_offset + (storage == PYSME_STORE_I8 ? 1 << 23 : 0);
    const svfloat32_t no_shift = svcvt_f32_x(svptrue_b8(), svdup_s32(-excess));
    int free_group = 0;
    for (int64_t p = w->first_depth, index = p / group_size; p < end; index++) {
        const int64_t at = panel * w->factor_panel_bytes + index * factor_bytes;
        const svfloat32_t scale = load_factors(w->scales + at, w->factor_type);
        svfloat32_t shift = no_shift;
        if (w->zero_points)
            shift = svsub_x(svptrue_b8(), shift, load_factors(w->zero_points + at, w->factor_type));
        for (const int64_t stop = MIN((index + 1) * group_size, end); p < stop; p += 8) {
            if (free_group == 0) svzero_za();
            widen_codes(from, to, free_group, end - p > 4, shift, scale, storage);
            free_group = (free_group + 4) % 16;
            from += EIGHT_STEPS_BYTES(storage);
            to += 2 * QUAD_BYTES;
        }
    }
}

OUTLINED void widen_panels(const kernel_narrow *w, int64_t lanes, int64_t depth, char *to)
    STREAMING __arm_out("zt0") {
    svldr_zt(0, NIBBLES);
    for (int64_t j = 0; j < lanes; j += NARROW_LANES, to += PANEL_BYTES(depth)) {
        const int64_t panel = (w->first_lane + j) / NARROW_LANES;
        if (w->storage == PYSME_STORE_F16)
            widen_panel(w, panel, depth, to, PYSME_STORE_F16);
        else if (w->storage == PYSME_STORE_BF16)
            widen_panel(w, panel, depth, to, PYSME_STORE_BF16);
        else if (w->storage == PYSME_STORE_I8)
            widen_panel(w, panel, depth, to, PYSME_STORE_I8);
        else
            widen_panel(w, panel, depth, to, PYSME_STORE_I4);
    }
}

__arm_new("za", "zt0") static void pack_narrow_weights(const kernel_narrow *w, int64_t lanes,
                                                       int64_t depth, char *panels) {
    widen_panels(w, lanes, depth, panels);
}
