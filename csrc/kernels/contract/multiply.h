// How a kernel multiplies one block: C = alpha A B + beta C, for any m, n, k >= 1.
//
// 1. An operand is contiguous along its lanes or along its depth, and the rows of C are contiguous.
// 2. The layout of panels is private to a kernel. The driver knows only that the panels of lanes
//    [x, ...) begin packed_bytes(x) bytes in, for any x that is a multiple of the tile.
// 3. beta = 0 never reads C, and alpha = 1 never pays for scaling.
// 4. Unless a block allows `any_order`, an element's operations and their order depend on k and
//    `start` alone: never on its place in a tile, on alignment, on the pace, or on whether an
//    operand was packed. That is why threads cannot change a result.
// 5. A kernel that packs float32 into bytes is a rounding one, as ../rounding.h defines it. Its B
//    comes from `pack_narrow`, and it takes alpha = 1, beta = 0 and a full region. A core's has no
//    `pack`, since its panels of A depend on B.
#pragma once

#include "pace.h"
#include "pysme.h"

// The lanes of A are the rows of C, and those of B are its columns. Depth runs along k.
typedef enum : uint8_t { SIDE_A, SIDE_B } kernel_side;

typedef enum : uint8_t {
    OPERAND_IN_PLACE, // read `data`; only where the kernel offers it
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

// From zero, a sum is made apart from C. From C, it goes on as if one block had both depths: beta
// is then 1, and an alpha of -1 in place of 1 subtracts each product.
typedef enum : uint8_t { START_FROM_ZERO, START_FROM_C } kernel_start;

// Which elements (i, j) of C a block may touch: all, j <= i + diagonal, or j >= i + diagonal.
typedef enum : uint8_t { REGION_FULL, REGION_LOWER, REGION_UPPER } kernel_region;

// `batch` products. An operand with a batch stride of 0 is packed once. Integer and half-precision
// kernels take alpha = 1 and beta = 0 or 1.
typedef struct {
    int64_t m, n, k, batch;
    kernel_operand a, b;
    char *c;
    int64_t c_stride, c_batch_stride;
    double alpha, beta;
    int64_t diagonal;
    kernel_region region;
    kernel_start start;
    bool any_order;        // a sum may be made of interleaved parts, as m and n suggest
    bool is_last_use_of_a; // so its panels need not stay valid
    const char *bias;      // null, or n sums to be added to each row at the end, if `adds_bias`
    const kernel_pace *pace;
    kernel_ahead ahead[2]; // by side
} kernel_block;

typedef struct {
    int64_t mr, nr;       // the register tile, in elements of C
    int64_t kr;           // depth is packed in groups of this many elements
    int64_t lanes;        // on a core: the elements of C in a vector
    int64_t dot_rows;     // on a core: the rows that `gemv_by_dots` takes at a time
    int64_t window_depth; // on a core: the deepest k at which several items can share a vector
    uint8_t a_type, b_type, sum_type;     // each a pysme_type; an I8 operand may also be U8
    uint8_t packed_a_type, packed_b_type; // what an element takes up in a panel
    bool is_chain;   // each step of a sum is one fused multiply-add, in the order of k
    bool a_in_place; // if unconjugated; a complex or grouped A needs whole groups, contiguous
    bool b_in_place; // if its rows are contiguous
    bool gemv_takes_any_strides; // of B, as an exception to rule 1
    bool adds_bias;
    uint16_t extra_percent; // how much longer a step takes than its bare multiply-adds

    int64_t (*packed_bytes)(kernel_side, int64_t lanes, int64_t depth);
    void (*pack)(kernel_side, const kernel_operand *, int64_t lanes, int64_t depth);
    void (*block)(const kernel_block *); // null if the kernel cannot run here at all

    // The next four take a full region, alpha = 1, beta = 0 or 1, and both operands in place.
    // Adds up the rows of B, which are contiguous, for one contiguous row of A.
    void (*gemv_by_rows)(const kernel_block *);
    // Dot products of contiguous rows of A, which may be conjugated, with the columns of B. With
    // `any_order` they start from zero, and m may exceed 1 if `dot_rows` does. Only a core's float
    // kernel can do without it: for m = 1 or m, n <= 4, and if it is complex only for n = 1.
    void (*gemv_by_dots)(const kernel_block *);
    // A stack of very small real products, at any strides. Each sum is a chain from zero.
    void (*tiny)(const kernel_block *);
    // B's `data` points to a kernel_narrow. The bits are those that its panels would give.
    void (*narrow_block)(const kernel_block *);

    // Multiplies and adds in registers alone, to measure the ceiling. Returns the operations done.
    int64_t (*peak)(int64_t rounds);
} kernel_multiplier;
