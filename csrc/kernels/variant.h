// The types that one compilation of a kernel takes and sums in, chosen by a TYPE_* macro.
#pragma once

#include "contract/kernel.h"

#if defined(TYPE_f32)
#define OPERAND_TYPE PYSME_F32
#elif defined(TYPE_f64)
#define OPERAND_TYPE PYSME_F64
#elif defined(TYPE_c64)
#define OPERAND_TYPE PYSME_C64
#elif defined(TYPE_c128)
#define OPERAND_TYPE PYSME_C128
#elif defined(TYPE_f16)
#define OPERAND_TYPE PYSME_F16
#define SUM_TYPE PYSME_F32
#elif defined(TYPE_f16_sum16)
#define OPERAND_TYPE PYSME_F16
#elif defined(TYPE_bf16)
#define OPERAND_TYPE PYSME_BF16
#define SUM_TYPE PYSME_F32
#elif defined(TYPE_i8)
#define OPERAND_TYPE PYSME_I8
#define SUM_TYPE PYSME_I32
#elif defined(TYPE_i16)
#define OPERAND_TYPE PYSME_I16
#elif defined(TYPE_i32)
#define OPERAND_TYPE PYSME_I32
#elif defined(TYPE_i64)
#define OPERAND_TYPE PYSME_I64
#endif

#ifndef SUM_TYPE
#define SUM_TYPE OPERAND_TYPE
#endif
