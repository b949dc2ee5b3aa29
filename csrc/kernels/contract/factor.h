// The parts of triangular routines and factorisations that are not products. Every kernel of
// float32, float64 or a complex type has all of them.
#pragma once

#include "move.h"

// B = A B, or B = inverse(A) B, for a triangular A that is to be packed, or that an earlier call
// packed. Only its strict triangle is used: `diagonal` holds the factor of each row (the
// reciprocal, to solve), as `order` real parts and then as many imaginary ones.
typedef struct {
    int64_t order, n;
    kernel_operand a;
    const char *diagonal;
    const char *scales; // null, or a real factor for each row that a solve applies first
    char *b;
    int64_t b_stride;
    char *work; // packed_bytes(SIDE_B, nr, order) bytes
    bool upper, solve;
    bool has_ones; // `diagonal` is ones, with no imaginary parts: a zero could meet an infinity
} kernel_triangle;

// The structs below take views at any strides. Their results are the same in every kernel that
// fuses its multiply-adds. A failure is 0, or the count from 1 of the first column whose pivot is
// zero or, for Cholesky, negative. Cholesky of a panel passes a NaN on.
typedef enum : uint8_t { METHOD_LU, METHOD_CHOLESKY, METHOD_QR, METHOD_TRIANGLE } kernel_method;

// A column of `work` has room for its rows, rounded up to this many bytes.
#define COLUMN_MULTIPLE 128

// A few columns to be factored, in LAPACK's form. LU takes no more columns than rows. Cholesky
// takes a square, and uses and writes only its lower triangle.
typedef struct {
    int64_t rows, columns;
    kernel_view from, to; // the same, or apart
    char *records; // gets one for each column: LU's pivot row as an int32_t, or QR's factor tau
    int64_t record_count; // how many reflections QR makes; later columns only undergo them
    char *work;           // room for `columns` + 1 columns
    int64_t work_stride;
    kernel_method method;
    bool clears; // Cholesky writes zeros to the other triangle
} kernel_panel;

// B = inverse(A) B, for a triangular A and a few right-hand sides.
typedef struct {
    int64_t order, sides;
    kernel_view a, b;
    char *work; // room for `order` + `sides` columns
    int64_t work_stride;
    bool upper, has_ones, conjugate; // `has_ones` stands for a diagonal of ones
} kernel_substitution;

// Row i changes places with row pivots[i], for each i in turn.
typedef struct {
    int64_t count, columns;
    kernel_view a;
    const int32_t *pivots;
    bool backwards;
} kernel_swaps;

// Matrices at the given addresses, or with null `items`, none.
typedef struct {
    char *const *items;
    int64_t row_stride, column_stride;
} kernel_items;

// `count` small systems A X = B, by any method but QR. A missing B is the identity, and without X
// they are only factored.
typedef struct {
    int64_t count, order, sides;
    kernel_items a, factors, b, x;
    int32_t *const *pivots; // may be null, unless LU's are given
    // Three zeros, for the first bad item, counted from 1, its failure, and the first suspect item.
    int64_t *failure;
    char *work;         // order (order + sides + 1) elements for each lane of 64 bytes
    double least_pivot; // over its largest term, below which it is suspect; 0 for no scrutiny
    kernel_method method;
    bool is_wary;         // as _PYSME_SCRUTINY_WARY
    bool is_factored;     // `a` holds the factors, as a triangle always does
    bool conjugate;       // the factors, for the solve
    bool transposed;      // LU solves with the transpose of A
    bool clears;          // Cholesky writes zeros to the other triangle
    bool upper, has_ones; // of a triangle, as in kernel_substitution
} kernel_systems;

typedef struct {
    void (*triangle)(const kernel_triangle *);
    int64_t (*factor_panel)(const kernel_panel *); // returns its failure
    void (*substitute)(const kernel_substitution *);
    void (*swap_rows)(const kernel_swaps *);
    void (*solve_systems)(const kernel_systems *);
} kernel_factorer;
