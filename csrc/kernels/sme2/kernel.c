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

HIDDEN void KERNEL_NAME(kernel_descriptor *descriptor) {
    *descriptor = (kernel_descriptor){
        .mr = LANES,
        .nr = TILES * PANEL_LANES(SIDE_B),
        .kr = GROUP,
        .a_type = OPERAND_TYPE,
        .b_type = OPERAND_TYPE,
        .packed_a_type = OPERAND_TYPE,
        .packed_b_type = OPERAND_TYPE,
        .sum_type = SUM_TYPE,
        .on_matrix_unit = true,
        .is_chain = BLAS_TYPE,
        .b_in_place = B_CAN_STAY,
        .adds_bias = B_CAN_STAY,
        .packed_bytes = packed_bytes,
        .pack = pack,
        .unpack = unpack,
        .block = block,
#if BLAS_TYPE && PARTS == 1
        .gemv_by_rows = gemv_by_rows,
        .gemv_by_dots = gemv_by_dots,
#endif
#if BLAS_TYPE
        .triangle = triangle,
        .copy = copy,
#endif
#ifdef TYPE_f32
        .pack_narrow = LANES == NARROW_LANES ? pack_narrow_weights : nullptr,
#endif
    };
}
