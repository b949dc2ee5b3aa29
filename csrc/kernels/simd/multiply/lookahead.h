// Prefetching that is spread through the tile loops, so that memory works while the core
// multiplies.
#pragma once

#include "../base/vector.h"

// The tile loop stops for a few prefetches after this many steps.
#define STEPS_A_BURST 16
// One long run is fetched as this many, since the hardware's prefetcher works on each page apart.
#define STREAMS 8

typedef struct {
    kernel_ahead now, then;
    int64_t at;            // bytes into the first line of `now`
    int64_t lines_a_burst; // cache lines
    int64_t apart;         // if not 0, `now` stands for STREAMS runs that lie this far apart
} lookahead;

// Paced to finish in about `steps` steps of the tile loop.
INLINE lookahead look_ahead(kernel_ahead first, kernel_ahead second, int64_t steps) {
    const bool is_one_run = first.lines == 1 && second.lines == 0;
    if (is_one_run) first.bytes /= STREAMS;
    const int64_t apart = is_one_run ? first.bytes : 0;
    // Whole cache lines, wherever a run begins.
    first.bytes += CACHE_LINE - 1;
    second.bytes += CACHE_LINE - 1;
    const int64_t all_lines = first.lines * CEIL_DIV(first.bytes, CACHE_LINE) +
                              second.lines * CEIL_DIV(second.bytes, CACHE_LINE);
    return (lookahead){first, second, 0,
                       CLAMP(CEIL_DIV(all_lines * STEPS_A_BURST, steps), 1, 4 * STEPS_A_BURST),
                       apart};
}

INLINE void prefetch_burst(lookahead *ahead) {
    kernel_ahead *now = &ahead->now;
    for (int64_t left = ahead->lines_a_burst * CACHE_LINE; left > 0 && now->lines > 0;) {
        const int64_t end = MIN(ahead->at + left, now->bytes);
        int64_t at = ahead->at;
#pragma nounroll
        for (; ahead->apart && at < end; at += CACHE_LINE) {
#pragma unroll
            for (int i = 0; i < STREAMS; i++) prefetch_far(now->data + at + i * ahead->apart);
        }
#pragma nounroll
        for (; at < end; at += CACHE_LINE) prefetch_far(now->data + at);
        left -= at - ahead->at;
        ahead->at = at < now->bytes ? at : 0;
        if (at < now->bytes) return;
        now->data += now->stride;
        if (--now->lines > 0) continue;
        // Field by field: a copy of the whole would take a vector register from the tile.
        now->data = ahead->then.data, now->stride = ahead->then.stride;
        now->lines = ahead->then.lines, now->bytes = ahead->then.bytes;
        ahead->then.lines = 0;
    }
}
