// Row swaps.
#pragma once

#include "../move/copy.h"

// A whole number of vectors, or less than one.
INLINE void swap_bytes(char *x, char *y, const int bytes) {
    const int piece = MIN(bytes, VECTOR_BYTES);
    vector from_x[COLUMN_MULTIPLE / VECTOR_BYTES], from_y[COLUMN_MULTIPLE / VECTOR_BYTES];
#pragma unroll
    for (int v = 0; v * piece < bytes; v++)
        from_x[v] = load_bytes(x + v * piece, piece), from_y[v] = load_bytes(y + v * piece, piece);
#pragma unroll
    for (int v = 0; v * piece < bytes; v++) store_bytes(x + v * piece, from_y[v], piece);
#pragma unroll
    for (int v = 0; v * piece < bytes; v++) store_bytes(y + v * piece, from_x[v], piece);
}

static void swap_rows(const kernel_swaps *given) {
    const kernel_swaps s = *given;
    const int64_t first = s.backwards ? s.count - 1 : 0, step = s.backwards ? -1 : 1;
    const int64_t bytes = s.columns * ELEMENT_BYTES;
    if (s.a.column_stride != ELEMENT_BYTES || s.columns == 1) {
        for (int64_t j = 0; j < s.columns; j++)
            for (int64_t left = s.count, i = first; left > 0; left--, i += step)
                swap_bytes(element_at(s.a, i, j), element_at(s.a, s.pivots[i], j), ELEMENT_BYTES);
        return;
    }
    for (int64_t left = s.count, i = first; left > 0; left--, i += step) {
        char *x = element_at(s.a, i, 0), *y = element_at(s.a, s.pivots[i], 0);
        if (x == y) continue;
        // Nothing else could foresee where the next pivot's row lies.
        const char *next = element_at(s.a, s.pivots[left > 1 ? i + step : i], 0);
        int64_t at = 0;
        for (; at + COLUMN_MULTIPLE <= bytes; at += COLUMN_MULTIPLE) {
#pragma unroll
            for (int line = 0; line < COLUMN_MULTIPLE; line += CACHE_LINE)
                prefetch_far(next + at + line);
            swap_bytes(x + at, y + at, COLUMN_MULTIPLE);
        }
        for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
            swap_bytes(x + at, y + at, VECTOR_BYTES);
        if (at == bytes) continue;
        const vector kept = load_bytes(x + at, bytes - at);
        store_bytes(x + at, load_bytes(y + at, bytes - at), bytes - at);
        store_bytes(y + at, kept, bytes - at);
    }
}
