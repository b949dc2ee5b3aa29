// Triangular multiply and solve, on a strip of right-hand sides four vectors wide. Even the
// diagonal goes by outer products, predicated to the rows that they concern: nothing else is fast
// in here.
#pragma once

#include "multiply.h"
#include "pack.h"

// The strip is mirrored in `work` as a wide panel: the input to multiply, or the solved rows.
INLINE char *work_row(const kernel_triangle *t, int64_t row) STREAMING {
    return t->work + row * PARTS * QUAD_BYTES;
}

// Adds or subtracts (real + i imaginary) x in each of `rows`, for a row x of the strip.
INLINE void outer_element(svbool_t rows, const char *real, [[maybe_unused]] const char *imaginary,
                          quad x, const int kind) STREAMING {
    outer_products(rows, load(real, rows), x, kind);
#if PARTS == 2
    outer_products(rows, load(imaginary, rows), quad_times_i(x), kind);
#endif
}

INLINE void keep_row(const kernel_triangle *t, int64_t row, quad x) STREAMING {
    store_packed(work_row(t, row), x);
#if PARTS == 2
    store_packed(work_row(t, row) + QUAD_BYTES, quad_times_i(x));
#endif
}

// Row `r` of the panel at `first` meets the diagonal, then passes its value on to the later rows.
INLINE void diagonal_step(const kernel_triangle *t, const char *panel, int64_t first, int64_t rows,
                          int64_t r, const bool solve) STREAMING {
    const char *factors = t->diagonal + first * WORD_BYTES;
    const char *column = panel + (first + r) * PARTS * VECTOR_BYTES;
    const svbool_t own = bytes_between(r * WORD_BYTES, (r + 1) * WORD_BYTES);
    const svbool_t later = t->upper ? first_bytes(r * WORD_BYTES)
                                    : bytes_between((r + 1) * WORD_BYTES, rows * WORD_BYTES);
    quad x = solve ? read_row(r) : load_packed(work_row(t, first + r));
    if (solve && t->scales) {
        write_row(r, negative_zeros());
        outer_products(own, load(t->scales + first * WORD_BYTES, own), x, ADD);
        x = read_row(r);
    }
    if (solve) write_row(r, negative_zeros());
    if (PARTS == 2 && t->has_ones)
        outer_products(own, load(factors, own), x, ADD);
    else
        outer_element(own, factors, factors + t->order * WORD_BYTES, x, ADD);
    if (solve) {
        x = read_row(r);
        keep_row(t, first + r, x);
    }
    outer_element(later, column, column + VECTOR_BYTES, x, solve ? SUBTRACT : ADD);
}

INLINE void triangle_strip(const kernel_triangle t, char *strip, int64_t bytes, const bool solve)
    STREAMING {
    for (int64_t row = 0; !solve && row < t.order; row++)
        keep_row(&t, row, load_quad(strip + row * t.b_stride, first_bytes_of_quad(bytes)));

    const int64_t panels = CEIL_DIV(t.order, LANES);
    for (int64_t index = 0; index < panels; index++) {
        const int64_t first = (t.upper ? panels - 1 - index : index) * LANES;
        const int64_t rows = MIN(t.order - first, LANES), done = t.upper ? first + rows : 0;
        const char *panel = t.a.panels + first / LANES * PANEL_BYTES(t.order);
        char *b = strip + first * t.b_stride;

        svzero_za();
        for (int64_t r = 0; solve && r < rows; r++) load_row(0, 4, r, b + r * t.b_stride, bytes);
        const wide_rows beside = {
            .data = work_row(&t, done), .stride = QUAD_BYTES, .bytes = QUAD_BYTES};
        multiply_rows(panel + done * PARTS * VECTOR_BYTES, beside,
                      (t.upper ? t.order - done : first) * PARTS, &(lookahead){}, PLAIN,
                      solve ? SUBTRACT : ADD);
        for (int64_t step = 0; step < rows; step++)
            diagonal_step(&t, panel, first, rows, t.upper ? rows - 1 - step : step, solve);
        for (int64_t r = 0; r < rows; r++) store_row(0, 4, r, b + r * t.b_stride, bytes);
    }
}

OUTLINED void solve_strip(const kernel_triangle *t, char *strip, int64_t bytes) STREAMING {
    triangle_strip(*t, strip, bytes, true);
}

OUTLINED void multiply_strip(const kernel_triangle *t, char *strip, int64_t bytes) STREAMING {
    triangle_strip(*t, strip, bytes, false);
}

OUTLINED void triangle_strips(const kernel_triangle *t) STREAMING {
    if (t->a.state == OPERAND_TO_PACK) pack_slim(SIDE_A, &t->a, 0, 0, t->order, t->order);
    const int64_t row_bytes = t->n * ELEMENT_BYTES;
    for (int64_t at = 0; at < row_bytes; at += QUAD_BYTES) {
        if (t->solve)
            solve_strip(t, t->b + at, row_bytes - at);
        else
            multiply_strip(t, t->b + at, row_bytes - at);
    }
}

ENTRY void triangle(const kernel_triangle *t) { triangle_strips(t); }
