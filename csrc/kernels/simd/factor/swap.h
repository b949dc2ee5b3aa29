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

// Swaps that touch most lines of a contiguous column would wait for each in turn, so the next
// columns are then fetched in order.
INLINE int64_t bytes_worth_fetching(const kernel_swaps *s) {
    int64_t last_row = 0;
    for (int64_t i = 0; i < s->count; i++) last_row = MAX(last_row, s->pivots[i]);
    const int64_t bytes = last_row * ELEMENT_BYTES;
    return s->a.row_stride == ELEMENT_BYTES && 2 * s->count * CACHE_LINE >= bytes ? bytes : 0;
}

// So many columns share each reading of a pivot. More would crowd the sets of L1.
#define SWAP_COLUMNS 4

INLINE void swap_in_columns(const kernel_swaps s, int64_t first_column, const int columns) {
    const int64_t step = s.backwards ? -1 : 1;
    char *tops[SWAP_COLUMNS];
#pragma unroll
    for (int j = 0; j < columns; j++) tops[j] = element_at(s.a, 0, first_column + j);
    for (int64_t left = s.count, i = s.backwards ? s.count - 1 : 0; left > 0; left--, i += step) {
        const int64_t here = i * s.a.row_stride, there = s.pivots[i] * s.a.row_stride;
#pragma unroll
        for (int j = 0; j < columns; j++) {
            char x[ELEMENT_BYTES], y[ELEMENT_BYTES];
            __builtin_memcpy(x, tops[j] + here, sizeof x),
                __builtin_memcpy(y, tops[j] + there, sizeof y);
            __builtin_memcpy(tops[j] + here, y, sizeof y),
                __builtin_memcpy(tops[j] + there, x, sizeof x);
        }
    }
}

static void swap_rows(const kernel_swaps *given) {
    const kernel_swaps s = *given;
    const int64_t first = s.backwards ? s.count - 1 : 0, step = s.backwards ? -1 : 1;
    const int64_t bytes = s.columns * ELEMENT_BYTES;
    if (s.a.column_stride != ELEMENT_BYTES || s.columns == 1) {
        const int64_t ahead = s.columns > SWAP_COLUMNS ? bytes_worth_fetching(&s) : 0;
        int64_t j = 0;
        for (; j + SWAP_COLUMNS <= s.columns; j += SWAP_COLUMNS) {
            for (int64_t next = j + SWAP_COLUMNS; next < MIN(j + 2 * SWAP_COLUMNS, s.columns);
                 next++)
                for (int64_t at = 0; at < ahead; at += CACHE_LINE)
                    prefetch_far(element_at(s.a, 0, next) + at);
            swap_in_columns(s, j, SWAP_COLUMNS);
        }
        for (; j < s.columns; j++) swap_in_columns(s, j, 1);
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
