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
// the cores can read one copy. It is also a stored format, which every release must read.
//
// A panel holds NARROW_LANES columns, with its depth padded to a multiple of 16. 16-bit floats lie
// row after row. Codes lie in lines with a 32-bit word for each column, as dot products want them:
// its bytes are four rows. In int4 those take the low halves, and the next four rows the high ones.
// Scales and shifts lie in panels too, with a row for each group.
//
// A quantised weight is fma(code - code_offset - zero point, scale, offset), rounded to
// `value_type`. The shifts are the zero points or the offsets, and the others are then +0.
typedef struct {
    const char *codes, *scales, *shifts; // the last two may be null
    int64_t panel_bytes, factor_panel_bytes, group_size;
    int64_t first_lane, first_depth; // multiples of the kernel's vector, and of 8
    uint8_t storage;                 // a pysme_storage
    uint8_t factor_type, value_type; // each a pysme_type
    uint8_t code_offset;
    bool has_offsets;
    // True if one multiply-add makes a weight of a stored code: it has no zero point and needs no
    // further rounding, and with offsets `code_offset` is 0.
    bool is_plain;
    // True if a matrix unit can widen these weights: they need no further rounding, zero points are
    // small whole numbers, and groups begin at multiples of 8.
    bool suits_unit;
} kernel_narrow;

#define NARROW_LANES 16
// The bytes of a panel before a row, which begins a line of codes.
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
