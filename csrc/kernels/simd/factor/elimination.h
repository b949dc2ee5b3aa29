// Factors a few columns. In LU and Cholesky, each element meets its terms one by one in the order
// of the columns, whatever the vector's width.
#pragma once

#include "householder.h"
#include "swap.h"

// So many columns are eliminated from the rest in one pass, over as many vectors of rows as the
// registers hold.
#define PASS_COLUMNS 4
#define PASS_VECTORS (VECTOR_BYTES == 16 && TILE_ROWS * TILE_VECTORS >= 24 ? 4 / PARTS : 2)
#define PASS_BYTES (PASS_VECTORS * VECTOR_BYTES)

// What is fixed at compile time in one instance of the pass.
typedef struct {
    int depth;
    bool is_cholesky;
} pass_shape;

INLINE void eliminate_rows(const work_columns w, int64_t at, int64_t first, int64_t end,
                           const pass_shape shape, const bool is_top) {
    const int64_t next = first + shape.depth;
    vector sources[PASS_COLUMNS][PASS_VECTORS];
#pragma unroll
    for (int i = 0; i < shape.depth * PASS_VECTORS; i++) {
        const int p = i / PASS_VECTORS, v = i % PASS_VECTORS;
        sources[p][v] = load(column_at(w, first + p) + at + v * VECTOR_BYTES);
    }
    if (shape.is_cholesky) end = MIN(end, (at + PASS_BYTES) / ELEMENT_BYTES);
#pragma nounroll
    for (int64_t j = next; j < end; j++) {
        sum factors[PASS_COLUMNS][PARTS];
#pragma unroll
        for (int p = 0; p < shape.depth; p++) {
            const sum *x = shape.is_cholesky ? entry(w, j, first + p) : entry(w, first + p, j);
            factors[p][PARTS - 1] = shape.is_cholesky ? -x[PARTS - 1] : x[PARTS - 1];
            factors[p][0] = x[0];
        }
#pragma unroll
        for (int v = 0; v < PASS_VECTORS; v++) {
            char *target = column_at(w, j) + at + v * VECTOR_BYTES;
            const vector old = load(target);
            vector x = old;
#pragma unroll
            for (int p = 0; p < shape.depth; p++) x = minus_times(x, sources[p][v], factors[p]);
            store(target,
                  is_top ? where(rows_at(at + v * VECTOR_BYTES) >= (whole)next, x, old) : x);
        }
    }
}

// Takes the columns from `first` on out of the later ones up to `end`, below their own rows.
// Cholesky never reads what lies above the diagonal, and so need not keep it.
INLINE void eliminate(const work_columns w, int64_t rows, int64_t first, int64_t end,
                      const pass_shape shape) {
    if (first + shape.depth >= MIN(rows, end)) return;
    int64_t at = (first + shape.depth) * ELEMENT_BYTES & -PASS_BYTES;
    if (!shape.is_cholesky) {
        eliminate_rows(w, at, first, end, shape, true);
        at += PASS_BYTES;
    }
#pragma nounroll
    for (; at < rows * ELEMENT_BYTES; at += PASS_BYTES)
        eliminate_rows(w, at, first, end, shape, false);
}

INLINE vector pivot_sizes(const char *from) {
    const vector size = absolute(load(from));
    return PARTS == 2 ? size + swap_parts(size) : size;
}

// As in LAPACK, the first row with the largest |real| + |imaginary|.
INLINE int64_t pivot_row(const work_columns w, int64_t rows, int64_t j) {
    const char *column = column_at(w, j);
    int64_t at = vector_holding(j);
    wholes here = rows_at(at), found = here;
    vector largest = larger(where(here >= (whole)j, pivot_sizes(column + at), splat(0)), splat(0));
#pragma unroll 4
    for (at += VECTOR_BYTES; at < rows * ELEMENT_BYTES; at += VECTOR_BYTES) {
        const vector size = pivot_sizes(column + at);
        here += VECTOR_ELEMENTS;
        found = whole_where(size > largest, here, found);
        largest = larger(size, largest);
    }
    const wholes never = (whole)rows - (wholes){};
    const sum most = largest_lane(largest);
    return most == 0 ? j : __builtin_reduce_min(whole_where(largest == most, found, never));
}

INLINE void swap_in_column(const work_columns w, int64_t j, int64_t row, int64_t other) {
    swap_bytes((char *)entry(w, row, j), (char *)entry(w, other, j), ELEMENT_BYTES);
}

// The rows of U that the columns of a pass give to a later column.
INLINE void finish_top(const work_columns w, int64_t first, int64_t j) {
    vector u[PASS_COLUMNS];
#pragma unroll
    for (int i = 0; i < PASS_COLUMNS; i++) {
        u[i] = load_element(entry(w, first + i, j));
#pragma unroll
        for (int p = 0; p < i; p++)
            u[i] = minus_times(u[i], load_element(entry(w, first + i, first + p)),
                               (sum[]){u[p][0], u[p][1]});
        if (i > 0) store_element(entry(w, first + i, j), u[i]);
    }
}

static int64_t factor_lu(const work_columns w, int64_t rows, int64_t columns, int32_t *pivots) {
    int64_t failure = 0;
    for (int64_t first = 0; first < columns; first += PASS_COLUMNS) {
        const int64_t end = MIN(first + PASS_COLUMNS, columns);
        for (int64_t j = first; j < end; j++) {
            const int64_t pivot = pivots[j] = (int32_t)pivot_row(w, rows, j);
            const bool is_singular = is_zero(entry(w, pivot, j));
            const divisor d = divisor_of(entry(w, pivot, j));
#pragma unroll 4
            for (int64_t each = 0; pivot != j && each < columns; each++)
                swap_in_column(w, each, j, pivot);
            if (is_singular && !failure) failure = j + 1;
            if (!is_singular) divide_from(column_at(w, j), j + 1, rows * ELEMENT_BYTES, d);
            eliminate(w, rows, j, end, (pass_shape){.depth = 1});
        }
        for (int64_t j = end; j < columns; j++) finish_top(w, first, j);
        eliminate(w, rows, first, columns, (pass_shape){.depth = PASS_COLUMNS});
    }
    return failure;
}

static int64_t factor_cholesky(const work_columns w, int64_t order) {
    for (int64_t first = 0; first < order; first += PASS_COLUMNS) {
        const int64_t end = MIN(first + PASS_COLUMNS, order);
        for (int64_t j = first; j < end; j++) {
            sum *diagonal = entry(w, j, j);
            if (diagonal[0] <= 0) return j + 1;
            const sum root = __builtin_elementwise_sqrt(diagonal[0]), reciprocal = 1 / root;
            char *column = column_at(w, j);
            for (int64_t at = vector_holding(j); at < order * ELEMENT_BYTES; at += VECTOR_BYTES)
                store(column + at, where(rows_at(at) == (whole)j, as_element(root),
                                         load(column + at) * reciprocal));
            eliminate(w, order, j, end, (pass_shape){.depth = 1, .is_cholesky = true});
        }
        eliminate(w, order, first, order, (pass_shape){PASS_COLUMNS, .is_cholesky = true});
    }
    return 0;
}

// The square on the diagonal whose corner is (j, j), as far as it lies in the lower triangle.
INLINE void give_corner(const work_columns w, kernel_view to, int64_t j, int64_t size) {
    if (to.column_stride != ELEMENT_BYTES) {
        for (int64_t x = j; x < j + size; x++) {
            if (to.row_stride == ELEMENT_BYTES) {
                const int64_t bytes = (j + size - x) * ELEMENT_BYTES;
                store_bytes(element_at(to, x, x), load_bytes((char *)entry(w, x, x), bytes), bytes);
            }
            for (int64_t i = x; to.row_stride != ELEMENT_BYTES && i < j + size; i++)
                store_element((sum *)element_at(to, i, x), load_element(entry(w, i, x)));
        }
        return;
    }
    vector square[LANES];
#pragma unroll
    for (int x = 0; x < VECTOR_ELEMENTS; x++)
        square[x] = load((char *)entry(w, j, j + MIN(x, size - 1)));
    transpose(square, PARTS);
#pragma unroll
    for (int y = 0; y < VECTOR_ELEMENTS; y++)
        if (y < size) store_bytes(element_at(to, j + y, j), square[y], (y + 1) * ELEMENT_BYTES);
}

static void give_triangle(const work_columns w, kernel_view to, int64_t order) {
    for (int64_t i = 0; i < order; i += VECTOR_ELEMENTS) {
        const int64_t size = MIN(order - i, VECTOR_ELEMENTS);
        const kernel_view from = {(char *)entry(w, i, 0), ELEMENT_BYTES, w.stride};
        const kernel_view rows = {element_at(to, i, 0), to.row_stride, to.column_stride};
        if (i > 0) copy(&(kernel_copy){size, i, from, rows, false});
        give_corner(w, to, i, size);
    }
}

INLINE void clear_above(const work_columns w, int64_t order) {
    for (int64_t j = 1; j < order; j++) {
        char *column = column_at(w, j);
        for (int64_t at = 0; at < j * ELEMENT_BYTES; at += VECTOR_BYTES)
            store(column + at, where(rows_at(at) < (whole)j, splat(0), load(column + at)));
    }
}

static int64_t factor_panel(const kernel_panel *p) {
    const work_columns w = columns_in(p->work, p->work_stride, p->rows);
    take_columns(w, 0, p->from, p->rows, p->columns, false);
    int64_t failure = 0;
    if (p->method == METHOD_CHOLESKY) {
        failure = factor_cholesky(w, p->rows);
        if (!p->clears) return give_triangle(w, p->to, p->rows), failure;
        clear_above(w, p->rows);
    } else if (p->method == METHOD_LU) {
        failure = factor_lu(w, p->rows, p->columns, (int32_t *)p->records);
    } else {
        factor_qr(w, p->columns, p->record_count, (sum *)p->records);
    }
    copy(&(kernel_copy){p->rows, p->columns, as_view(w, 0), p->to, false});
    return failure;
}
