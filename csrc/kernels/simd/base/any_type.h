// Loads and stores of real elements whose type is known only at run time, for kernels that sum in
// float32 or float64.
#pragma once

#include "convert.h"

typedef float floats __attribute__((vector_size(LANES * 4)));
typedef double doubles __attribute__((vector_size(LANES * 8)));
typedef _Float16 halves __attribute__((vector_size(LANES * 2)));
typedef int32_t integers __attribute__((vector_size(LANES * 4)));
typedef int8_t signed_bytes __attribute__((vector_size(LANES)));
typedef uint8_t unsigned_bytes __attribute__((vector_size(LANES)));

#define UNALIGNED(type, address)                                                                   \
    (((struct __attribute__((packed, may_alias)) { type value; } *)(address))->value)
#define CONVERT __builtin_convertvector

INLINE int64_t type_bytes(int type) {
    return type == PYSME_F64 ? 8 : type == PYSME_F32 ? 4 : type >= PYSME_I8 ? 1 : 2;
}

INLINE vector load_whole(const char *from, int type) {
    switch (type) {
    case PYSME_F16: return CONVERT(CONVERT(UNALIGNED(halves, from), floats), vector);
    case PYSME_BF16:
        return CONVERT((floats)(CONVERT(UNALIGNED(bits16, from), bits32) << 16), vector);
    case PYSME_I8: return CONVERT(CONVERT(UNALIGNED(signed_bytes, from), integers), vector);
    case PYSME_U8: return CONVERT(CONVERT(UNALIGNED(unsigned_bytes, from), integers), vector);
    case PYSME_F64: return CONVERT(UNALIGNED(doubles, from), vector);
    default: return CONVERT(UNALIGNED(floats, from), vector);
    }
}

// As the sums' own type, or from float32 as a 16-bit float.
INLINE void store_whole(char *to, vector v, [[maybe_unused]] int type) {
#if SUM_BYTES == 4
    if (type == PYSME_F16) return (void)(UNALIGNED(halves, to) = CONVERT(v, halves));
    if (type == PYSME_BF16) return (void)(UNALIGNED(bits16, to) = to_bfloat16(v));
#endif
    store(to, v);
}

INLINE vector rounded_to(vector v, int type) {
    char rounded[VECTOR_BYTES];
    store_whole(rounded, v, type);
    return load_whole(rounded, type);
}

INLINE void copy_elements(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                          int64_t count, int64_t bytes) {
#pragma nounroll
    for (; count > 0; count--, to += to_stride, from += from_stride) {
        if (bytes == 4)
            __builtin_memcpy(to, from, 4);
        else if (bytes == 2)
            __builtin_memcpy(to, from, 2);
        else if (bytes == 8)
            __builtin_memcpy(to, from, 8);
        else
            *to = *from;
    }
}

// `count` elements at any stride, then zeros.
[[maybe_unused, gnu::noinline]] static vector load_any(const char *from, int type, int64_t stride,
                                                       int64_t count) {
    if (count == LANES && stride == type_bytes(type)) return load_whole(from, type);
    char gathered[sizeof(doubles)] = {};
    copy_elements(gathered, type_bytes(type), from, stride, count, type_bytes(type));
    return load_whole(gathered, type);
}

[[maybe_unused, gnu::noinline]] static void store_any(char *to, vector v, int type, int64_t stride,
                                                      int64_t count) {
    if (count == LANES && stride == type_bytes(type)) return store_whole(to, v, type);
    char rounded[VECTOR_BYTES];
    store_whole(rounded, v, type);
    copy_elements(to, stride, rounded, type_bytes(type), count, type_bytes(type));
}
