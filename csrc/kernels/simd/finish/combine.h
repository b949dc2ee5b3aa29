// A real block of sums, spread over the parts of a complex result.
#pragma once

#include "../move/parts.h"

INLINE void put_some_parts(char *to, vector sums, vector factors, int64_t count, bool adds) {
    const vector doubled[2] = {SHUFFLE(sums, sums, ZIP_WORDS, 0),
                               SHUFFLE(sums, sums, ZIP_WORDS, LANES / 2)};
#pragma unroll
    for (int half = 0; half < 2; half++, to += VECTOR_BYTES) {
        const int64_t bytes = bytes_in_half(count, half);
        const vector old = adds ? load_bytes(to, bytes) : splat(0);
        store_bytes(to, multiply_add(old, factors, doubled[half]), bytes);
    }
}

static void put_parts(const kernel_parts *given, bool adds) {
    const kernel_parts job = *given;
    const vector factors = factors_of(&job);
    for (int64_t i = 0; i < job.rows; i++) {
        const char *from = job.real + i * job.real_stride;
        char *to = job.complex + i * job.complex_stride;
        int64_t left = job.columns;
        for (; left >= LANES; left -= LANES, from += VECTOR_BYTES, to += 2 * VECTOR_BYTES)
            put_some_parts(to, load(from), factors, LANES, adds);
        if (left > 0) put_some_parts(to, load_bytes(from, left * SUM_BYTES), factors, left, adds);
    }
}
