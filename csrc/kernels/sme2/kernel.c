// The SME2 kernels, for any vector length. build.zig compiles this file once for each type.
#include "../variant.h"
#include "block.h"
#if BLAS_TYPE
#include "copy.h"
#include "triangle.h"
#endif
#if BLAS_TYPE && PARTS == 1
#include "gemv.h"
#endif
#ifdef TYPE_f32
#include "narrow.h"
#endif

HIDDEN void KERNEL_NAME(kernel *entries) {
    entries->multiply = (kernel_multiplier){
        .mr = LANES,
        .nr = TILES * PANEL_LANES(SIDE_B),
        .kr = GROUP,
        .a_type = OPERAND_TYPE,
        .b_type = OPERAND_TYPE,
        .packed_a_type = OPERAND_TYPE,
        .packed_b_type = OPERAND_TYPE,
        .sum_type = SUM_TYPE,
        .is_chain = BLAS_TYPE,
        .b_in_place = B_CAN_STAY,
        .adds_bias = B_CAN_STAY,
        .packed_bytes = packed_bytes,
        .pack = pack,
        .block = block,
#if BLAS_TYPE && PARTS == 1
        .gemv_by_rows = gemv_by_rows,
        .gemv_by_dots = gemv_by_dots,
#endif
    };
    entries->move.unpack = unpack;
    entries->move.pack_narrow = nullptr;
#ifdef TYPE_f32
    if (LANES == NARROW_LANES) entries->move.pack_narrow = pack_narrow_weights;
#endif
#if BLAS_TYPE
    entries->move.bulk_copy = copy;
    entries->factor.triangle = triangle;
#endif
}
