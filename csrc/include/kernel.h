// The contract between the Zig driver and the C kernels. zsrc/kernel.zig mirrors it, and
// zsrc/conformance_test.zig holds every descriptor to it. docs/architecture.md defines the terms.
//
// 1. Every entry is an ordinary C function. Streaming mode and ZA begin and end inside it. It
//    allocates nothing, starts no thread, and touches no global. The driver holds back signals
//    while a thread is in the entry of a matrix unit.
// 2. The layout of packed panels is private to a descriptor. The driver knows only that the panels
//    of lanes [x, ...) begin packed_bytes(x) bytes in, for any x that is a multiple of the tile.
// 3. Strides are signed, in bytes. An operand has unit stride along its lanes or along its depth;
//    C has unit column stride. The driver stages anything else through `copy` and `store`.
// 4. Any m, n, k >= 1 is legal. Nothing outside a view is written, or read beyond its extent.
// 5. beta = 0 never reads C, and alpha = 1 never pays for scaling.
// 6. Unless a block allows `any_order`, an element's operations and their order depend on k and
//    `start` alone: never on its place in a tile, on alignment, or on whether an operand was
//    packed. That is why threads cannot change a result.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pysme.h"

// The left operand's lanes are the rows of C, the right operand's its columns. Depth runs along k.
typedef enum : uint8_t { SIDE_A, SIDE_B } kernel_side;

typedef enum : uint8_t {
    OPERAND_IN_PLACE, // read `data`; only where the descriptor offers it
    OPERAND_TO_PACK,  // pack `data` into `panels`; those of A stay valid for later blocks
    OPERAND_PACKED,   // read `panels`
} operand_state;

typedef struct {
    const char *data;
    int64_t lane_stride, depth_stride, batch_stride;
    char *panels;
    operand_state state;
    uint8_t type; // the pysme_type of `data`, and so of what the panels were packed from
    bool conjugate;
} kernel_operand;

#define IS_UNSIGNED(operand) ((operand).type == PYSME_U8)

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
    // Codes are centred, with no zero point, and a weight needs no further rounding.
    bool is_plain;
    // Nor here, and zero points are small whole numbers, and groups begin at multiples of 8.
    bool suits_unit;
} kernel_narrow;

#define NARROW_LANES 16
// Where a row of such a panel begins.
#define NARROW_BYTES(storage, row)                                                                 \
    (NARROW_LANES * ((storage) == PYSME_STORE_I4   ? (row) / 2                                     \
                     : (storage) == PYSME_STORE_I8 ? (row)                                         \
                                                   : 2 * (row)))

// How each element's sum of products begins.
typedef enum : uint8_t {
    START_FROM_ZERO, // it is summed apart from C, and then C = alpha sum + beta C
    START_FROM_C,    // it goes on from C, as if one block had both depths; beta is 1, and an
                     // alpha of -1 in place of 1 subtracts each product
} kernel_start;

// The tuning numbers that kernels read. zsrc/Tuning.zig gives their values and reasons.
typedef struct {
    int64_t far_bytes, far_stack_bytes, small_item_bytes, stack_lead_bytes, fetched_item_bytes;
    int64_t tiny_item_bytes, tiny_run_bytes, burst_bytes, row_run_depth, lane_table_items,
        late_packing_rows, late_packing_bytes, copying_rows, copying_lead_rows, panel_lead_bytes;
    int64_t dots_lead_bytes, lone_row_far_bytes, unaided_dots_rows, unaided_column_bytes,
        followed_column_bytes, parted_column_bytes, parted_bytes, spread_steps, shallow_depth,
        banded_tiles, band_tiles, far_shallow_bytes, far_narrow_bytes;
    int64_t unit_prefetch_rows, unit_slow_stride_bytes, unit_spread_steps;
} kernel_tuning;

// Which elements (i, j) of C a block may touch: all, j <= i + diagonal, or j >= i + diagonal.
typedef enum : uint8_t { REGION_FULL, REGION_LOWER, REGION_UPPER } kernel_region;

// Memory that the next block will want: `lines` runs of `bytes` bytes. A kernel may prefetch it.
typedef struct {
    const char *data;
    int64_t stride, lines, bytes;
} kernel_ahead;

// C = alpha A B + beta C, `batch` times. An operand with a batch stride of 0 is packed once.
// Integer and half-precision kernels take alpha = 1 and beta = 0 or 1.
typedef struct {
    int64_t m, n, k, batch;
    kernel_operand a, b;
    char *c;
    int64_t c_stride, c_batch_stride;
    double alpha, beta;
    int64_t diagonal;
    kernel_region region;
    kernel_start start;
    bool any_order; // a sum may be made of interleaved parts, in a way that depends on n too,
                    // and on a matrix unit on m
    bool is_last_use_of_a; // so its panels need not stay valid
    const char *bias;      // null, or n sums to be added to each row at the end, if `adds_bias`
    const kernel_tuning *tuning;
    kernel_ahead ahead[2]; // by side
    int64_t b_lead; // if not 0, a tile may prefetch this many bytes beyond what it reads of B
    int64_t a_band; // if not 0, A may be packed this many rows at a time, just before their use
} kernel_block;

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

// to = alpha sums + beta to, rounded or wrapped to `to_bytes` an element, at any strides.
// Null sums count as zeros.
typedef struct {
    int64_t rows, columns;
    const char *sums;
    int64_t sums_stride;
    kernel_view to;
    int64_t to_bytes;
    double alpha[2], beta[2];
    bool as_truth; // a sum of bytes that is not 0 becomes 1
} kernel_store;

// A dense real block, and 1, 2 or MOST_TERMS blocks of one matrix, whose rows are contiguous.
// Either the first becomes the sum of the others, or it is added to each. A term's factor has a
// part for the real parts of its elements, and one for the imaginary ones.
#define MOST_TERMS 4

typedef struct {
    char *data;
    double factor[2];
    bool is_unwritten; // so it counts as zeros
} kernel_term;

typedef struct {
    int64_t rows, columns, count;
    char *middle;
    int64_t middle_stride, term_stride;
    int64_t lead; // terms that are summed may be prefetched this many bytes ahead
    kernel_term terms[MOST_TERMS];
} kernel_terms;

// to = activation(sums + bias) + residual, rounded once to `to_type`. Any of the three inputs may
// be null, and the sums or the residual may be `to` itself.
typedef struct {
    int64_t rows, columns;
    const char *sums;
    int64_t sums_stride;
    kernel_view to, bias;
    const char *residual; // with the type and strides of `to`
    uint8_t to_type, bias_type, activation;
} kernel_layer;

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
    bool unit; // `diagonal` is ones, with no imaginary parts: a zero could meet an infinity
} kernel_triangle;

// The entries below take views at any strides. Their bits are the same in every kernel that fuses
// its multiply-adds. A failure is 0, or the count from 1 of the first column whose pivot is zero
// or, for Cholesky, negative. Cholesky of a panel passes a NaN on.
typedef enum : uint8_t { METHOD_LU, METHOD_CHOLESKY, METHOD_QR, METHOD_TRIANGLE } kernel_method;

// A column of `work` has room for its rows, rounded up to this many bytes.
#define COLUMN_MULTIPLE 128

// A few columns to be factored, in LAPACK's form. LU takes no more columns than rows. Cholesky
// takes a square, and uses and writes only its lower triangle.
typedef struct {
    int64_t rows, columns;
    kernel_view from, to; // the same, or apart
    char *steps;          // gets an int32_t pivot row for each column, or QR's factors tau
    int64_t step_count;   // how many reflections QR makes; later columns only undergo them
    char *work;           // columns + 1 of them
    int64_t work_stride;
    kernel_method method;
    bool clears; // Cholesky writes zeros to the other triangle
} kernel_panel;

// B = inverse(A) B, for a triangular A and a few right-hand sides.
typedef struct {
    int64_t order, sides;
    kernel_view a, b;
    char *work; // order + sides columns
    int64_t work_stride;
    bool upper, unit, conjugate;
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
    bool is_wary;     // as _PYSME_SCRUTINY_WARY
    bool is_factored; // `a` holds the factors, as a triangle always does
    bool conjugate;   // the factors, for the solve
    bool transposed;  // LU solves with the transpose of A
    bool clears;      // Cholesky writes zeros to the other triangle
    bool upper, unit; // of a triangle
} kernel_systems;

typedef struct {
    int64_t mr, nr; // the register tile, in elements of C
    int64_t kr;     // depth is packed in groups of this many elements
    // The next three are for a core's kernel.
    int64_t lanes;        // the elements of C in a vector
    int64_t dot_rows;     // the rows that `gemv_by_dots` takes at a time; if 1, it takes only m = 1
    int64_t window_depth; // the deepest k at which `tiny` can put several items in a vector
    // Each a pysme_type. An operand of type I8 may also be U8.
    uint8_t a_type, b_type;
    uint8_t packed_a_type, packed_b_type; // what an element takes up in a panel
    uint8_t sum_type;                     // of C
    bool on_matrix_unit;
    bool is_chain; // each step of a sum is one fused multiply-add, in the order of k
    // Unconjugated; and with unit depth stride and whole groups if it is complex or kr > 1.
    bool a_in_place;
    bool b_in_place;             // with unit lane stride
    bool gemv_takes_any_strides; // of B, as an exception to rule 3
    bool adds_bias;

    int64_t (*packed_bytes)(kernel_side, int64_t lanes, int64_t depth);
    void (*pack)(kernel_side, const kernel_operand *, int64_t lanes, int64_t depth);
    // Writes a packed B operand back to its `data`, at any strides.
    void (*unpack)(const kernel_operand *, int64_t lanes, int64_t depth);
    void (*block)(const kernel_block *);

    // The rest may be null.
    // A block with m = 1, alpha = 1, beta = 0 or 1, both operands in place and a contiguous A. One
    // adds up the rows of B, which lie along its unit stride. The other takes a dot product with
    // each column. With `any_order` that starts from zero, and may have more rows if the columns
    // are contiguous. Only a core's kernel of a floating type can do without `any_order`, and a
    // complex one only with n = 1. It may then have up to 4 rows, if it has no more columns and
    // those are contiguous. Only dot products take a conjugated A.
    void (*gemv_by_rows)(const kernel_block *);
    void (*gemv_by_dots)(const kernel_block *);
    // A stack of very small real products, with the same factors, and both operands in place at any
    // strides. Each sum is a chain from zero.
    void (*tiny)(const kernel_block *);
    void (*triangle)(const kernel_triangle *);
    // For a core's kernel of a type that has `triangle`. The first returns its failure.
    int64_t (*factor_panel)(const kernel_panel *);
    void (*substitute)(const kernel_substitution *);
    void (*swap_rows)(const kernel_swaps *);
    void (*solve_systems)(const kernel_systems *);
    void (*add_terms)(const kernel_terms *);
    void (*add_to_terms)(const kernel_terms *);
    // On a matrix unit, `copy` takes only views with a unit stride, and does not conjugate.
    void (*copy)(const kernel_copy *);
    void (*store)(const kernel_store *);
    // For a core's kernel that sums in float32 or float64.
    void (*layer)(const kernel_layer *);
    // For a kernel of one of those two types. A `copy` into rows, from any other real type.
    void (*convert)(const kernel_copy *, uint8_t from_type);
    // Narrow weights as rows of sums, each with room for a multiple of NARROW_LANES; or as panels.
    // A matrix unit packs only those that suit it.
    void (*expand)(const kernel_narrow *, int64_t lanes, int64_t depth, char *to, int64_t stride);
    void (*pack_narrow)(const kernel_narrow *, int64_t lanes, int64_t depth, char *panels);
    // A full block whose B is narrow weights. A is in place, alpha is 1, and a sum starts from zero
    // with beta = 0, or else from C. Its bits are those that the packed weights would give.
    void (*narrow_block)(const kernel_block *, const kernel_narrow *);
    // Multiplies and adds in registers alone, to measure the ceiling. Returns the operations done.
    int64_t (*peak)(int64_t rounds);
} kernel_descriptor;

// Each build of a kernel defines one function, KERNEL_NAME, that fills in its descriptor.
#define HIDDEN __attribute__((visibility("hidden")))
#define INLINE static inline __attribute__((always_inline, unused))
