// The vector kernels. build.zig compiles this file once for each instruction set and type.
#include "../variant.h"
#include "block.h"
#include "gemv.h"
#include "move.h"
#if BLAS_TYPE
#include "panel.h"
#include "substitution.h"
#include "swap.h"
#include "systems.h"
#include "terms.h"
#include "triangle.h"
#endif
#define HAS_LAYERS (SUM_IS_FLOAT && SUM_BYTES >= 4 && PARTS == 1)
#if HAS_LAYERS
#include "layer.h"
#endif
#if HAS_LAYERS && BLAS_TYPE
#include "narrow.h"
#endif

static int64_t peak(int64_t rounds) {
    volatile sum opaque = 0;
    vector sums[TILE_ROWS * TILE_VECTORS];
#pragma unroll
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) sums[i] = splat(opaque);
    const vector factor = splat(opaque);
    for (int64_t round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
            sums[i] = dot_add(sums[i], sums[i], factor);
    }
#pragma unroll
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) opaque = add_lanes(sums[i]);
    return rounds * TILE_ROWS * TILE_VECTORS * LANES * GROUP * 2;
}

HIDDEN void KERNEL_NAME(kernel_descriptor *descriptor) {
    // Packing widens scalars until a group of them fills a word.
    const uint8_t packed_type = GROUP == 1                          ? SUM_TYPE
                                : GROUP * SCALAR_BYTES == SUM_BYTES ? OPERAND_TYPE
                                                                    : PYSME_I16;
    *descriptor = (kernel_descriptor){
        .mr = TILE_ROWS,
        .nr = TILE_COLUMNS,
        .kr = GROUP,
        .lanes = VECTOR_ELEMENTS,
        .dot_rows = DOT_ROWS,
        .window_depth = WINDOW_DEPTH,
        .a_type = OPERAND_TYPE,
        .b_type = OPERAND_TYPE,
        .packed_a_type = packed_type,
        .packed_b_type = packed_type,
        .sum_type = SUM_TYPE,
        .is_chain = SUM_IS_FLOAT && SUM_BYTES >= 4 && GROUP == 1 && IS_FUSED,
        .a_in_place = A_IN_PLACE,
        .b_in_place = B_IN_PLACE,
        .gemv_takes_any_strides = GEMV_TAKES_ANY_STRIDES,
        .packed_bytes = packed_bytes,
        .pack = pack,
        .unpack = unpack,
        .block = block,
        .gemv_by_rows = gemv_by_rows,
        .gemv_by_dots = gemv_by_dots,
#if PARTS == 1
        .tiny = tiny,
#endif
#if BLAS_TYPE
        .triangle = triangle,
        .factor_panel = factor_panel,
        .substitute = substitute,
        .swap_rows = swap_rows,
        .solve_systems = solve_systems,
        .add_terms = add_terms,
        .add_to_terms = add_to_terms,
#endif
        .copy = copy,
        .store = store_sums,
#if HAS_LAYERS
        .layer = layer,
#endif
#if HAS_LAYERS && BLAS_TYPE
        .convert = convert,
        .expand = expand,
        .pack_narrow = pack_narrow_weights,
#if MULTIPLIES_NARROW
        .narrow_block = narrow_block,
#endif
#endif
        .peak = peak,
    };
}
