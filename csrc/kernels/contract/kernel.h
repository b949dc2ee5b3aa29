// The contract between the Zig driver and the C kernels. It has six parts: multiplying, moving,
// finishing, factoring, decomposing and searching. zsrc/contract mirrors each part, and its
// conformance tests hold every kernel to it. docs/architecture.md defines the terms.
//
// 1. Every entry is an ordinary C function. Streaming mode and ZA begin and end inside it. It
//    allocates nothing, starts no thread, and touches no global. The driver holds back signals
//    while a thread is in the entry of a matrix unit.
// 2. Strides are signed, in bytes. Nothing outside a view is written, or read beyond its extent.
// 3. An entry that a kernel lacks is null.
#pragma once

#include "decompose.h"
#include "factor.h"
#include "finish.h"
#include "move.h"
#include "multiply.h"
#include "search.h"

typedef struct {
    kernel_multiplier multiply;
    kernel_mover move;
    kernel_finisher finish;
    kernel_factorer factor;
    kernel_decomposer decompose;
    kernel_searcher search;
} kernel;

// Each build of a kernel defines one function, KERNEL_NAME, that fills in a `kernel`. A matrix unit
// is given that of the core beside it, and replaces only the entries that it has itself.
#define HIDDEN __attribute__((visibility("hidden")))
#define INLINE static inline __attribute__((always_inline, unused))
