// Factors and solves a stack of small systems, one in each lane. Pivoting is then a choice by lane,
// and no lane can affect another.
#pragma once

#include "lanes.h"

// Unrolls a loop if its length is known, as it is for the commonest orders, and otherwise leaves
// it.
#define UNROLL_IF_KNOWN _Pragma("clang loop unroll(full)")
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"

// Each step waits for a division. So with short vectors, several sets of lanes take turns at it.
#define MOST_SETS (CACHE_LINE / VECTOR_BYTES)

typedef struct {
    across *a, *x;
    wholes *pivots, failures;
    int64_t first, count; // of its items
} lane_set;

typedef struct {
    lane_set *first, *end;
} lane_sets;
#define FOR_EACH_SET(set, sets)                                                                    \
    _Pragma("nounroll") for (lane_set *set = sets.first; set < sets.end; set++)

// From this many on, a corrected reciprocal is sooner done than a division for each.
#define MANY_DIVISIONS 3

// Divides `count` elements, which lie `step` apart.
INLINE void divide_all(across *x, int64_t count, int64_t step, const across by) {
    const divisors d = divisors_of(by);
    if (!IS_FUSED || PARTS == 2 || count < MANY_DIVISIONS) {
        UNROLL_IF_KNOWN
        for (; count > 0; count--, x += step) *x = divided(*x, d);
        return;
    }
    const vector reciprocal = 1 / d.size, size = absolute(d.size);
    const wholes is_invertible = (size >= LEAST_INVERTIBLE) & (size <= 1 / LEAST_INVERTIBLE);
    UNROLL_IF_KNOWN
    for (; count > 0; count--, x += step) {
        vector q = quotient(x->part[0], d.size, reciprocal);
        // The correction turns an infinity into a NaN.
        const wholes is_good = is_invertible & (q == q);
        if (anywhere(~is_good)) q = where(is_good, q, x->part[0] / d.size);
        x->part[0] = q;
    }
}

INLINE vector pivot_size(const across x) {
    return PARTS == 1 ? absolute(x.part[0]) : absolute(x.part[0]) + absolute(x.part[PARTS - 1]);
}

INLINE wholes first_failure(wholes failures, wholes fails, int64_t j) {
    return failures | (fails & (failures == 0) & (whole)(j + 1));
}

// A row of so few scalars is sooner swapped for nothing than a branch is mispredicted.
#define SHORT_ROW 8

// Swaps row j with the row that each lane names, which is not above `least`.
INLINE void swap_by_lane(across *x, int64_t order, int64_t columns, int64_t j, wholes others,
                         int64_t least) {
    across *row = x + j * columns;
    UNROLL_IF_KNOWN
    for (int64_t i = least; i < order; i++) {
        const wholes swaps = others == (whole)i;
        if (columns * PARTS > SHORT_ROW && !anywhere(swaps)) continue;
        across *other = x + i * columns;
        UNROLL_IF_KNOWN
        for (int64_t c = 0; c < columns; c++) {
            const across kept = row[c], brought = other[c];
            row[c] = across_where(swaps, brought, kept);
            other[c] = across_where(swaps, kept, brought);
        }
    }
}

INLINE void lu_step(lane_set *set, int64_t order, int64_t j) {
    across *a = set->a;
    const across *row = a + j * order;
    vector largest = pivot_size(row[j]);
    wholes pivot = (whole)j - (wholes){};
    UNROLL_IF_KNOWN
    for (int64_t i = j + 1; i < order; i++) {
        const vector size = pivot_size(a[i * order + j]);
        pivot = whole_where(size > largest, (whole)i - (wholes){}, pivot);
        largest = larger(size, largest);
    }
    swap_by_lane(a, order, order, j, set->pivots[j] = pivot, j + 1);
    set->failures = first_failure(set->failures, largest == 0, j);
    divide_all(a + (j + 1) * order + j, order - j - 1, order,
               across_where(largest == 0, (across){splat(1)}, row[j]));
    UNROLL_IF_KNOWN
    for (int64_t i = j + 1; i < order; i++) {
        across *later = a + i * order;
        const across factor = later[j];
        UNROLL_IF_KNOWN
        for (int64_t c = j + 1; c < order; c++) later[c] = minus_product(later[c], factor, row[c]);
    }
}

INLINE void cholesky_step(lane_set *set, int64_t order, int64_t j, bool passes_nan) {
    across *a = set->a;
    const vector square = a[j * order + j].part[0], root = square_root(square);
    set->failures = first_failure(set->failures, passes_nan ? square <= 0 : ~(square > 0), j);
    a[j * order + j] = (across){root};
    if (j + 1 == order) return;
    const vector reciprocal = 1 / root;
    UNROLL_IF_KNOWN
    for (int64_t i = j + 1; i < order; i++) {
        across *row = a + i * order;
#pragma unroll
        for (int part = 0; part < PARTS; part++) row[j].part[part] *= reciprocal;
        const across factor = row[j];
        UNROLL_IF_KNOWN
        for (int64_t c = j + 1; c <= i; c++)
            row[c] = minus_product(row[c], factor, conjugated(a[c * order + j]));
    }
}

typedef struct {
    bool upper, transposed, has_ones;
} triangle_form;

// An upper triangle is a lower one from its far corner.
INLINE void solve_by_lane(lane_sets sets, int64_t order, int64_t sides, const triangle_form form) {
    const int64_t sign = form.upper ? -1 : 1, next = sign * sides;
    const int64_t down = form.transposed ? sign : sign * order;
    UNROLL_IF_KNOWN
    for (int64_t left = order - 1; left >= 0; left--) {
        const int64_t j = form.upper ? left : order - 1 - left;
        FOR_EACH_SET (set, sets) {
            const across *a = set->a + j * (order + 1);
            across *x = set->x + j * sides;
            if (!form.has_ones) divide_all(x, sides, 1, *a);
            UNROLL_IF_KNOWN
            for (int64_t i = 1; i <= left; i++) {
                const across factor = a[i * down];
                across *later = x + i * next;
                UNROLL_IF_KNOWN
                for (int64_t c = 0; c < sides; c++)
                    later[c] = minus_product(later[c], factor, x[c]);
            }
        }
    }
}

static void solve_triangle(lane_sets sets, int64_t order, int64_t sides, triangle_form form) {
    solve_by_lane(sets, order, sides, form);
}

INLINE void conjugate_all(lane_sets sets, int64_t count) {
    FOR_EACH_SET (set, sets)
        for (int64_t i = 0; PARTS == 2 && i < count; i++) set->a[i] = conjugated(set->a[i]);
}

static void solve_factored(const kernel_systems *s, lane_sets sets) {
    const int64_t order = s->order, sides = s->sides;
    if (s->conjugate) conjugate_all(sets, order * order);
    if (s->method == METHOD_TRIANGLE)
        return solve_triangle(sets, order, sides,
                              (triangle_form){s->upper, .has_ones = s->has_ones});
    if (s->method == METHOD_CHOLESKY) {
        solve_triangle(sets, order, sides, (triangle_form){});
        conjugate_all(sets, order * order);
        return solve_triangle(sets, order, sides, (triangle_form){true, .transposed = true});
    }
    // Pivots that a caller brings may name any row.
    for (int64_t j = 0; !s->transposed && j < order; j++)
        FOR_EACH_SET (set, sets)
            swap_by_lane(set->x, order, sides, j, set->pivots[j], s->is_factored ? 0 : j + 1);
    solve_triangle(sets, order, sides, (triangle_form){false, s->transposed, !s->transposed});
    solve_triangle(sets, order, sides, (triangle_form){true, s->transposed, s->transposed});
    for (int64_t j = order - 1; s->transposed && j >= 0; j--)
        FOR_EACH_SET (set, sets) swap_by_lane(set->x, order, sides, j, set->pivots[j], 0);
}

#define UNIT_ROUNDOFF ((sum)(SUM_BYTES == 4 ? 0x1p-24 : 0x1p-53))

INLINE wholes is_not_finite(vector size) { return ~(size < __builtin_inff()); }

// Returns the suspect lanes, and adds to the failures, as scrutiny.zig does for a large matrix. An
// infinity or a NaN anywhere in a square reaches a pivot.
INLINE wholes scrutinise(const kernel_systems *s, const across *a, int64_t order,
                         wholes *failures) {
    const bool is_lu = s->method == METHOD_LU;
    wholes suspects = {};
    UNROLL_IF_KNOWN
    for (int64_t j = 0; j < order; j++) {
        const vector size = pivot_size(a[j * order + j]), pivot = is_lu ? size : size * size;
        vector largest = {}, term = {};
        UNROLL_IF_KNOWN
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

static void report_factors(const kernel_systems *s, const lane_set *set) {
    const int64_t order = s->order, first = set->first, count = set->count;
    const bool is_lu = s->method == METHOD_LU;
    across *a = set->a;
    const wholes failures = set->failures;
    for (int64_t i = 0; anywhere(failures != 0) && s->failure[1] == 0 && i < count; i++)
        s->failure[0] = first + i + 1, s->failure[1] = failures[i];
    for (int64_t i = 0; s->pivots && i < count; i++)
        for (int64_t j = 0; j < order; j++) s->pivots[first + i][j] = (int32_t)set->pivots[j][i];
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

INLINE void factor_by_lane(const kernel_systems *s, lane_sets sets, const int64_t order) {
    UNROLL_IF_KNOWN
    for (int64_t j = 0; j < order; j++) {
        FOR_EACH_SET (set, sets) {
            if (s->method == METHOD_LU)
                lu_step(set, order, j);
            else
                cholesky_step(set, order, j, s->is_wary);
        }
    }
    FOR_EACH_SET (set, sets) {
        if (s->least_pivot > 0)
            note_suspects(s, set->first, set->count, scrutinise(s, set->a, order, &set->failures));
        report_factors(s, set);
    }
}

INLINE void solve_after_lu(lane_sets sets, const int64_t order, const int64_t sides) {
    FOR_EACH_SET (set, sets) {
        UNROLL_IF_KNOWN
        for (int64_t j = 0; j < order; j++)
            swap_by_lane(set->x, order, sides, j, set->pivots[j], j + 1);
    }
    solve_by_lane(sets, order, sides, (triangle_form){.has_ones = true});
    solve_by_lane(sets, order, sides, (triangle_form){.upper = true});
}

// A constant order leaves no loops, which would take most of the time. Then so does a solve for a
// vector, or for an inverse.
INLINE void factor_and_solve(const kernel_systems *s, lane_sets sets, const int64_t order,
                             const bool is_known) {
    if (!s->is_factored) factor_by_lane(s, sets, order);
    if (!s->x.items) return;
    const bool is_usual = is_known && !s->is_factored && s->method == METHOD_LU && !s->transposed;
    if (is_usual && s->sides == 1) return solve_after_lu(sets, order, 1);
    if (is_usual && s->sides == order) return solve_after_lu(sets, order, order);
    solve_factored(s, sets);
}

static void work_by_lane(const kernel_systems *s, lane_sets sets) {
#if PARTS == 1 && !defined(UNSPECIALISED)
    switch (s->order) {
    case 3: return factor_and_solve(s, sets, 3, true);
    case 4: return factor_and_solve(s, sets, 4, true);
    case 5: return factor_and_solve(s, sets, 5, true);
    case 6: return factor_and_solve(s, sets, 6, true);
    case 7: return factor_and_solve(s, sets, 7, true);
    }
#endif
    factor_and_solve(s, sets, s->order, false);
}

INLINE void take_sides(const kernel_systems *s, const lane_set *set) {
    const int64_t order = s->order;
    for (int64_t i = 0; s->is_factored && s->pivots && i < LANES; i++)
        for (int64_t j = 0; j < order; j++)
            set->pivots[j][i] = s->pivots[set->first + MIN(i, set->count - 1)][j];
    if (s->b.items)
        return move_items(take_run, &s->b, set->first, set->count, set->x, order, s->sides, false);
    for (int64_t i = 0; i < order; i++)
#pragma nounroll
        for (int64_t j = 0; j < order; j++) set->x[i * order + j] = (across){splat(i == j)};
}

static void solve_systems(const kernel_systems *s) {
    const int64_t order = s->order, sides = s->sides;
    for (int64_t first = 0; first < s->count;) {
        lane_set all[MOST_SETS];
        lane_sets sets = {all, all};
        for (char *work = s->work; first < s->count && sets.end < all + MOST_SETS; first += LANES) {
            across *a = (across *)work, *x = a + order * order;
            wholes *pivots = (wholes *)(x + order * sides);
            work = (char *)(pivots + order);
            *sets.end = (lane_set){a, x, pivots, {}, first, MIN(s->count - first, LANES)};
            move_items(take_run, &s->a, first, sets.end++->count, a, order, order, false);
        }
        if (s->x.items)
            FOR_EACH_SET (set, sets) take_sides(s, set);
        work_by_lane(s, sets);
        if (!s->x.items) continue;
        FOR_EACH_SET (set, sets) {
            wholes suspects = {};
            for (int64_t i = 0; s->is_wary && i < order * sides; i++)
                suspects |= is_not_finite(pivot_size(set->x[i]));
            note_suspects(s, set->first, set->count, suspects);
            move_items(give_run, &s->x, set->first, set->count, set->x, order, sides, false);
        }
    }
}

#pragma clang diagnostic pop
