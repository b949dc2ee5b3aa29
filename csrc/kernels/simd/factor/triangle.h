// Triangular multiply and solve, across a strip of right-hand sides. For each panel of the
// triangle, the tile loop takes the rectangle beside the diagonal, and the rest stays in registers.
#pragma once

#include "../multiply/tile.h"

// The strip is mirrored in `work` as a packed panel of B: the input to multiply, or the solved
// rows, negated so that adding their products subtracts.
INLINE char *work_row(const kernel_triangle *t, int64_t row) {
    return t->work + row * PARTS * B_ROW_BYTES;
}

INLINE int64_t bytes_in_vector(int64_t row_bytes, int v) {
    return CLAMP(row_bytes - v * VECTOR_BYTES, 0, VECTOR_BYTES);
}

INLINE vector add_times_diagonal(vector sums, vector x, vector real, vector imaginary,
                                 bool has_ones) {
    return PARTS == 2 && has_ones ? sums + x : multiply_add_element(sums, x, real, imaginary);
}

// Row `r` of the tile at `first` meets the diagonal, then passes its value on to the later rows.
INLINE void diagonal_step(tile_sums sums, const kernel_triangle *t, const char *panel, char *strip,
                          int64_t row_bytes, int64_t first, const int r, const bool upper) {
    const int64_t row = first + r;
    const char *column = panel + row * PARTS * A_ROW_BYTES;
    const vector real = broadcast(t->diagonal + row * SUM_BYTES);
    const vector imaginary = broadcast(t->diagonal + ((PARTS - 1) * t->order + row) * SUM_BYTES);
    char *b = strip + row * t->b_stride, *work = work_row(t, row);
    vector x[TILE_VECTORS];
#pragma unroll
    for (int v = 0; v < TILE_VECTORS; v++) {
        const int64_t at = v * VECTOR_BYTES, bytes = bytes_in_vector(row_bytes, v);
        if (t->solve) {
            x[v] = sums[r][v];
            if (t->scales) x[v] *= broadcast(t->scales + row * SUM_BYTES);
            x[v] = add_times_diagonal(-splat(0), x[v], real, imaginary, t->has_ones);
            store_bytes(b + at, x[v], bytes);
            x[v] = -x[v];
            put_b(work + at, B_ROW_BYTES, x[v]);
        } else {
            x[v] = load(work + at);
            store_bytes(b + at, add_times_diagonal(sums[r][v], x[v], real, imaginary, t->has_ones),
                        bytes);
        }
    }
#pragma unroll
    for (int later = upper ? 0 : r + 1; later < (upper ? r : TILE_ROWS); later++) {
        const char *factor = column + later * SUM_BYTES;
#pragma unroll
        for (int v = 0; v < TILE_VECTORS; v++)
            sums[later][v] = multiply_add_element(sums[later][v], x[v], broadcast(factor),
                                                  broadcast(factor + (PARTS - 1) * A_ROW_BYTES));
    }
}

INLINE char *panel_at(const kernel_triangle *t, int64_t first_row) {
    return t->a.panels + first_row / TILE_ROWS * panel_bytes(A_ROW_BYTES, t->order);
}

// Each panel is packed only as far as the triangle reaches.
static void pack_triangle(const kernel_triangle *t) {
    kernel_operand part = t->a;
    for (int64_t first = 0; first < t->order; first += TILE_ROWS) {
        const int64_t rows = MIN(t->order - first, TILE_ROWS), skipped = t->upper ? first : 0;
        part.data = t->a.data + first * part.lane_stride + skipped * part.depth_stride;
        part.panels = panel_at(t, first) + skipped * PARTS * A_ROW_BYTES;
        pack(SIDE_A, &part, rows, t->upper ? t->order - first : first + rows);
    }
}

INLINE void triangle_strip(const kernel_triangle t, char *strip, int64_t row_bytes,
                           const bool upper) {
    const tile_shape shape = {TILE_ROWS, TILE_VECTORS, .a_packed = true};
    const int64_t panels = CEIL_DIV(t.order, TILE_ROWS);
    for (int64_t index = 0; index < panels; index++) {
        const int64_t first = (upper ? panels - 1 - index : index) * TILE_ROWS;
        const int64_t rows = MIN(t.order - first, TILE_ROWS), done = upper ? first + rows : 0;
        const char *panel = panel_at(&t, first);
        const tile_run beside = {.steps = (upper ? t.order - done : first) * PARTS,
                                 .b_step_stride = B_ROW_BYTES};
        tile_sums sums = {};
#pragma unroll
        for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) {
            const int r = i / TILE_VECTORS, v = i % TILE_VECTORS;
            if (t.solve && r < rows)
                sums[r][v] = load_bytes(strip + (first + r) * t.b_stride + v * VECTOR_BYTES,
                                        bytes_in_vector(row_bytes, v));
        }
        accumulate(sums, &beside, panel + done * PARTS * A_ROW_BYTES, work_row(&t, done), 0, shape);
#pragma unroll
        for (int step = 0; step < TILE_ROWS; step++) {
            const int r = upper ? TILE_ROWS - 1 - step : step;
            if (r < rows) diagonal_step(sums, &t, panel, strip, row_bytes, first, r, upper);
        }
    }
}

static void triangle(const kernel_triangle *t) {
    if (t->a.state == OPERAND_TO_PACK) pack_triangle(t);
    for (int64_t j = 0; j < t->n; j += TILE_COLUMNS) {
        const int64_t row_bytes = MIN(t->n - j, TILE_COLUMNS) * ELEMENT_BYTES;
        char *strip = t->b + j * ELEMENT_BYTES;
        for (int64_t row = 0; !t->solve && row < t->order; row++) {
#pragma unroll
            for (int v = 0; v < TILE_VECTORS; v++)
                put_b(work_row(t, row) + v * VECTOR_BYTES, B_ROW_BYTES,
                      load_bytes(strip + row * t->b_stride + v * VECTOR_BYTES,
                                 bytes_in_vector(row_bytes, v)));
        }
        if (t->upper)
            triangle_strip(*t, strip, row_bytes, true);
        else
            triangle_strip(*t, strip, row_bytes, false);
    }
}
