// Finds the few scores of a row that reach a threshold.
#pragma once

#include "../base/select.h"

// So many scores share one branch, and one word of bits.
#define SIFT_SCORES 32
#define LANE_BIT(i, first) (whole)(1u << ((first) + (i)))

// No score is a NaN, so each machine's own instruction will do.
INLINE vector higher(vector x, vector y) {
#ifdef __aarch64__
    return __builtin_elementwise_maximum(x, y);
#else
    return larger(x, y);
#endif
}

INLINE int64_t sift_scores(const float *sums, const float *terms, int64_t count, float threshold,
                           int32_t *places, const bool has_terms) {
    int64_t found = 0, j = 0;
    for (; j + SIFT_SCORES <= count; j += SIFT_SCORES) {
        vector scores[SIFT_SCORES / LANES], best = {};
#pragma unroll
        for (int v = 0; v < SIFT_SCORES / LANES; v++) {
            scores[v] = load((const char *)(sums + j + v * LANES));
            if (has_terms) scores[v] += load((const char *)(terms + j + v * LANES));
            best = v ? higher(scores[v], best) : scores[v];
        }
        if (__builtin_expect(!anywhere(best >= threshold), true)) continue;
        wholes bits = {};
#pragma unroll
        for (int v = 0; v < SIFT_SCORES / LANES; v++)
            bits |= (scores[v] >= threshold) & (wholes){EACH_LANE(LANE_BIT, v * LANES)};
        for (uint32_t left = __builtin_reduce_or(bits); left; left &= left - 1)
            places[found++] = (int32_t)j + __builtin_ctz(left);
    }
#pragma nounroll
    for (; j < count; j++)
        if (sums[j] + (has_terms ? terms[j] : 0) >= threshold) places[found++] = (int32_t)j;
    return found;
}

static int64_t sift(const float *sums, const float *terms, int64_t count, float threshold,
                    int32_t *places) {
    if (terms) return sift_scores(sums, terms, count, threshold, places, true);
    return sift_scores(sums, nullptr, count, threshold, places, false);
}
