// Copies that convert from another real type on the way.
#pragma once

#include "../base/any_type.h"

// A block is widened just before its use, so the rows that are asked for are often the next one's.
#define WIDENING_ROWS_AHEAD 8

INLINE void widen_rows(const kernel_copy job, const int type) {
    const int64_t bytes = type_bytes(type), step = job.from.column_stride;
    for (int64_t i = 0; i < job.rows; i++) {
        const char *from = job.from.data + i * job.from.row_stride;
        char *to = job.to.data + i * job.to.row_stride;
        int64_t j = 0;
#pragma unroll 2
        for (; step == bytes && j + LANES <= job.columns; j += LANES) {
            prefetch_far(from + j * bytes + WIDENING_ROWS_AHEAD * job.from.row_stride);
            store(to + j * SUM_BYTES, load_whole(from + j * bytes, type));
        }
        // The last vector goes over some elements again.
        if (step == bytes && j > 0) {
            j = job.columns - LANES;
            store(to + j * SUM_BYTES, load_whole(from + j * bytes, type));
            continue;
        }
#pragma nounroll
        for (; j < job.columns; j += LANES) {
            const int64_t count = MIN(job.columns - j, LANES);
            store_bytes(to + j * SUM_BYTES, load_any(from + j * step, type, step, count),
                        count * SUM_BYTES);
        }
    }
}

static void convert(const kernel_copy *job, uint8_t from_type) {
    switch (from_type) {
    case PYSME_F16: return widen_rows(*job, PYSME_F16);
    case PYSME_BF16: return widen_rows(*job, PYSME_BF16);
    case PYSME_I8: return widen_rows(*job, PYSME_I8);
    case PYSME_U8: return widen_rows(*job, PYSME_U8);
    default: return widen_rows(*job, SUM_BYTES == 4 ? PYSME_F64 : PYSME_F32);
    }
}
