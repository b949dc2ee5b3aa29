// A loop of nothing but multiply-adds, which shows the most that a core can do.
#pragma once

#include "../base/vector.h"

static int64_t peak(int64_t rounds) {
    volatile sum opaque = 0;
    vector sums[TILE_ROWS * TILE_VECTORS];
#pragma unroll
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) sums[i] = splat(opaque);
    const vector factor = splat(opaque);
    for (int64_t round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
            sums[i] = dot_add(sums[i], sums[i], factor);
    }
#pragma unroll
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) opaque = add_lanes(sums[i]);
    return rounds * TILE_ROWS * TILE_VECTORS * LANES * GROUP * 2;
}
