// What one build of the vector kernels multiplies, chosen by a TYPE_* macro.
//
// An element is PARTS scalars. Packing turns GROUP scalars that are adjacent in depth into one
// word, which is as wide as a sum. Integer sums are unsigned so that they wrap.
//
// A complex product runs on the real tiles (the 1m method): a row of A is read as 2k reals, and
// each row b of B is packed as the two rows b and i b.
#pragma once

#include <stdint.h>

#if defined(TYPE_f32) || defined(TYPE_c64)
typedef float scalar, sum;
#define SUM_BYTES 4
#define SUM_IS_FLOAT 1
#elif defined(TYPE_f64) || defined(TYPE_c128)
typedef double scalar, sum;
#define SUM_BYTES 8
#define SUM_IS_FLOAT 1
#elif defined(TYPE_f16)
typedef _Float16 scalar;
typedef float sum;
#define SUM_BYTES 4
#define SUM_IS_FLOAT 1
#define WIDENS 1
#elif defined(TYPE_f16_sum16)
typedef _Float16 scalar, sum;
#define SUM_BYTES 2
#define SUM_IS_FLOAT 1
#elif defined(TYPE_bf16)
typedef uint16_t scalar;
typedef float sum;
#define SUM_BYTES 4
#define SUM_IS_FLOAT 1
#define WIDENS 1
#elif defined(TYPE_i8)
typedef uint8_t scalar;
typedef uint32_t sum;
#define SUM_BYTES 4
#define WIDENS 1
#elif defined(TYPE_i16)
typedef uint16_t scalar, sum;
#define SUM_BYTES 2
#elif defined(TYPE_i32)
typedef uint32_t scalar, sum;
#define SUM_BYTES 4
#elif defined(TYPE_i64)
typedef uint64_t scalar, sum;
#define SUM_BYTES 8
#endif

#ifndef SUM_IS_FLOAT
#define SUM_IS_FLOAT 0
#endif

#ifndef WIDENS
#define WIDENS 0
#endif

#if defined(TYPE_c64) || defined(TYPE_c128)
#define PARTS 2
#else
#define PARTS 1
#endif

#if defined(TYPE_f32) || defined(TYPE_f64) || PARTS == 2
#define BLAS_TYPE 1
#else
#define BLAS_TYPE 0
#endif

#define SCALAR_BYTES ((int64_t)sizeof(scalar))
#define ELEMENT_BYTES (PARTS * SCALAR_BYTES)
