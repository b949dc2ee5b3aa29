// How a kernel moves elements between the caller's views, dense scratch memory and panels.
#pragma once

#include "multiply.h"

typedef struct {
    char *data;
    int64_t row_stride, column_stride;
} kernel_view;

// to = from, for input elements at any strides.
typedef struct {
    int64_t rows, columns;
    kernel_view from, to;
    bool conjugate;
} kernel_copy;

// A complex block and a real one of the same shape, both with contiguous rows.
typedef struct {
    int64_t rows, columns;
    char *complex, *real;
    int64_t complex_stride, real_stride;
    double factors[2]; // for the real parts, and for the imaginary ones
} kernel_parts;

// A corner of narrow weights. Their layout is the same for every kernel, so that a matrix unit and
// the cores can read one copy. A panel holds NARROW_LANES columns, row after row, with its depth
// padded to a multiple of 8. In int4, a byte holds a column's even row and, above it, the odd one.
// Scales and zero points lie in panels too, with a row for each group.
//
// A quantised weight is fma(code - code_offset - zero point, scale, +0), rounded to `value_type`.
typedef struct {
    const char *codes, *scales, *zero_points; // the last two may be null
    int64_t panel_bytes, factor_panel_bytes, group_size;
    int64_t first_lane, first_depth; // multiples of the kernel's vector, and of 8
    uint8_t storage;                 // a pysme_storage
    uint8_t factor_type, value_type; // each a pysme_type
    uint8_t code_offset;
    // True if the codes are centred, with no zero point, and a weight needs no further rounding.
    bool is_plain;
    // True if a matrix unit can widen these weights: they need no further rounding, zero points are
    // small whole numbers, and groups begin at multiples of 8.
    bool suits_unit;
} kernel_narrow;

#define NARROW_LANES 16
// Where a row of such a panel begins.
#define NARROW_BYTES(storage, row)                                                                 \
    (NARROW_LANES * ((storage) == PYSME_STORE_I4   ? (row) / 2                                     \
                     : (storage) == PYSME_STORE_I8 ? (row)                                         \
                                                   : 2 * (row)))

typedef struct {
    void (*copy)(const kernel_copy *);
    // A matrix unit's copy. Each view has contiguous rows or columns, and nothing is conjugated.
    void (*bulk_copy)(const kernel_copy *);
    // Writes the lanes [first, end) of a packed B operand to its `data`, at any strides.
    void (*unpack)(const kernel_operand *, int64_t lanes, int64_t depth, int64_t first,
                   int64_t end);
    // For a complex kernel: real = factors[0] re(complex) + factors[1] im(complex).
    void (*take_parts)(const kernel_parts *);
    // For a float32 or float64 kernel: a `copy` into contiguous rows, from any other real type.
    void (*convert)(const kernel_copy *, uint8_t from_type);
    // Writes narrow weights as rows of sums, each with room for a multiple of NARROW_LANES.
    void (*expand)(const kernel_narrow *, int64_t lanes, int64_t depth, char *to, int64_t stride);
    // Writes narrow weights as panels. A matrix unit takes only those that say `suits_unit`.
    void (*pack_narrow)(const kernel_narrow *, int64_t lanes, int64_t depth, char *panels);
} kernel_mover;
