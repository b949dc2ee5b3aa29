// Products of a block of a band with a vector, and updates of rank two.
//
// They work on whole lines and on whole groups of columns, so that every load is aligned. A vector
// is zero outside its own indices, which leaves the neighbours of a block as they are.
#pragma once

#include "../../contract/decompose.h"
#include "../factor/householder.h"

#define LINE_VECTORS (BAND_LINE / VECTOR_BYTES)
#define LINE_ELEMENTS (BAND_LINE / ELEMENT_BYTES)
#define GROUP_COLUMNS (BAND_GROUP / PARTS)

// Some indices, and the lines that hold them. A vector over them begins with the first line, at
// the index `top`, from which `start` and `end` are counted. Its `room` is a multiple of
// COLUMN_MULTIPLE bytes.
typedef struct {
    int64_t top, start, end, bytes, room;
} window;

INLINE window window_of(int64_t start, int64_t end) {
    const int64_t top = start & -LINE_ELEMENTS, bytes = (end - top) * ELEMENT_BYTES;
    return (window){top, start - top, end - top, (bytes + BAND_LINE - 1) & -BAND_LINE,
                    (bytes + COLUMN_MULTIPLE - 1) & -COLUMN_MULTIPLE};
}

INLINE sum *entry_at(const char *x, int64_t i) { return (sum *)(x + i * ELEMENT_BYTES); }

// The part of a vector that lies `at` bytes along, with zeros outside the window's own indices.
INLINE vector inside(const window w, int64_t at, vector x) {
    return where((rows_at(at) >= (whole)w.start) & (rows_at(at) < (whole)w.end), x, splat(0));
}

INLINE vector conjugated_if(bool wanted, vector x) {
    return PARTS == 2 && wanted ? conjugate(x) : x;
}

INLINE vector times_element(vector v, sum real, sum imaginary) {
    return PARTS == 1 ? v * real : multiply_add(v * real, splat(imaginary), times_i(v));
}

typedef struct {
    char *corner; // at the tops of both windows
    int64_t stride;
    window rows, columns;
} band_block;

#define EACH_GROUP(j, b)                                                                           \
    for (int64_t j = (b).columns.start & -GROUP_COLUMNS; j < (b).columns.end; j += GROUP_COLUMNS)

INLINE int64_t diagonal_line(int64_t column) { return column * ELEMENT_BYTES & -BAND_LINE; }

// For each column of a group, and for its real and its imaginary part, a line of partial sums.
typedef struct {
    vector of[BAND_GROUP * LINE_VECTORS];
} group_sums;

// Adds conj(x) y to the vector `v` of the line of column `c`.
INLINE void add_terms(group_sums *s, const int c, const int v, vector x, vector y) {
    vector *sums = &s->of[c * PARTS * LINE_VECTORS + v];
    sums[0] = multiply_add(sums[0], x, y);
    if (PARTS == 2) sums[LINE_VECTORS] = multiply_add(sums[LINE_VECTORS], times_i(x), y);
}

// Neighbours are added again and again, which is the same order at any width of vector.
INLINE void store_group_sums(sum *to, group_sums s) {
    int vectors = BAND_GROUP * LINE_VECTORS;
#pragma unroll
    for (int terms = BAND_LINE / SUM_BYTES; terms > 1; terms /= 2) {
#pragma unroll
        for (int i = 0; i < (vectors + 1) / 2; i++) {
            const vector x = s.of[2 * i], y = s.of[vectors > 1 ? 2 * i + 1 : 0];
            s.of[i] = SHUFFLE(x, y, EVERY_OTHER, 0) + SHUFFLE(x, y, EVERY_OTHER, 1);
        }
        vectors = (vectors + 1) / 2;
    }
#pragma unroll
    for (int i = 0; i < vectors; i++)
        store_bytes((char *)(to + i * LANES), s.of[i], MIN(VECTOR_BYTES, BAND_GROUP * SUM_BYTES));
}

typedef struct {
    vector real[GROUP_COLUMNS], imaginary[GROUP_COLUMNS];
} group_factors;

INLINE group_factors factors_at(const char *x, int64_t j, const bool conjugates) {
    group_factors f;
#pragma unroll
    for (int c = 0; c < GROUP_COLUMNS; c++) {
        const sum *factor = entry_at(x, j + c);
        f.real[c] = splat(factor[0]);
        f.imaginary[c] = splat(conjugates ? -factor[PARTS - 1] : factor[PARTS - 1]);
    }
    return f;
}

// The group's terms are summed first, so that the next group need not wait long for `to`.
INLINE void add_group(char *to, const vector columns[GROUP_COLUMNS], const group_factors f) {
    vector sums = times_element(columns[0], f.real[0][0], f.imaginary[0][0]);
#pragma unroll
    for (int c = 1; c < GROUP_COLUMNS; c++)
        sums = multiply_add_element(sums, columns[c], f.real[c], f.imaginary[c]);
    store(to, load(to) + sums);
}

INLINE void clear_vector(char *x, const window w) {
    for (int64_t at = 0; at < w.room; at += VECTOR_BYTES) store(x + at, splat(0));
}

// The two products below are unspecified outside their window's own indices, but finite.

// to = B conj(x)
static void sum_of_columns(const band_block *given, const char *x, char *to) {
    const band_block b = *given;
    clear_vector(to, b.rows);
    EACH_GROUP(j, b) {
        const group_factors f = factors_at(x, j, true);
        for (int64_t at = 0; at < b.rows.bytes; at += VECTOR_BYTES) {
            vector columns[GROUP_COLUMNS];
#pragma unroll
            for (int c = 0; c < GROUP_COLUMNS; c++)
                columns[c] = load(b.corner + (j + c) * b.stride + at);
            add_group(to + at, columns, f);
        }
    }
}

// to = transpose(B) conj(x)
static void sum_of_rows(const band_block *given, const char *x, char *to) {
    const band_block b = *given;
    clear_vector(to, b.columns);
    EACH_GROUP(j, b) {
        group_sums sums = {};
        for (int64_t at = 0; at < b.rows.bytes;) {
#pragma unroll
            for (int v = 0; v < LINE_VECTORS; v++, at += VECTOR_BYTES) {
#pragma unroll
                for (int c = 0; c < GROUP_COLUMNS; c++)
                    add_terms(&sums, c, v, load(x + at), load(b.corner + (j + c) * b.stride + at));
            }
        }
        store_group_sums(entry_at(to, j), sums);
    }
}

INLINE void hermitian_line(const band_block b, int64_t j, int64_t at, const char *x, char *to,
                           const group_factors f, group_sums *sums, const bool has_diagonal) {
#pragma unroll
    for (int v = 0; v < LINE_VECTORS; v++, at += VECTOR_BYTES) {
        vector columns[GROUP_COLUMNS];
#pragma unroll
        for (int c = 0; c < GROUP_COLUMNS; c++) {
            vector below = columns[c] = load(b.corner + (j + c) * b.stride + at);
            if (has_diagonal) {
                columns[c] = where(rows_at(at) >= (whole)(j + c), below, splat(0));
                below = where(rows_at(at) > (whole)(j + c), below, splat(0));
            }
            add_terms(sums, c, v, load(x + at), below);
        }
        add_group(to + at, columns, f);
    }
}

// B x is `to` + conj(`more`), for a Hermitian B that is read once, from its lower triangle.
static void hermitian_product(const band_block *given, const char *x, char *to, char *more) {
    const band_block b = *given;
    clear_vector(to, b.rows);
    clear_vector(more, b.rows);
    EACH_GROUP(j, b) {
        const group_factors f = factors_at(x, j, false);
        group_sums sums = {};
        hermitian_line(b, j, diagonal_line(j), x, to, f, &sums, true);
        for (int64_t at = diagonal_line(j) + BAND_LINE; at < b.rows.bytes; at += BAND_LINE)
            hermitian_line(b, j, at, x, to, f, &sums, false);
        store_group_sums(entry_at(more, j), sums);
    }
}

// B -= x transpose(p) + y transpose(q). For a Hermitian B, p and q are conjugated, and what lies
// above the diagonal in its lines means nothing. The last columns come first, since the product
// before has left those in the cache.
static void subtract_two(const band_block *given, const char *x, const char *p, const char *y,
                         const char *q, bool is_hermitian) {
    const band_block b = *given;
    for (int64_t j = (b.columns.end - 1) & -GROUP_COLUMNS; j + GROUP_COLUMNS > b.columns.start;
         j -= GROUP_COLUMNS) {
        const group_factors f = factors_at(p, j, is_hermitian), g = factors_at(q, j, is_hermitian);
        for (int64_t at = is_hermitian ? diagonal_line(j) : 0; at < b.rows.bytes;
             at += VECTOR_BYTES) {
            const vector first = -load(x + at), second = -load(y + at);
#pragma unroll
            for (int c = 0; c < GROUP_COLUMNS; c++) {
                char *place = b.corner + (j + c) * b.stride + at;
                const vector once =
                    multiply_add_element(load(place), first, f.real[c], f.imaginary[c]);
                store(place, multiply_add_element(once, second, g.real[c], g.imaginary[c]));
            }
        }
    }
}
