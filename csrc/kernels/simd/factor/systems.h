// Factors and solves a stack of small systems, one in each lane. Pivoting is then a choice by lane,
// and no lane can affect another.
#pragma once

#include "lanes.h"

INLINE vector pivot_size(const across x) {
    return PARTS == 1 ? absolute(x.part[0]) : absolute(x.part[0]) + absolute(x.part[PARTS - 1]);
}

INLINE wholes first_failure(wholes failures, wholes fails, int64_t j) {
    return failures | (fails & (failures == 0) & (whole)(j + 1));
}

// A row of so few scalars is sooner swapped for nothing than a branch is mispredicted.
#define SHORT_ROW 8

// Swaps row j with the row that each lane names, which is not above `least`.
static void swap_by_lane(across *x, int64_t order, int64_t columns, int64_t j, wholes others,
                         int64_t least) {
    across *row = x + j * columns;
    for (int64_t i = least; i < order; i++) {
        const wholes swaps = others == (whole)i;
        if (columns * PARTS > SHORT_ROW && !anywhere(swaps)) continue;
        across *other = x + i * columns;
#pragma nounroll
        for (int64_t c = 0; c < columns; c++) {
            const across kept = row[c], brought = other[c];
            row[c] = across_where(swaps, brought, kept);
            other[c] = across_where(swaps, kept, brought);
        }
    }
}

static wholes lu_by_lane(across *a, int64_t order, wholes *pivots) {
    wholes failures = {};
    for (int64_t j = 0; j < order; j++) {
        const across *row = a + j * order;
        vector largest = pivot_size(row[j]);
        wholes pivot = (whole)j - (wholes){};
#pragma nounroll
        for (int64_t i = j + 1; i < order; i++) {
            const vector size = pivot_size(a[i * order + j]);
            pivot = whole_where(size > largest, (whole)i - (wholes){}, pivot);
            largest = larger(size, largest);
        }
        swap_by_lane(a, order, order, j, pivots[j] = pivot, j + 1);
        failures = first_failure(failures, largest == 0, j);
        divide_all(a + (j + 1) * order + j, order - j - 1, order,
                   across_where(largest == 0, (across){splat(1)}, row[j]));
#pragma nounroll
        for (across *later = a + (j + 1) * order; later < a + order * order; later += order) {
            const across factor = later[j];
#pragma nounroll
            for (int64_t c = j + 1; c < order; c++)
                later[c] = minus_product(later[c], factor, row[c]);
        }
    }
    return failures;
}

static wholes cholesky_by_lane(across *a, int64_t order, bool passes_nan) {
    wholes failures = {};
    for (int64_t j = 0; j < order; j++) {
        const vector square = a[j * order + j].part[0], root = square_root(square);
        failures = first_failure(failures, passes_nan ? square <= 0 : ~(square > 0), j);
        a[j * order + j] = (across){root};
        if (j + 1 == order) break;
        const vector reciprocal = 1 / root;
#pragma nounroll
        for (int64_t i = j + 1; i < order; i++) {
            across *row = a + i * order;
#pragma unroll
            for (int part = 0; part < PARTS; part++) row[j].part[part] *= reciprocal;
            const across factor = row[j];
#pragma nounroll
            for (int64_t c = j + 1; c <= i; c++)
                row[c] = minus_product(row[c], factor, conjugated(a[c * order + j]));
        }
    }
    return failures;
}

typedef struct {
    bool upper, transposed, has_ones;
} triangle_form;

// An upper triangle is a lower one from its far corner.
static void solve_by_lane(const across *a, across *x, int64_t order, int64_t sides,
                          const triangle_form form) {
    const int64_t sign = form.upper ? -1 : 1, next = sign * sides;
    const int64_t down = form.transposed ? sign : sign * order, diagonal = sign * (order + 1);
    if (form.upper) a += order * order - 1, x += (order - 1) * sides;
    for (int64_t left = order - 1; left >= 0; left--, a += diagonal, x += next) {
        if (!form.has_ones) divide_all(x, sides, 1, *a);
#pragma nounroll
        for (int64_t i = 1; i <= left; i++) {
            const across factor = a[i * down];
            across *later = x + i * next;
#pragma nounroll
            for (int64_t c = 0; c < sides; c++) later[c] = minus_product(later[c], factor, x[c]);
        }
    }
}

INLINE void conjugate_all(across *a, int64_t count) {
    for (int64_t i = 0; PARTS == 2 && i < count; i++) a[i] = conjugated(a[i]);
}

static void solve_factored(const kernel_systems *s, across *a, across *x, const wholes *pivots) {
    const int64_t order = s->order, sides = s->sides;
    if (s->conjugate) conjugate_all(a, order * order);
    if (s->method == METHOD_TRIANGLE)
        return solve_by_lane(a, x, order, sides,
                             (triangle_form){s->upper, .has_ones = s->has_ones});
    if (s->method == METHOD_CHOLESKY) {
        solve_by_lane(a, x, order, sides, (triangle_form){});
        conjugate_all(a, order * order);
        return solve_by_lane(a, x, order, sides, (triangle_form){true, .transposed = true});
    }
    // Pivots that a caller brings may name any row.
    for (int64_t j = 0; !s->transposed && j < order; j++)
        swap_by_lane(x, order, sides, j, pivots[j], s->is_factored ? 0 : j + 1);
    solve_by_lane(a, x, order, sides, (triangle_form){false, s->transposed, !s->transposed});
    solve_by_lane(a, x, order, sides, (triangle_form){true, s->transposed, s->transposed});
    for (int64_t j = order - 1; s->transposed && j >= 0; j--)
        swap_by_lane(x, order, sides, j, pivots[j], 0);
}

#define UNIT_ROUNDOFF ((sum)(SUM_BYTES == 4 ? 0x1p-24 : 0x1p-53))

INLINE wholes is_not_finite(vector size) { return ~(size < __builtin_inff()); }

// Returns the suspect lanes, and adds to the failures, as scrutiny.zig does for a large matrix. An
// infinity or a NaN anywhere in a square reaches a pivot.
static wholes scrutinise(const kernel_systems *s, const across *a, wholes *failures) {
    const int64_t order = s->order;
    const bool is_lu = s->method == METHOD_LU;
    wholes suspects = {};
    for (int64_t j = 0; j < order; j++) {
        const vector size = pivot_size(a[j * order + j]), pivot = is_lu ? size : size * size;
        vector largest = {}, term = {};
#pragma nounroll
        for (int64_t p = 0; p < j; p++) {
            const vector left = pivot_size(a[j * order + p]);
            const vector above = is_lu ? pivot_size(a[p * order + j]) : left;
            term = left * above;
            largest = larger(is_lu && s->is_wary ? above : term, largest);
        }
        suspects |= s->is_wary ? is_not_finite(size) : (wholes){};
        suspects |= pivot < (sum)s->least_pivot * largest;
        if (is_lu && s->x.items)
            *failures = first_failure(*failures, pivot < UNIT_ROUNDOFF * term, j);
    }
    return suspects;
}

INLINE void note_suspects(const kernel_systems *s, int64_t first, int64_t count, wholes suspects) {
    for (int64_t i = 0; anywhere(suspects) && i < count; i++)
        if (suspects[i] && (s->failure[2] == 0 || first + i < s->failure[2]))
            s->failure[2] = first + i + 1;
}

static void factor_by_lane(const kernel_systems *s, int64_t first, int64_t count, across *a,
                           wholes *pivots) {
    const int64_t order = s->order;
    const bool is_lu = s->method == METHOD_LU;
    wholes failures = is_lu ? lu_by_lane(a, order, pivots) : cholesky_by_lane(a, order, s->is_wary);
    if (s->least_pivot > 0) note_suspects(s, first, count, scrutinise(s, a, &failures));
    for (int64_t i = 0; anywhere(failures != 0) && s->failure[1] == 0 && i < count; i++)
        s->failure[0] = first + i + 1, s->failure[1] = failures[i];
    for (int64_t i = 0; s->pivots && i < count; i++)
        for (int64_t j = 0; j < order; j++) s->pivots[first + i][j] = (int32_t)pivots[j][i];
    if (!s->factors.items) return;
    for (int64_t i = 0; s->clears && i < order; i++)
#pragma nounroll
        for (int64_t j = i + 1; j < order; j++) {
            a[i * order + j] = (across){};
            // Or the compiler would call memset.
            __asm__("");
        }
    move_items(give_run, &s->factors, first, count, a, order, order, !is_lu && !s->clears);
}

static void solve_systems(const kernel_systems *s) {
    const int64_t order = s->order, sides = s->sides;
    across *a = (across *)s->work, *x = a + order * order;
    wholes *pivots = (wholes *)(x + order * sides);
    for (int64_t first = 0; first < s->count; first += LANES) {
        const int64_t count = MIN(s->count - first, LANES);
        move_items(take_run, &s->a, first, count, a, order, order, false);
        if (!s->is_factored) factor_by_lane(s, first, count, a, pivots);
        if (!s->x.items) continue;
        for (int64_t i = 0; s->is_factored && s->pivots && i < LANES; i++)
            for (int64_t j = 0; j < order; j++)
                pivots[j][i] = s->pivots[first + MIN(i, count - 1)][j];
        if (s->b.items) move_items(take_run, &s->b, first, count, x, order, sides, false);
        for (int64_t i = 0; !s->b.items && i < order; i++)
#pragma nounroll
            for (int64_t j = 0; j < order; j++) x[i * order + j] = (across){splat(i == j)};
        solve_factored(s, a, x, pivots);
        wholes suspects = {};
        for (int64_t i = 0; s->is_wary && i < order * sides; i++)
            suspects |= is_not_finite(pivot_size(x[i]));
        note_suspects(s, first, count, suspects);
        move_items(give_run, &s->x, first, count, x, order, sides, false);
    }
}
