// Partial moves of a 16-byte vector, for instruction sets without masks.
#pragma once

typedef uint64_t vector_halves __attribute__((vector_size(16)));

INLINE uint64_t load_under_8(const char *from, int64_t bytes) {
    uint64_t bits = 0;
#pragma unroll
    for (int piece = 4; piece >= SCALAR_BYTES; piece /= 2) {
        if (!(bytes & piece)) continue;
        const int64_t at = bytes & ~(2 * piece - 1);
        uint64_t part = 0;
        __builtin_memcpy(&part, from + at, piece);
        bits |= part << (8 * at);
    }
    return bits;
}

INLINE void store_under_8(char *to, uint64_t bits, int64_t bytes) {
#pragma unroll
    for (int piece = 4; piece >= SCALAR_BYTES; piece /= 2) {
        if (!(bytes & piece)) continue;
        const int64_t at = bytes & ~(2 * piece - 1);
        const uint64_t part = bits >> (8 * at);
        __builtin_memcpy(to + at, &part, piece);
    }
}

INLINE vector load_partial(const char *from, int64_t bytes) {
    if (bytes < 8) return (vector)(vector_halves){load_under_8(from, bytes), 0};
    uint64_t low, high;
    __builtin_memcpy(&low, from, 8);
    if (bytes < 16)
        high = load_under_8(from + 8, bytes - 8);
    else
        __builtin_memcpy(&high, from + 8, 8);
    return (vector)(vector_halves){low, high};
}

INLINE void store_partial(char *to, vector v, int64_t bytes) {
    const uint64_t low = ((vector_halves)v)[0], high = ((vector_halves)v)[1];
    if (bytes == 16) {
        __builtin_memcpy(to, &v, 16);
    } else if (bytes >= 8) {
        __builtin_memcpy(to, &low, 8);
        store_under_8(to + 8, high, bytes - 8);
    } else {
        store_under_8(to, low, bytes);
    }
}
