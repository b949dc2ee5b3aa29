// Narrows a band to two or three diagonals. A sweep clears one column or row with a reflection.
// That makes a bulge further down the band, whose first line the next step clears, and so on to the
// end. A band as wide as its matrix has one step in each sweep, which is the textbook reduction.
#pragma once

#include "blocks.h"

// A reflection is a line that begins with its tau, and then its vector over a window.
INLINE sum *tau_of(char *reflection) { return (sum *)reflection; }
INLINE char *vector_of(char *reflection) { return reflection + BAND_LINE; }

INLINE char *work_column(const kernel_chase *s, int index) {
    return s->work + index * s->work_stride;
}

INLINE band_block block_of(const kernel_chase *s, const window rows, const window columns) {
    char *corner = s->band + rows.top * ELEMENT_BYTES + columns.top * s->stride;
    return (band_block){corner, s->stride, rows, columns};
}

INLINE void copy_element(sum *to, const sum *from) { store_element(to, load_element(from)); }

// Applies the reflection `old` to one side of a block, clears its first row or column with a `new`
// one, and applies that to the other side. The two are one update of rank two.
static void clear_first_line(const kernel_chase *s, const band_block *b, bool is_row, char *old,
                             char *new) {
    const window w = is_row ? b->columns : b->rows, other = is_row ? b->rows : b->columns;
    char *u = vector_of(old), *v = vector_of(new);
    char *p = work_column(s, 0), *q = work_column(s, 1), *line = work_column(s, 2);
    char *first = b->corner + other.start * (is_row ? ELEMENT_BYTES : b->stride);

    (is_row ? sum_of_rows : sum_of_columns)(b, u, p);
    clear_vector(line, w);
    for (int64_t j = w.start; is_row && j < w.end; j++)
        copy_element(entry_at(line, j), (sum *)(first + j * b->stride));
    for (int64_t at = 0; at < w.bytes; at += VECTOR_BYTES) {
        const vector x =
            inside(w, at, times_element(load(p + at), tau_of(old)[0], -tau_of(old)[PARTS - 1]));
        store(p + at, x);
        store(line + at, inside(w, at, load((is_row ? line : first) + at) - x));
    }
    make_reflection((work_columns){line, 0, w.room}, w.start, v, 0, tau_of(new));
    // A reflection that does nothing needs its 1 too, since the next step counts on that.
    store_element(entry_at(v, w.start), as_element(1));

    sum overlap[PARTS];
    inner_product(overlap, v, p, 0, w.room);
    (is_row ? sum_of_columns : sum_of_rows)(b, v, q);
    for (int64_t at = 0; at < other.bytes; at += VECTOR_BYTES) {
        const vector x = minus_times(load(q + at), load(u + at), overlap);
        store(q + at, inside(other, at, times_element(x, tau_of(new)[0], -tau_of(new)[PARTS - 1])));
    }
    if (is_row) {
        subtract_two(b, u, p, q, v, false);
        for (int64_t j = w.start; j < w.end; j++)
            store_element((sum *)(first + j * b->stride), splat(0));
    } else {
        subtract_two(b, p, u, v, q, false);
        for (int64_t at = 0; at < w.bytes; at += VECTOR_BYTES)
            store(first + at, load(first + at) - inside(w, at, load(first + at)));
    }
    copy_element((sum *)(first + w.start * (is_row ? b->stride : ELEMENT_BYTES)),
                 entry_at(line, w.start));
}

// B = H' B H, for a Hermitian B.
static void reflect_both_sides(const kernel_chase *s, const band_block *b, char *reflection) {
    const window w = b->rows;
    const sum *tau = tau_of(reflection);
    char *v = vector_of(reflection), *x = work_column(s, 0), *more = work_column(s, 1);
    hermitian_product(b, v, x, more);
    for (int64_t at = 0; at < w.bytes; at += VECTOR_BYTES) {
        const vector product = load(x + at) + conjugated_if(true, load(more + at));
        store(x + at, inside(w, at, times_element(product, tau[0], tau[PARTS - 1])));
    }
    sum overlap[PARTS];
    inner_product(overlap, x, v, 0, w.room);
    // This is real, but for rounding.
    const sum half = (tau[0] * overlap[0] - (PARTS == 2) * tau[PARTS - 1] * overlap[PARTS - 1]) / 2;
    for (int64_t at = 0; at < w.bytes; at += VECTOR_BYTES)
        store(x + at, multiply_add(load(x + at), load(v + at), splat(-half)));
    subtract_two(b, v, x, x, v, true);
}

static void keep_reflection(char *to, char *reflection, const window w) {
    if (!to) return;
    const char *from = (char *)entry_at(vector_of(reflection), w.start);
    const int64_t bytes = (w.end - w.start) * ELEMENT_BYTES;
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
        store_bytes(to + at, load(from + at), MIN(bytes - at, VECTOR_BYTES));
    copy_element((sum *)to, tau_of(reflection));
}

INLINE void make_idle(char *reflection, const window w) {
    store(reflection, splat(0));
    clear_vector(vector_of(reflection), w);
}

static void chase(const kernel_chase *s) {
    const window earlier = window_of(s->before, s->start), own = window_of(s->start, s->end);
    const band_block diagonal = block_of(s, own, own);
    char *made = work_column(s, 3);
    if (s->start - s->before <= 1) make_idle(s->carried, earlier);
    if (!s->is_hermitian) {
        const band_block above = block_of(s, earlier, own);
        if (s->before < s->start)
            clear_first_line(s, &above, true, s->carried, made);
        else
            make_idle(made, own);
        keep_reflection(s->right, made, own);
        clear_first_line(s, &diagonal, false, made, s->carried);
        return keep_reflection(s->left, s->carried, own);
    }
    const band_block beside = block_of(s, own, earlier);
    clear_first_line(s, &beside, false, s->carried, made);
    keep_reflection(s->left, made, own);
    reflect_both_sides(s, &diagonal, made);
    // What a reflection does to the columns is what its conjugate would do to the transpose.
    for (int64_t at = 0; at < BAND_LINE + own.room; at += VECTOR_BYTES)
        store(s->carried + at, conjugated_if(true, load(made + at)));
}
