// Reading narrow weights. With 512-bit vectors, a row of their panel is one vector.
#pragma once

#include "za.h"

// Sixteen 16-bit floats, each in the low end of a word.
INLINE vector load_halves(const char *from) STREAMING {
    return svld1uh_u32(svptrue_b8(), (const uint16_t *)from);
}

// Of one panel and one group, from among the scales or the shifts.
INLINE svfloat32_t load_factors(const kernel_narrow *w, const char *all, int64_t panel,
                                int64_t group) STREAMING {
    const char *from = all + panel * w->factor_panel_bytes;
    if (w->factor_type == PYSME_F32)
        return svld1(svptrue_b8(), (const float *)from + group * NARROW_LANES);
    const vector halves = load_halves(from + group * 2 * NARROW_LANES);
    return svcvt_f32_x(svptrue_b8(), svreinterpret_f16(halves));
}

// The first or the second four steps of a line of int4, a byte each.
INLINE vector nibbles(vector line, const int half) STREAMING {
    const svuint8_t bytes = svreinterpret_u8(line);
    return as_words(half ? svlsr_x(svptrue_b8(), bytes, 4) : svand_x(svptrue_b8(), bytes, 15));
}

INLINE quad four_times(vector v) STREAMING { return svcreate4(v, v, v, v); }
