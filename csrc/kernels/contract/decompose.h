// The parts of finding eigenvalues and singular values that are not products. Every kernel of
// float32, float64 or a complex type has them, but only those of float64 have `secular`. Their
// results are the same in every kernel that fuses its multiply-adds.
#pragma once

#include "factor.h"

// A band is worked on in lines of this many bytes, and in groups of up to this many columns.
#define BAND_LINE 64
#define BAND_GROUP 4

// One step of chasing a bulge down a band. A reflection is as in LAPACK, but it is kept with tau in
// the place of its leading 1. A step takes over the reflection of the indices from `before` to
// `start`, and makes that of those from `start` to `end`. The first step of a sweep has only one
// earlier index, or none, and takes over nothing.
//
// A Hermitian band is held in its lower triangle, and becomes tridiagonal. Any other is an upper
// band, and becomes bidiagonal. The step reads and writes whole lines and groups around its blocks,
// which must hold finite numbers.
typedef struct {
    char *band;     // element (i, j) lies i elements and j strides from here
    int64_t stride; // a multiple of BAND_LINE
    int64_t before, start, end;
    char *carried; // from one step of a sweep to the next, with room for a column of `work`
    char *work;    // four columns, each with room for the longest reflection and four lines
    int64_t work_stride;
    char *left, *right; // null, or where the reflections go; `right` is for the transposed band
    bool is_hermitian;
} kernel_chase;

// The eigenvalues of diag(poles) + z z' are the roots of 1 + sum(z^2 / (poles - x)), and the vector
// of one is z / (poles - x). With `is_squared`, the poles and x are squared in those, and x is a
// singular value of diag(poles) with z for its first row, whose pole is 0.
typedef enum : uint8_t {
    SECULAR_SOLVE,   // finds origins and offsets
    SECULAR_REFIT,   // changes z so that those are its exact roots, and their vectors orthogonal
    SECULAR_MEASURE, // finds scales and new edges
    SECULAR_RIGHT,   // writes the vectors
    SECULAR_LEFT,    // writes the left singular vectors
} kernel_secular_step;

// Every array has `count` numbers, rounded up to a multiple of this, and then as many more.
#define SECULAR_MULTIPLE 8

typedef struct {
    int64_t count;
    int64_t first, end; // the roots or poles to work on; `first` is a multiple of SECULAR_MULTIPLE
    // The poles rise, also past `count`, where the first lies over twice as far as the last root.
    // The other inputs are zero there.
    const double *poles, *squares; // the squares are those of z as it was given
    double *z;
    double *origins,
        *offsets;           // a root's nearest pole, and x less that, or the same of their squares
    double *scales[2];      // the reciprocal lengths of right and of left vectors
    const double *edges[2]; // two rows of numbers, which are multiplied by each right vector
    double *new_edges[2];
    // The elements for pole j go to row `rows[j]`, which is padded as the arrays are.
    char *to;
    int64_t to_stride;
    const int32_t *rows;
    kernel_secular_step step;
    bool is_squared;
    bool is_single; // float32 is precise enough for the roots, and is what `to` holds
} kernel_secular;

// `count` small matrices, each with no more columns than rows. A Hermitian one is read from its
// lower triangle, and gets rising eigenvalues, with its vectors in `left`. Any other gets falling
// singular values, `sides` columns of `left`, and as many rows of `right` as it has columns.
// A vector is scaled so that the first of its elements to come within PHASE_SHARE of the largest is
// real and positive. Of a pair of singular vectors, that holds for the one that leads.
#define PHASE_SHARE 0.999

typedef struct {
    int64_t count, rows, columns, sides;
    kernel_items a, values, left, right; // an item's values are real, and adjacent
    // A zero, for the first item that is not finite, counted from 1. Its results are unspecified,
    // and those of a lone one are not written.
    int64_t *failure;
    char *work; // (rows + 2 columns + 3) columns + rows sides elements for each lane of 64 bytes
    bool is_hermitian;
    bool conjugate;  // a Hermitian matrix, as it is read
    bool left_leads; // or else the right vector does
} kernel_spectra;

typedef struct {
    void (*chase)(const kernel_chase *);
    void (*secular)(const kernel_secular *);
    void (*small_spectra)(const kernel_spectra *);
} kernel_decomposer;
