// Prefetching into L2, which the core does while the unit works. It goes in the order of memory,
// because a walk down a strip gets half the bandwidth when the stride is a multiple of 4 KB.
#pragma once

#include "za.h"

typedef struct {
    const char *data;
    int64_t stride, lines, bytes, at;
    int64_t rate; // bytes for every four steps of multiplying
} lookahead;

INLINE lookahead look_ahead(const char *data, int64_t stride, int64_t lines, int64_t bytes)
    STREAMING {
    if (stride == bytes && lines > 1) bytes *= lines, lines = 1;
    // From the start of the first cache line, so that an unaligned run is covered to its end.
    const int64_t lead =
        lines > 1 && stride % CACHE_LINE ? CACHE_LINE - 1 : (int64_t)((uintptr_t)data % CACHE_LINE);
    return (lookahead){data, stride, lines, bytes + lead, 0, 0};
}

// Up to `bytes` more of the present run, in pairs of cache lines.
INLINE void prefetch_more(lookahead *ahead, int64_t bytes) STREAMING {
    if (ahead->lines <= 0) return;
    const int64_t end = MIN(ahead->at + bytes, ahead->bytes);
    int64_t at = ahead->at;
    for (; at + CACHE_LINE < end; at += 2 * CACHE_LINE) prefetch_quad(ahead->data + at);
    if (at < end) __builtin_prefetch(ahead->data + at, 0, 2);
    ahead->at = end;
    if (end < ahead->bytes) return;
    ahead->at = 0;
    ahead->data += ahead->stride;
    ahead->lines--;
}

// The same, but going on into the next runs.
INLINE void prefetch_at_least(lookahead *ahead, int64_t bytes) STREAMING {
    while (bytes > 0 && ahead->lines > 0) {
        const int64_t left_in_run = ahead->bytes - ahead->at;
        prefetch_more(ahead, bytes);
        bytes -= left_in_run;
    }
}

INLINE void prefetch_rest(lookahead *ahead) STREAMING {
    while (ahead->lines > 0) prefetch_more(ahead, ahead->bytes);
}
