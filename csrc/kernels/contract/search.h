// How a kernel finds near points: it screens them in float32, and measures the rest in float64.
#pragma once

#include "move.h"

// Sketches, arrays with an element for each vector, and blocks whose columns are vectors have room
// for a multiple of this many.
#define SEARCH_LANES 64

// Makes sketches: float32 vectors whose products rank points, with a bound on the error. A sketch
// is its vector minus the centre, and under the cosine is then scaled to length 1.
//
// A point's score is the product of its sketch with a query's, plus its term. A nearer point scores
// higher. The true score lies from 0 to twice the point's slack below that, give or take the
// query's slack. A vector that float32 cannot rank has a sketch of zeros, and infinities for both.
typedef struct {
    int64_t count, width;
    // By rows: at least 16 adjacent elements of any real float or byte type to each vector.
    // By columns: float32 or float64, with a vector in each column.
    const char *from;
    char *to; // laid out in the same way, unless there is a query. By columns, it may be `from`.
    int64_t from_stride, to_stride;
    const char *centre; // float64 if `type` is, and otherwise float32
    const float *query; // null, or a sketch to multiply by in place of storing
    float *products, *terms, *slacks;
    uint8_t type, metric;
    bool is_by_columns;
} kernel_sketch;

// The distance from each row of A to each column of B, all float64 with contiguous rows. Each sum
// takes its terms in order and fuses nothing, so every kernel gives the same bits. PYSME_DOT gives
// minus the product.
typedef struct {
    int64_t m, n, k;
    const char *a, *b;
    char *to;
    int64_t a_stride, b_stride, to_stride;
    double *lengths; // room for an element for each column
    uint8_t metric;
} kernel_measure;

typedef struct {
    // The first two are for a float32 kernel, and the third for a float64 one.
    void (*sketch)(const kernel_sketch *);
    // Lists the places at which sum + term is at least `threshold`, and returns how many there are.
    // Null terms count as zeros.
    int64_t (*sift)(const float *sums, const float *terms, int64_t count, float threshold,
                    int32_t *places);
    void (*measure)(const kernel_measure *);
} kernel_searcher;
