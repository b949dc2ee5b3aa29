// The end of a layer: bias, activation, residual and rounding, in one pass over the sums.
#pragma once

#include "../base/any_type.h"
#include "activation.h"

// A row is taken in strips this long, so that each stage is a short loop of its own over L1.
#define STRIP_VECTORS 16

// Adds `count` elements to a strip, or with `replaces`, loads them.
INLINE void take_elements(vector strip[], const char *from, int type, int64_t stride, int64_t count,
                          const bool replaces) {
    int64_t v = 0;
#pragma nounroll
    for (; type == SUM_TYPE && stride == SUM_BYTES && v < count / LANES; v++)
        strip[v] =
            replaces ? load(from + v * VECTOR_BYTES) : strip[v] + load(from + v * VECTOR_BYTES);
#pragma nounroll
    for (; v * LANES < count; v++) {
        const vector x =
            load_any(from + v * LANES * stride, type, stride, MIN(count - v * LANES, LANES));
        strip[v] = replaces ? x : strip[v] + x;
    }
}

INLINE void put_elements(const vector strip[], char *to, int type, int64_t stride, int64_t count) {
    int64_t v = 0;
#pragma nounroll
    for (; type == SUM_TYPE && stride == SUM_BYTES && v < count / LANES; v++)
        store(to + v * VECTOR_BYTES, strip[v]);
#pragma nounroll
    for (; v * LANES < count; v++)
        store_any(to + v * LANES * stride, strip[v], type, stride, MIN(count - v * LANES, LANES));
}

INLINE void activate_as(vector strip[], int64_t vectors, const int activation) {
#pragma nounroll
    for (int64_t v = 0; v < vectors; v += BUNDLE_VECTORS)
        *(bundle *)&strip[v] = activated(*(bundle *)&strip[v], activation);
}

static void activate(vector strip[], int64_t vectors, int activation) {
    for (int64_t v = vectors; v % BUNDLE_VECTORS; v++) strip[v] = splat(0);
    switch (activation) {
    case PYSME_RELU: return activate_as(strip, vectors, PYSME_RELU);
    case PYSME_GELU: return activate_as(strip, vectors, PYSME_GELU);
    case PYSME_GELU_TANH: return activate_as(strip, vectors, PYSME_GELU_TANH);
    case PYSME_SILU: return activate_as(strip, vectors, PYSME_SILU);
    }
}

static void layer(const kernel_layer *given) {
    const kernel_layer job = *given;
    for (int64_t i = 0; i < job.rows; i++) {
        for (int64_t j = 0; j < job.columns; j += STRIP_VECTORS * LANES) {
            const int64_t count = MIN(job.columns - j, STRIP_VECTORS * LANES);
            const int64_t at = i * job.to.row_stride + j * job.to.column_stride;
            vector strip[STRIP_VECTORS];
            if (job.sums)
                take_elements(strip, job.sums + i * job.sums_stride + j * SUM_BYTES, SUM_TYPE,
                              SUM_BYTES, count, true);
            else
                __builtin_memset(strip, 0, sizeof strip);
            if (job.bias.data)
                take_elements(strip,
                              job.bias.data + i * job.bias.row_stride + j * job.bias.column_stride,
                              job.bias_type, job.bias.column_stride, count, false);
            activate(strip, CEIL_DIV(count, LANES), job.activation);
            if (job.residual)
                take_elements(strip, job.residual + at, job.to_type, job.to.column_stride, count,
                              false);
            put_elements(strip, job.to.data + at, job.to_type, job.to.column_stride, count);
        }
    }
}
