// A real block made from the parts of a complex one.
#pragma once

#include "../base/vector.h"

// The factor for real parts in the even lanes, and the one for imaginary parts in the odd lanes.
INLINE vector factors_of(const kernel_parts *job) {
    return SHUFFLE(splat((sum)job->factors[0]), splat((sum)job->factors[1]), ODD_FROM_SECOND, 0);
}

// `count` complex elements fill up to two vectors. These are the bytes in vector `half`.
INLINE int64_t bytes_in_half(int64_t count, int half) {
    return CLAMP(2 * count - half * LANES, 0, LANES) * SUM_BYTES;
}

INLINE void take_some_parts(char *to, const char *from, vector factors, int64_t count) {
    const vector low = factors * load_bytes(from, bytes_in_half(count, 0));
    const vector high = factors * load_bytes(from + VECTOR_BYTES, bytes_in_half(count, 1));
    store_bytes(to, SHUFFLE(low, high, EVERY_OTHER, 0) + SHUFFLE(low, high, EVERY_OTHER, 1),
                count * SUM_BYTES);
}

static void take_parts(const kernel_parts *given) {
    const kernel_parts job = *given;
    const vector factors = factors_of(&job);
    for (int64_t i = 0; i < job.rows; i++) {
        const char *from = job.complex + i * job.complex_stride;
        char *to = job.real + i * job.real_stride;
        int64_t left = job.columns;
        for (; left >= LANES; left -= LANES, from += 2 * VECTOR_BYTES, to += VECTOR_BYTES) {
            // The rows of a block are too short for the hardware's prefetcher to get going.
            prefetch_far(from + job.complex_stride);
            prefetch_far(from + job.complex_stride + VECTOR_BYTES);
            take_some_parts(to, from, factors, LANES);
        }
        if (left > 0) take_some_parts(to, from, factors, left);
    }
}
