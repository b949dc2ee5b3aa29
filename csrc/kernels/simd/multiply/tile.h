// The register tile: up to TILE_ROWS x TILE_VECTORS vectors of sums, over operands at any strides.
#pragma once

#include "lookahead.h"
#include "pack.h"

#define A_IN_PLACE (!WIDENS || (GROUP * SCALAR_BYTES == SUM_BYTES && !CORRECTS_OFFSETS))
#define B_IN_PLACE (!WIDENS && PARTS == 1)
// A tile that takes one line of B a step asks for it about one trip to L2 beforehand.
#define B_LINES_AHEAD 8
// Other tiles prefetch B only if the pace asks. Only Intel's does, so NEON lacks the code.
#define PREFETCHES_B (BLAS_TYPE && VECTOR_BYTES > 16)
#define COPIES_B (PREFETCHES_B && B_IN_PLACE)

// `count` tiles of one shape, each a step further along A, B and C than the last.
typedef struct {
    int64_t rows, row_bytes; // of C
    int64_t steps;           // of depth, in words
    const char *a, *b;
    char *c;
    int64_t a_row_stride, a_step_stride, b_step_stride, c_row_stride;
    int64_t count, a_next, b_next, c_next;
    sum alpha, beta;
    sum a_offset, b_offset, depth; // for CORRECTS_OFFSETS
    bool a_packed;
    bool from_c;      // the sums start as C, and beta is then 0
    bool spreads;     // a slim tile may take turns between its own sums and the spare ones
    bool c_is_far;    // worth prefetching
    lookahead *ahead; // may be null
    int64_t a_ahead;  // if not 0, how far past its own rows of A a tile prefetches
    int64_t b_ahead;  // if not 0, how far past its own row of B a step prefetches
    char *b_copy;    // if not null, whole tiles that read B in place also pack it into these panels
    bool is_shallow; // a tile is over before its own C could be fetched
} tile_run;

typedef vector tile_sums[TILE_ROWS][TILE_VECTORS];

// What is fixed at compile time in one instance of the tile loop.
typedef struct {
    int rows, vectors;
    bool a_packed;
    bool ragged;   // the last vector of B must be loaded in part
    bool is_short; // and that part is half of it at most
    bool copies_b;
} tile_shape;

INLINE int64_t last_bytes_of(const tile_run *run, const tile_shape shape) {
    const int64_t bytes = run->row_bytes - (shape.vectors - 1) * VECTOR_BYTES;
    return shape.is_short ? MIN(bytes, VECTOR_BYTES / 2) : bytes;
}

// Row r of A is read at rows[r] + at.
typedef struct {
    const char *rows[TILE_ROWS];
    int64_t at;
} a_cursor;

INLINE vector a_vector(const a_cursor *a, int row) {
    return load(a->rows[0] + a->at + row / LANES * VECTOR_BYTES);
}

INLINE vector a_factor(const a_cursor *a, int row, const tile_shape shape) {
    if (!shape.a_packed) return broadcast(a->rows[row] + a->at);
#ifdef MULTIPLIES_BY_LANE
    return splat(a_vector(a, row)[row % LANES]);
#else
    return broadcast(a->rows[0] + a->at + row * SUM_BYTES);
#endif
}

// A multiply-add waits for the last on its sum. So a slim tile keeps this many sets of sums.
INLINE int turns_of(const tile_shape shape) { return BLAS_TYPE ? TILE_VECTORS / shape.vectors : 1; }

INLINE void step(tile_sums sums, const a_cursor *a, const char *b, int64_t last_bytes,
                 const tile_shape shape, const int turn) {
    vector b_row[TILE_VECTORS];
#pragma unroll
    for (int v = 0; v < shape.vectors; v++)
        b_row[v] = shape.ragged && v == shape.vectors - 1
                       ? load_partial(b + v * VECTOR_BYTES, last_bytes)
                       : load(b + v * VECTOR_BYTES);
#pragma unroll
    for (int r = 0; r < shape.rows; r++) {
        const vector factor = a_factor(a, r, shape);
#pragma unroll
        for (int v = 0; v < shape.vectors; v++) {
            vector *to = &sums[r][turn * shape.vectors + v];
#ifdef DOT_ADD_LANE
            if (shape.a_packed) {
                DOT_ADD_LANE(*to, a_vector(a, r), r % LANES, b_row[v]);
                continue;
            }
#endif
            *to = dot_add(*to, factor, b_row[v]);
        }
    }
}

INLINE void prefetch_between_steps(const tile_run *run, const a_cursor *a, const tile_shape shape) {
    if (run->ahead) prefetch_burst(run->ahead);
    if (shape.a_packed || !run->a_ahead) return;
#pragma unroll
    for (int r = 0; r < shape.rows; r++) {
#pragma unroll
        for (int line = 0; line < STEPS_A_BURST * SUM_BYTES; line += CACHE_LINE)
            prefetch_far(a->rows[r] + a->at + run->a_ahead + line);
    }
}

// All the loads come first, so that they are the ones which the step has just made.
INLINE void copy_row(char *to, const char *b) {
    vector row[TILE_VECTORS];
#pragma unroll
    for (int v = 0; v < TILE_VECTORS; v++) row[v] = load(b + v * VECTOR_BYTES);
#pragma unroll
    for (int v = 0; v < TILE_VECTORS; v++) store(to + v * VECTOR_BYTES, row[v]);
}

// Returns how far along B it has come.
INLINE const char *take_steps(tile_sums sums, a_cursor *a, const char *b, char *copy, int64_t steps,
                              const tile_run *run, int64_t last_bytes, const tile_shape shape,
                              const bool prefetches_b) {
    const int64_t a_step_stride = shape.a_packed ? A_ROW_BYTES : run->a_step_stride;
    const int64_t b_step_stride = run->b_step_stride, b_ahead = run->b_ahead;
#pragma nounroll
    do {
#pragma unroll
        for (int at = 0; prefetches_b && at < shape.vectors * VECTOR_BYTES; at += CACHE_LINE)
            prefetch_near(b + b_ahead + at);
        step(sums, a, b, last_bytes, shape, 0);
        if (shape.copies_b) copy_row(copy, b), copy += B_ROW_BYTES;
        a->at += a_step_stride;
        b += b_step_stride;
        // Left to itself, the compiler derives each row's address from the last, in a slow chain.
        if (!shape.a_packed) __asm__("" : "+r"(a->at));
    } while (--steps);
    return b;
}

INLINE void accumulate(tile_sums sums, const tile_run *run, const char *a_start, const char *b,
                       char *panel, const tile_shape shape) {
    const int64_t a_step_stride = shape.a_packed ? A_ROW_BYTES : run->a_step_stride;
    const int64_t b_step_stride = run->b_step_stride;
    const int64_t last_bytes = last_bytes_of(run, shape);
    const bool prefetches = run->ahead || (!shape.a_packed && run->a_ahead);
    a_cursor a = {.rows = {a_start}};
#pragma unroll
    for (int r = 1; r < shape.rows; r++) a.rows[r] = a.rows[r - 1] + run->a_row_stride;

    int64_t left = run->steps;
    const int turns = turns_of(shape), spare = (turns - 1) * shape.vectors;
    if (turns > 1 && run->spreads) {
#pragma unroll
        for (int i = 0; i < shape.rows * spare; i++)
            sums[i / spare][shape.vectors + i % spare] = splat(0);
        while (left >= turns) {
            int64_t rounds = (prefetches ? MIN(left, STEPS_A_BURST) : left) / turns;
            if (prefetches) prefetch_between_steps(run, &a, shape);
            left -= rounds * turns;
#pragma nounroll
            do {
#pragma unroll
                for (int turn = 0; turn < turns; turn++) {
                    step(sums, &a, b, last_bytes, shape, turn);
                    a.at += a_step_stride;
                    b += b_step_stride;
                    if (!shape.a_packed) __asm__("" : "+r"(a.at));
                }
            } while (--rounds);
        }
#pragma unroll
        for (int i = 0; i < shape.rows * spare; i++)
            sums[i / spare][i % shape.vectors] += sums[i / spare][shape.vectors + i % spare];
    }
    while (left > 0) {
        int64_t steps = prefetches ? MIN(left, STEPS_A_BURST) : left;
        if (prefetches) prefetch_between_steps(run, &a, shape);
        char *copy = shape.copies_b ? panel + (run->steps - left) * B_ROW_BYTES : 0;
        left -= steps;
        // With short vectors the loop's own instructions count, so it goes four steps at a time.
        const bool is_main =
            shape.a_packed && shape.vectors == TILE_VECTORS && !shape.ragged && !shape.copies_b;
#pragma nounroll
        for (; is_main && VECTOR_BYTES < 64 && b_step_stride == B_ROW_BYTES && steps >= 4;
             steps -= 4) {
#pragma unroll
            for (int i = 0; i < 4; i++, a.at += A_ROW_BYTES, b += B_ROW_BYTES) {
                if (B_ROW_BYTES == CACHE_LINE) prefetch_near(b + B_LINES_AHEAD * CACHE_LINE);
                step(sums, &a, b, last_bytes, shape, 0);
            }
        }
        if (steps == 0) continue;
        if (PREFETCHES_B && run->b_ahead)
            b = take_steps(sums, &a, b, copy, steps, run, last_bytes, shape, true);
        else
            b = take_steps(sums, &a, b, copy, steps, run, last_bytes, shape, false);
    }
}

// Zero or C, and what the offsets of flipped bytes add to the sum of (a + a_offset) (b + b_offset).
INLINE void start_sums(tile_sums sums, const tile_run *run, const char *a, const char *b,
                       const char *c, int64_t last_bytes, const tile_shape shape,
                       const bool from_c) {
#pragma unroll
    for (int r = 0; r < shape.rows; r++, c += run->c_row_stride) {
#pragma unroll
        for (int v = 0; v < shape.vectors; v++) {
            const int64_t bytes =
                shape.ragged && v == shape.vectors - 1 ? last_bytes : VECTOR_BYTES;
            sums[r][v] = from_c ? load_bytes(c + v * VECTOR_BYTES, bytes) : splat(0);
            // To subtract the products, C is negated here, and the sums again at the end.
            if (BLAS_TYPE && from_c && run->alpha != 1) sums[r][v] = -sums[r][v];
            if (!CORRECTS_OFFSETS) continue;
            const vector a_sum = broadcast(a + run->steps * A_ROW_BYTES + r * SUM_BYTES);
            const vector b_sums = load(b + run->steps * run->b_step_stride + v * VECTOR_BYTES);
            sums[r][v] += (a_sum + (sum)(run->depth * run->a_offset)) * run->b_offset +
                          b_sums * run->a_offset;
        }
    }
}

INLINE void update(char *c, vector sums, int64_t bytes, sum beta, bool reads_c) {
    store_bytes(c, reads_c ? multiply_add(sums, splat(beta), load_bytes(c, bytes)) : sums, bytes);
}

INLINE void write_sums(tile_sums sums, const tile_run *run, char *c, const tile_shape shape,
                       int64_t last_bytes, bool reads_c) {
    const int64_t c_row_stride = run->c_row_stride;
    const sum beta = run->beta;
#pragma unroll
    for (int r = 0; r < shape.rows; r++, c += c_row_stride) {
#pragma unroll
        for (int v = 0; v < shape.vectors; v++)
            update(c + v * VECTOR_BYTES, sums[r][v],
                   v == shape.vectors - 1 ? last_bytes : VECTOR_BYTES, beta, reads_c);
    }
}

INLINE void prefetch_tile(const char *c, int64_t row_stride, const tile_shape shape) {
#pragma nounroll
    for (int r = 0; r < shape.rows; r++, c += row_stride) {
#pragma unroll
        for (int at = 0; at < shape.vectors * VECTOR_BYTES; at += CACHE_LINE) prefetch_far(c + at);
        prefetch_far(c + shape.vectors * VECTOR_BYTES - 1);
    }
}

// Asks only for the line in which each vector ends. The previous tile has asked for the line in
// which this one begins.
INLINE void prefetch_shallow_tile(const char *c, int64_t row_stride, const tile_shape shape) {
#pragma unroll
    for (int r = 0; r < shape.rows; r++, c += row_stride) {
#pragma unroll
        for (int end = shape.vectors * VECTOR_BYTES; end > 0; end -= CACHE_LINE)
            prefetch_near(c + end - 1);
    }
}

FOR_EACH_SHAPE void run_shape(const tile_run *restrict run, const tile_shape shape) {
    const int64_t last_bytes = last_bytes_of(run, shape);
    const char *a = run->a, *b = run->b;
    char *c = run->c, *panel = run->b_copy;
    for (int64_t count = run->count; count > 0; count--) {
        tile_sums sums;
        if (run->c_is_far && run->is_shallow)
            prefetch_shallow_tile(c + run->c_next, run->c_row_stride, shape);
        else if (run->c_is_far)
            prefetch_tile(run->from_c ? c + run->c_next : c, run->c_row_stride, shape);
        if (SUM_IS_FLOAT && run->from_c)
            start_sums(sums, run, a, b, c, last_bytes, shape, true);
        else
            start_sums(sums, run, a, b, c, last_bytes, shape, false);
        accumulate(sums, run, a, b, panel, shape);
        if (shape.copies_b) panel += panel_bytes(B_ROW_BYTES, run->steps);
        if (BLAS_TYPE && run->alpha != 1) {
#pragma unroll
            for (int i = 0; i < shape.rows * shape.vectors; i++)
                sums[i / shape.vectors][i % shape.vectors] *= run->alpha;
        }
        if (run->beta == 0)
            write_sums(sums, run, c, shape, shape.ragged ? last_bytes : VECTOR_BYTES, false);
        else
            write_sums(sums, run, c, shape, shape.ragged ? last_bytes : VECTOR_BYTES, true);
        a += run->a_next;
        b += run->b_next;
        c += run->c_next;
    }
}

// This, `run_height` and TILES_NAME turn a run's shape into constants, one choice at a time.
INLINE void run_width(const tile_run *run, int rows, int vectors, bool a_packed) {
#ifdef MASKS_ARE_FREE
    const bool may_be_whole = rows == TILE_ROWS && vectors == TILE_VECTORS;
    if (BLAS_TYPE && vectors == 1 && run->row_bytes <= VECTOR_BYTES / 2)
        return run_shape(run,
                         (tile_shape){rows, vectors, a_packed, .ragged = true, .is_short = true});
#else
    const bool may_be_whole = true;
#endif
    if (may_be_whole && run->row_bytes % VECTOR_BYTES == 0)
        run_shape(run, (tile_shape){rows, vectors, a_packed, .ragged = false});
    else
        run_shape(run, (tile_shape){rows, vectors, a_packed, .ragged = true});
}

INLINE void run_height(const tile_run *run, int rows, bool a_packed) {
    const int64_t vectors = CEIL_DIV(run->row_bytes, VECTOR_BYTES);
    if (vectors == 1) return run_width(run, rows, 1, a_packed);
    if (vectors == 2 && TILE_VECTORS > 2) return run_width(run, rows, 2, a_packed);
    if (vectors == 3 && TILE_VECTORS > 3) return run_width(run, rows, 3, a_packed);
    run_width(run, rows, TILE_VECTORS, a_packed);
}

// Types that are multiplied as another one (complex, and widened halves) link to its tiles.
HIDDEN void TILES_NAME(const tile_run *run);
#ifdef DEFINES_TILES
void TILES_NAME(const tile_run *run) {
    if (COPIES_B && run->b_copy && run->a_packed)
        return run_shape(run, (tile_shape){TILE_ROWS, TILE_VECTORS, true, .copies_b = true});
    if (COPIES_B && run->b_copy)
        return run_shape(run, (tile_shape){TILE_ROWS, TILE_VECTORS, false, .copies_b = true});
    if (run->rows == TILE_ROWS && (run->a_packed || !A_IN_PLACE))
        return run_height(run, TILE_ROWS, true);
    if (run->rows == 1) return run_height(run, 1, false);
    if (run->rows == 2) return run_height(run, 2, false);
    if (run->rows == 3) return run_height(run, 3, false);
    if (run->rows == 4 && TILE_ROWS > 4) return run_height(run, 4, false);
    if (run->rows == 5 && TILE_ROWS > 5) return run_height(run, 5, false);
    if (run->rows == 6 && TILE_ROWS > 6) return run_height(run, 6, false);
    if (run->rows == 7 && TILE_ROWS > 7) return run_height(run, 7, false);
    if (A_IN_PLACE) run_height(run, TILE_ROWS, false);
}
#endif
