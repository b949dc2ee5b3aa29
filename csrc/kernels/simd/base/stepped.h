// Loads of elements that are not adjacent, for types that need no widening, and of lines at any
// step.
#pragma once

#include "convert.h"

#define REVERSED(i, _) (LANES - PARTS - (i) / PARTS * PARTS + (i) % PARTS)
// Every other element of two vectors, the second of which starts one element early.
#define STEPPED(i, _)                                                                              \
    ((i) / PARTS * 2 * PARTS + (i) % PARTS + ((i) >= MAX(LANES / 2, PARTS) ? PARTS : 0))

// A vector of elements that lie `step` elements apart, for a step of 1, -1 or 2.
INLINE vector load_stepped(const char *from, const int step) {
    if (step == 1) return load(from);
    if (step == 2)
        return SHUFFLE(load(from), load(from + VECTOR_BYTES - ELEMENT_BYTES), STEPPED, 0);
    const vector v = load(from + ELEMENT_BYTES - VECTOR_BYTES);
    return SHUFFLE(v, v, REVERSED, 0);
}

// `count` scalars of elements at any stride, then zeros.
INLINE vector gather(const char *from, int64_t stride, int64_t count) {
    vector v = {0};
    for (int64_t i = 0; i < count; i++)
        v[i] = *(const sum *)(from + i / PARTS * stride + i % PARTS * SUM_BYTES);
    return v;
}

// `count` scalars of a line of the matrix, from scalar `first` on.
INLINE vector load_line(const kernel_operand *b, const char *line, int64_t stride, int64_t first,
                        int64_t count, const int step) {
    if (step == 1) return load_widened(line + first * SCALAR_BYTES, count, IS_UNSIGNED(*b));
    if (step != 0 && count == LANES) return load_stepped(line + first * step * SCALAR_BYTES, step);
    return gather(line + first / PARTS * stride, stride, count);
}
