// What one build of the SME2 kernels multiplies, chosen by a TYPE_* macro.
//
// An element is PARTS scalars. GROUP scalars that are adjacent in depth make one word, which is as
// wide as a sum, and one outer product consumes a vector of words from each operand: a step.
//
// A complex product runs on the real outer products (the 1m method): a row of A is read as 2k
// reals, and each row b of B is packed as the two rows b and i b.
#pragma once

#if defined(TYPE_f32) || defined(TYPE_c64)
#define WORD_BITS 32
#define GROUP 1
#elif defined(TYPE_f64) || defined(TYPE_c128)
#define WORD_BITS 64
#define GROUP 1
#elif defined(TYPE_f16) || defined(TYPE_bf16)
#define WORD_BITS 32
#define GROUP 2
#elif defined(TYPE_i8)
#define WORD_BITS 32
#define GROUP 4
#elif defined(TYPE_f16_sum16)
#define WORD_BITS 16
#define GROUP 1
#endif

#if defined(TYPE_c64)
#define PARTS 2
#define VALUE_BITS 64
#elif defined(TYPE_c128)
#define PARTS 2
#define VALUE_BITS 128
#else
#define PARTS 1
#define VALUE_BITS WORD_BITS
#endif

// Four tiles in flight hide the latency of an outer product. ZA has only two of 16-bit sums.
#define TILES (WORD_BITS == 16 ? 2 : 4)
#define BLAS_TYPE (GROUP == 1 && WORD_BITS > 16)
#define SUM_IS_FLOAT (GROUP < 4)
// A row of such a B is a step just as it lies.
#define B_CAN_STAY (BLAS_TYPE && PARTS == 1)
#define CAN_SPREAD (SUM_IS_FLOAT && TILES == 4)

#define WORD_BYTES (WORD_BITS / 8)
#define SCALAR_BYTES (WORD_BYTES / GROUP)
#define ELEMENT_BYTES (PARTS * SCALAR_BYTES)
#define C_ELEMENT_BYTES (PARTS * WORD_BYTES)
