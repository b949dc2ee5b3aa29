// The vector kernels. build.zig compiles this file once for each instruction set and type.
#include "../variant.h"
#include "finish/store.h"
#include "multiply/block.h"
#include "multiply/gemv.h"
#include "multiply/peak.h"
#if BLAS_TYPE
#include "decompose/chase.h"
#include "decompose/jacobi.h"
#include "factor/elimination.h"
#include "factor/substitution.h"
#include "factor/swap.h"
#include "factor/systems.h"
#include "factor/triangle.h"
#endif
#ifdef TYPE_f32
#include "search/sift.h"
#include "search/sketch.h"
#endif
#ifdef TYPE_f64
#include "decompose/secular.h"
#include "search/measure.h"
#endif
#if PARTS == 2
#include "finish/combine.h"
#endif
#define HAS_LAYERS (SUM_IS_FLOAT && SUM_BYTES >= 4 && PARTS == 1)
#if HAS_LAYERS
#include "finish/layer.h"
#endif
#if HAS_LAYERS && BLAS_TYPE
#include "move/widen.h"
#include "multiply/narrow.h"
#endif

HIDDEN void KERNEL_NAME(kernel *entries) {
    // Packing widens scalars until a group of them fills a word.
    const uint8_t packed_type = GROUP == 1                          ? SUM_TYPE
                                : GROUP * SCALAR_BYTES == SUM_BYTES ? OPERAND_TYPE
                                                                    : PYSME_I16;
    entries->multiply = (kernel_multiplier){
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
        .block = block,
        .gemv_by_rows = gemv_by_rows,
        .gemv_by_dots = gemv_by_dots,
        .peak = peak,
    };
    entries->move = (kernel_mover){.copy = copy, .unpack = unpack};
    entries->finish = (kernel_finisher){.store = store_sums};
#if BLAS_TYPE
    entries->factor =
        (kernel_factorer){triangle, factor_panel, substitute, swap_rows, solve_systems};
    entries->decompose = (kernel_decomposer){.chase = chase, .small_spectra = small_spectra};
#endif
#ifdef TYPE_f32
    entries->search = (kernel_searcher){.sketch = sketch, .sift = sift};
#endif
#ifdef TYPE_f64
    entries->decompose.secular = secular;
    entries->search.measure = measure;
#endif
#if PARTS == 1
    entries->multiply.tiny = tiny;
#else
    entries->move.take_parts = take_parts;
    entries->finish.put_parts = put_parts;
#endif
#if HAS_LAYERS
    entries->finish.layer = layer;
#endif
#if HAS_LAYERS && BLAS_TYPE
    entries->move.convert = convert;
    entries->move.expand = expand;
    entries->move.pack_narrow = pack_narrow_weights;
#if MULTIPLIES_NARROW
    entries->multiply.narrow_block = narrow_block;
#endif
#endif
}
