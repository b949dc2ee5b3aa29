// Narrow weights, widened into panels of float32. The arithmetic is done in ZA, where it is eight
// times as fast as in Z registers.
#pragma once

#include "pack.h"
#include "weights.h"

#define HALF_ONE 0x3c00
#define BFLOAT_ONE 0x3f80
// As a float, this plus a small integer is 2^23 plus that integer.
#define TWO_TO_23_BITS 0x4b000000

// Four vectors are one operand. Made from a scalar, they would be copied anew at each use.
#define FOUR_WORDS(x) x, x, x, x
#define VECTOR_OF(x) FOUR_WORDS(x), FOUR_WORDS(x), FOUR_WORDS(x), FOUR_WORDS(x)
static const word EACH_BYTE[] = {VECTOR_OF(1), VECTOR_OF(1 << 8), VECTOR_OF(1 << 16),
                                 VECTOR_OF(1 << 24)};
static const word TWOS_TO_23[] = {VECTOR_OF(TWO_TO_23_BITS), VECTOR_OF(TWO_TO_23_BITS),
                                  VECTOR_OF(TWO_TO_23_BITS), VECTOR_OF(TWO_TO_23_BITS)};

// Multiplying by one widens. The odd halves, which are zeros, go to the next group of ZA.
INLINE void widen_floats(const char *from, char *to, int64_t steps, const int storage) STREAMING {
    const int64_t row = NARROW_BYTES(storage, 1);
    for (int group = 0; steps > 0; steps -= 4, to += QUAD_BYTES, group = (group + 2) % 16) {
        const quad rows = svcreate4(load_halves(from), load_halves(from + row),
                                    load_halves(from + 2 * row), load_halves(from + 3 * row));
        from += 4 * row;
        write_group(group, negative_zeros());
        if (storage == PYSME_STORE_F16)
            svmla_za32_vg2x4(group, svreinterpret_f16(rows), svreinterpret_f16(splat(HALF_ONE)));
        else
            svmla_za32_vg2x4(group, svreinterpret_bf16(rows),
                             svreinterpret_bf16(splat(BFLOAT_ONE)));
        store_packed(to, read_group(group));
    }
}

// Four steps, whose codes are the bytes of each word. A dot product picks out one for each step.
// Group `group` + 2 of ZA holds what is added to the weights, and the shift is in units of 2^23.
INLINE void widen_codes(vector codes, char *to, int group, quad picks, quad large,
                        svfloat32_t shift, svfloat32_t scale) STREAMING {
    write_group(group, large);
    svdot_za32_vg1x4(group, svreinterpret_u8(picks), svreinterpret_u8(codes));
    svmla_za32_vg1x4(group, as_floats(large), shift);
    svmla_za32_vg1x4(group + 2, as_floats(read_group(group)), scale);
    store_packed(to, read_group(group + 2));
}

INLINE void widen_panel(const kernel_narrow *w, int64_t panel, int64_t depth, char *to,
                        const int storage) STREAMING {
    const char *from = w->codes + panel * w->panel_bytes + NARROW_BYTES(storage, w->first_depth);
    if (storage < PYSME_STORE_I8) return widen_floats(from, to, depth, storage);
    const int64_t end = w->first_depth + depth, group_size = w->group_size;
    // The last bit of 1 is worth 2^-23.
    const svfloat32_t no_shift = as_floats(splat(SIGN_BIT | ONE_BITS | w->code_offset));
    const quad picks = load_packed((const char *)EACH_BYTE),
               large = load_packed((const char *)TWOS_TO_23);
    int free_group = 0;
    for (int64_t p = w->first_depth, index = p / group_size; p < end; index++) {
        const svfloat32_t scale = load_factors(w, w->scales, panel, index);
        svfloat32_t shift = no_shift, given = no_shift;
        if (w->shifts) given = load_factors(w, w->shifts, panel, index);
        if (w->shifts && !w->has_offsets) shift = svmls_x(svptrue_b8(), shift, given, 0x1p-23f);
        for (const int64_t stop = MIN((index + 1) * group_size, end); p < stop; p += 8) {
            if (free_group == 0) svzero_za();
#pragma unroll
            for (int half = 0; half < 2; half++) {
                if (half && end - p <= 4) break;
                const bool is_int4 = storage == PYSME_STORE_I4;
                const vector line = load(from + !is_int4 * half * VECTOR_BYTES, svptrue_b8());
                if (w->has_offsets) write_group(free_group + half + 2, four_times(as_words(given)));
                widen_codes(is_int4 ? nibbles(line, half) : line, to + half * QUAD_BYTES,
                            free_group + half, picks, large, shift, scale);
            }
            free_group = (free_group + 4) % 16;
            from += NARROW_BYTES(storage, 8);
            to += 2 * QUAD_BYTES;
        }
    }
}

OUTLINED void widen_panels(const kernel_narrow *w, int64_t lanes, int64_t depth, char *to)
    STREAMING {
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

ENTRY void pack_narrow_weights(const kernel_narrow *w, int64_t lanes, int64_t depth, char *panels) {
    widen_panels(w, lanes, depth, panels);
}
