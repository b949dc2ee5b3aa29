// A triangular solve for a few right-hand sides, by plain substitution.
#pragma once

#include "columns.h"

#define FIRST_OR_SECOND(i, _) ((i) % PARTS)

INLINE void substitute_as(const kernel_substitution s, const work_columns w, const bool upper) {
    for (int64_t step = 0; step < s.order; step++) {
        const int64_t p = upper ? s.order - 1 - step : step;
        const divisor d = divisor_of(entry(w, p, p));
        const int64_t home = vector_holding(p);
        for (int64_t j = s.order; j < s.order + s.sides; j++) {
            vector x = load_element(entry(w, p, j));
            x = SHUFFLE(x, x, FIRST_OR_SECOND, 0);
            if (!s.has_ones) x = turned(x, d) / d.size;
            const sum factor[] = {x[0], x[1]};
            char *b = column_at(w, j);
            const char *a = column_at(w, p);
            const vector old = load(b + home), new = minus_times(old, load(a + home), factor);
            const wholes rows = rows_at(home);
            const wholes is_open = upper ? (rows < (whole)p) : (rows > (whole)p);
            store(b + home, where(is_open, new, where(rows == (whole)p, x, old)));
            const int64_t end = upper ? home : s.order * ELEMENT_BYTES;
#pragma nounroll
            for (int64_t at = upper ? 0 : home + VECTOR_BYTES; at < end; at += VECTOR_BYTES)
                store(b + at, minus_times(load(b + at), load(a + at), factor));
        }
    }
}

static void substitute(const kernel_substitution *s) {
    const work_columns w = columns_in(s->work, s->work_stride, s->order);
    take_columns(w, 0, s->a, s->order, s->order, s->conjugate);
    take_columns(w, s->order, s->b, s->order, s->sides, false);
    if (s->upper)
        substitute_as(*s, w, true);
    else
        substitute_as(*s, w, false);
    copy(&(kernel_copy){s->order, s->sides, as_view(w, s->order), s->b, false});
}
