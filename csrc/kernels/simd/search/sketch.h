// Sketches of vectors, with the bounds on their scores.
#pragma once

#include "../base/any_type.h"
#include "../base/select.h"

// Rows, or vectors of columns, whose sums grow side by side.
#define SKETCH_SUMS 4
// Enough to cover one trip to memory.
#define SKETCH_LEAD_BYTES 2048

typedef struct {
    vector squares, products;
} sketch_sums;

// A float64 vector meets the centre before it is rounded, so that nothing is lost far from 0.
INLINE vector centred(const char *from, const char *centre, bool is_repeated, const int type) {
    if (type != PYSME_F64)
        return load_whole(from, type) - (is_repeated ? broadcast(centre) : load(centre));
    const doubles x = UNALIGNED(doubles, from);
    return CONVERT(is_repeated ? x - *(const double *)centre : x - UNALIGNED(doubles, centre),
                   vector);
}

// Writes what is known of the LANES vectors from `first` on. Returns the factors that their
// sketches need, with 0 for one that cannot be ranked.
INLINE vector judge(const kernel_sketch *job, int64_t first, sketch_sums sums) {
    // Twice the worst rounding error of a product or a sum of squares, in any order of terms.
    const float error = (float)(job->width + 16) * 0x1p-23f;
    const float underflow = (float)job->width * 0x1p-120f;
    const bool is_cosine = job->metric == PYSME_COSINE;
    const vector squares = sums.squares;
    const wholes is_ranked = (squares < 0x1p120f) & (squares >= (is_cosine ? 0x1p-100f : 0));
    const vector slack = is_cosine                  ? splat(error)
                         : job->metric == PYSME_DOT ? error * square_root(squares + underflow)
                                                    : error * squares + underflow;
    const vector term = job->metric < PYSME_COSINE ? slack - squares / 2 : slack;
    const vector factor = is_cosine ? 1 / square_root(squares) : splat(1);
    store((char *)(job->slacks + first), where(is_ranked, slack, splat(__builtin_inff())));
    store((char *)(job->terms + first), where(is_ranked, term, splat(__builtin_inff())));
    if (job->query)
        store((char *)(job->products + first), where(is_ranked, sums.products * factor, splat(0)));
    return where(is_ranked, factor, splat(0));
}

INLINE vector scaled(vector sketch, vector factor) {
    return where(factor != 0, sketch * factor, splat(0));
}

// Adjacent rows share pages, which defeats a prefetcher that follows one stream in each. So these
// lie `apart`. Rows past the last repeat it.
INLINE void sketch_some_rows(const kernel_sketch *job, int64_t first, int64_t apart,
                             sketch_sums sums[SKETCH_SUMS], const int type, const bool stores) {
    const int64_t bytes = type_bytes(type), last = job->width - LANES;
    const int64_t lead = CEIL_DIV(SKETCH_LEAD_BYTES, job->width * bytes);
    // The last vector goes over some elements again, and leaves them out of the sums.
#pragma nounroll
    for (int64_t next = 0; next < job->width; next += LANES) {
        const int64_t p = MIN(next, last);
        const wholes is_new = (wholes){EACH_LANE(LANE_NUMBER, 0)} >= (whole)(next - p);
#pragma unroll
        for (int r = 0; r < SKETCH_SUMS; r++) {
            const int64_t row = MIN(first + r * apart, job->count - 1);
            const char *from = job->from + row * job->from_stride + p * bytes;
            prefetch_near(from + lead * job->from_stride);
            vector x = centred(from, job->centre + p * MAX(bytes, 4), false, type);
            if (stores) store(job->to + (first + r * apart) * job->to_stride + p * SUM_BYTES, x);
            x = (vector)((wholes)x & is_new);
            sums[r].squares = multiply_add(sums[r].squares, x, x);
            if (!stores)
                sums[r].products =
                    multiply_add(sums[r].products, x, load((const char *)(job->query + p)));
        }
    }
}

static void scale_rows(const kernel_sketch *job, int64_t first, vector factors) {
    for (int64_t r = 0; r < MIN(job->count - first, LANES); r++) {
        char *row = job->to + (first + r) * job->to_stride;
        char *last = row + (job->width - LANES) * SUM_BYTES;
        const vector factor = splat(factors[r]), end = scaled(load(last), factor);
        for (; row < last; row += VECTOR_BYTES) store(row, scaled(load(row), factor));
        store(last, end);
    }
}

FOR_EACH_SHAPE void sketch_rows(const kernel_sketch job, const int type, const bool stores) {
    const int64_t apart = ROUND_UP(CEIL_DIV(job.count, SKETCH_SUMS), LANES);
    for (int64_t first = 0; first < apart; first += LANES) {
        vector squares[SKETCH_SUMS][LANES], products[SKETCH_SUMS][LANES];
#pragma nounroll
        for (int i = 0; i < MIN(job.count - first, LANES); i++) {
            sketch_sums sums[SKETCH_SUMS] = {};
            sketch_some_rows(&job, first + i, apart, sums, type, stores);
#pragma unroll
            for (int r = 0; r < SKETCH_SUMS; r++)
                squares[r][i] = sums[r].squares, products[r][i] = sums[r].products;
        }
        for (int64_t i = job.count - first; i < LANES; i++)
            squares[0][i] = products[0][i] = splat(0);
#pragma nounroll
        for (int64_t r = 0, row = first; r < SKETCH_SUMS && row < job.count; r++, row += apart) {
            add_up_lanes(squares[r], LANES);
            if (!stores) add_up_lanes(products[r], LANES);
            const vector factors = judge(&job, row, (sketch_sums){squares[r][0], products[r][0]});
            if (stores && anywhere(factors != 1)) scale_rows(&job, row, factors);
        }
    }
}

FOR_EACH_SHAPE void sketch_columns(const kernel_sketch job, const int type, const bool stores) {
    const int64_t bytes = type_bytes(type);
    for (int64_t first = 0; first < job.count; first += SKETCH_SUMS * LANES) {
        sketch_sums sums[SKETCH_SUMS] = {};
        for (int64_t p = 0; p < job.width; p++) {
#pragma unroll
            for (int v = 0; v < SKETCH_SUMS; v++) {
                const int64_t j = first + v * LANES;
                const vector x = centred(job.from + p * job.from_stride + j * bytes,
                                         job.centre + p * bytes, true, type);
                sums[v].squares = multiply_add(sums[v].squares, x, x);
                if (stores)
                    store(job.to + p * job.to_stride + j * SUM_BYTES, x);
                else
                    sums[v].products = multiply_add(sums[v].products, x, splat(job.query[p]));
            }
        }
#pragma unroll
        for (int v = 0; v < SKETCH_SUMS; v++) {
            const vector factors = judge(&job, first + v * LANES, sums[v]);
            if (!stores || !anywhere(factors != 1)) continue;
            char *at = job.to + (first + v * LANES) * SUM_BYTES;
#pragma nounroll
            for (int64_t p = 0; p < job.width; p++, at += job.to_stride)
                store(at, scaled(load(at), factors));
        }
    }
}

INLINE void sketch_type(const kernel_sketch *job, const int type) {
    if (type <= PYSME_F64 && job->is_by_columns)
        return job->query ? sketch_columns(*job, type, false) : sketch_columns(*job, type, true);
    return job->query ? sketch_rows(*job, type, false) : sketch_rows(*job, type, true);
}

static void sketch(const kernel_sketch *job) {
    switch (job->type) {
    case PYSME_F64: return sketch_type(job, PYSME_F64);
    case PYSME_F16: return sketch_type(job, PYSME_F16);
    case PYSME_BF16: return sketch_type(job, PYSME_BF16);
    case PYSME_I8: return sketch_type(job, PYSME_I8);
    case PYSME_U8: return sketch_type(job, PYSME_U8);
    default: return sketch_type(job, PYSME_F32);
    }
}
