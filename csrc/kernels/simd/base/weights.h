// Where a vector of narrow weights lies.
#pragma once

#include "any_type.h"

INLINE const char *codes_of_lane(const kernel_narrow *w, uint64_t lane, const int storage) {
    return w->codes + lane / NARROW_LANES * w->panel_bytes +
           lane % NARROW_LANES * (storage >= PYSME_STORE_I8 ? 4 : 2);
}

// Among the scales, and among the shifts.
INLINE int64_t factors_of_lane(const kernel_narrow *w, uint64_t lane) {
    return lane / NARROW_LANES * w->factor_panel_bytes +
           lane % NARROW_LANES * type_bytes(w->factor_type);
}

INLINE vector load_factors(const char *from, int type) {
    if (type == PYSME_F16) return load_whole(from, PYSME_F16);
    return load_whole(from, SUM_BYTES == 8 && type == PYSME_F64 ? PYSME_F64 : PYSME_F32);
}

// Each panel is a stream, which is prefetched some way ahead and then on into the next tile's.
typedef struct {
    int64_t lead, last_row, next_tile;
} weights_lead;

INLINE weights_lead lead_of(const kernel_narrow *w, int64_t depth, int64_t lead, int64_t panels,
                            const int storage) {
    const int64_t depth_bytes = NARROW_BYTES(storage, depth);
    lead = MIN(lead, depth_bytes);
    return (weights_lead){lead, NARROW_BYTES(storage, w->first_depth + depth) - lead,
                          panels * w->panel_bytes - depth_bytes + lead};
}

// `row` is in bytes.
INLINE int64_t ahead_of(const weights_lead *lead, int64_t row) {
    return row < lead->last_row ? lead->lead : lead->next_tile;
}
