// Eigenvalues and singular values of a stack of small matrices, one in each lane, by Jacobi's
// rotations. A lane that has converged stops changing, so none can affect another.
#pragma once

#include "../../contract/decompose.h"
#include "turns.h"

#define EPSILON ((sum)(SUM_BYTES == 4 ? 0x1p-23 : 0x1p-52))
// The largest element is scaled to about this. The fourth powers of the rest are then in range.
#define SCALED_SIZE ((sum)0x1p20)
// They converge quadratically, and take up to about ten.
#define MOST_SWEEPS 60

// Pairs with the same sum share no index, so the rotation of one need not wait for that of the
// last.
#define EACH_PAIR(p, q, order)                                                                     \
    for (int64_t total = 0; total < (order); total++)                                              \
        for (int64_t p = 0, q = total; p < (order); p++, q = q ? q - 1 : (order) - 1)              \
            if (p < q)

// An overlap matters if it is not tiny beside its own diagonal, nor far tinier than the matrix.
INLINE wholes matters(vector first, vector second, const across overlap, sum share, sum least) {
    // The squares of the very least could be subnormal, and so slow.
    const vector size = largest_part(overlap), large = where(size > least, size, splat(0));
    return large * large > share * share * absolute(first * second);
}

static void diagonalise(across *a, int64_t order, across *vectors) {
    bool has_turned = true;
    for (int sweep = 0; has_turned && sweep < MOST_SWEEPS; sweep++) {
        has_turned = false;
        EACH_PAIR(p, q, order) {
            vector *first = a[p * order + p].part, *second = a[q * order + q].part;
            const across overlap = conjugated(a[q * order + p]);
            a[q * order + p] = (across){};
            const wholes wanted =
                matters(*first, *second, overlap, EPSILON / 2, SCALED_SIZE * EPSILON * EPSILON);
            if (!anywhere(wanted)) continue;
            has_turned = true;
            const rotation r = rotation_for(*first, *second, overlap, wanted);
            *first -= r.shift, *second += r.shift;
            const lane_line rows[] = {row_of(a, order, p), row_of(a, order, q)};
            const lane_line columns[] = {column_of(a, order, order, p),
                                         column_of(a, order, order, q)};
            rotate(r, part_of(rows[0], 0, p), true, rows[1], true);
            rotate(r, part_of(columns[0], p + 1, q), false, part_of(rows[1], p + 1, q), true);
            rotate(r, part_of(columns[0], q + 1, order), false, part_of(columns[1], q + 1, order),
                   false);
            if (vectors)
                rotate(r, column_of(vectors, order, order, p), false,
                       column_of(vectors, order, order, q), false);
        }
    }
}

// Rotates the columns of a square until they are orthogonal. `right` gets the adjoint rotations.
static void orthogonalise(across *a, int64_t order, across *right) {
    const sum least = SCALED_SIZE * SCALED_SIZE * EPSILON * EPSILON * EPSILON;
    bool has_turned = true;
    for (int sweep = 0; has_turned && sweep < MOST_SWEEPS; sweep++) {
        has_turned = false;
        EACH_PAIR(p, q, order) {
            const lane_line x = column_of(a, order, order, p), y = column_of(a, order, order, q);
            vector first = {}, second = {};
            across overlap = {};
#pragma nounroll
            for (int64_t i = 0; i < order; i++) {
                const across left = *element_of(x, i), other = *element_of(y, i);
                first = plus_square(first, left), second = plus_square(second, other);
                overlap = minus_product(overlap, negated(conjugated(left)), other);
            }
            const wholes wanted = matters(first, second, overlap, 2 * EPSILON, least);
            if (!anywhere(wanted)) continue;
            has_turned = true;
            const rotation r = rotation_for(first, second, overlap, wanted);
            rotate(r, x, false, y, false);
            if (right) rotate(r, row_of(right, order, p), true, row_of(right, order, q), true);
        }
    }
}

static void fill_identity(across *x, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++)
#pragma nounroll
        for (int64_t j = 0; j < columns; j++) x[i * columns + j] = (across){splat(i == j)};
}

// The columns of `left` and the rows of `right`, where there are any, go with the values.
static void sort_by_lane(across *values, int64_t order, bool rises, across *left, across *right) {
    for (int64_t p = 0; p < order; p++)
        for (int64_t q = p + 1; q < order; q++) {
            const vector x = values[p].part[0], y = values[q].part[0];
            const wholes wanted = rises ? y < x : y > x;
            values[p].part[0] = where(wanted, y, x), values[q].part[0] = where(wanted, x, y);
            if (!left || !anywhere(wanted)) continue;
            swap_where(wanted, column_of(left, order, order, p), column_of(left, order, order, q));
            if (right) swap_where(wanted, row_of(right, order, p), row_of(right, order, q));
        }
}

// Gives `leader` the phase that the contract states, and `partner` the opposite turn.
static void fix_phase(const lane_line leader, const lane_line partner) {
    vector largest = {};
    across chosen = {};
    wholes place = {};
    for (int64_t i = leader.count - 1; i >= 0; i--) {
        const across x = *element_of(leader, i);
        const vector size = PARTS == 1 ? absolute(x.part[0]) : plus_square(splat(0), x);
        const wholes is_near =
            size >= largest * (sum)(PARTS == 1 ? PHASE_SHARE : PHASE_SHARE * PHASE_SHARE);
        chosen = across_where(is_near, x, chosen), largest = larger(size, largest);
        place = whole_where(is_near, (whole)i - (wholes){}, place);
    }
    const across minus_phase = PARTS == 1
                                   ? (across){where(chosen.part[0] < 0, splat(1), splat(-1))}
                                   : over_real(chosen, -square_root(plus_square(splat(0), chosen)));
    // Each product is added to a positive zero, so that none is a negative one.
    for (int64_t i = 0; i < leader.count; i++) {
        across x = minus_product((across){}, *element_of(leader, i), conjugated(minus_phase));
        if (PARTS == 2) x.part[PARTS - 1] = where(place == (whole)i, splat(0), x.part[PARTS - 1]);
        *element_of(leader, i) = x;
    }
    for (int64_t i = 0; i < partner.count; i++)
        *element_of(partner, i) = minus_product((across){}, *element_of(partner, i), minus_phase);
}

typedef struct {
    across *a, *square, *right, *values, *taus, *more_taus, *left;
} lane_rooms;

static void eigen_by_lane(const kernel_spectra *s, const lane_rooms r) {
    const int64_t order = s->columns;
    if (r.left) fill_identity(r.left, order, order);
    diagonalise(r.a, order, r.left);
    for (int64_t j = 0; j < order; j++) r.values[j] = r.a[j * order + j];
    sort_by_lane(r.values, order, true, r.left, nullptr);
    for (int64_t j = 0; r.left && j < order; j++)
        fix_phase(column_of(r.left, order, order, j), (lane_line){});
}

// A tall matrix is first reduced to a triangle. The left vectors come from a QR of the orthogonal
// columns, which supplies those of singular values that are zero or mere noise.
static void singular_by_lane(const kernel_spectra *s, const lane_rooms r) {
    const int64_t rows = s->rows, order = s->columns, sides = s->sides;
    across *square = rows > order ? r.square : r.a;
    if (rows > order) factor_qr_by_lane(r.a, rows, order, r.taus);
    for (int64_t i = 0; rows > order && i < order; i++)
        for (int64_t j = 0; j < order; j++)
            square[i * order + j] = times_real(r.a[i * order + j], splat(j >= i));
    if (r.left) fill_identity(r.right, order, order);
    orthogonalise(square, order, r.left ? r.right : nullptr);
    for (int64_t j = 0; j < order; j++) {
        const lane_line column = column_of(square, order, order, j);
        const vector factor = normalise(column);
        r.values[j].part[0] = length_of(column) / factor;
    }
    sort_by_lane(r.values, order, false, r.left ? square : nullptr, r.right);
    if (!r.left) return;

    factor_qr_by_lane(square, order, order, r.more_taus);
    fill_identity(r.left, rows, sides);
    for (int64_t j = 0; j < order; j++)
        r.left[j * sides + j].part[0] =
            where(square[j * order + j].part[0] < 0, splat(-1), splat(1));
    apply_q_by_lane(square, order, order, r.more_taus, r.left, order, sides);
    if (rows > order) apply_q_by_lane(r.a, rows, order, r.taus, r.left, sides, sides);
    for (int64_t j = 0; j < sides; j++) {
        const lane_line left = column_of(r.left, rows, sides, j);
        const lane_line right = j < order ? row_of(r.right, order, j) : (lane_line){};
        const bool left_leads = s->left_leads || j >= order;
        fix_phase(left_leads ? left : right, left_leads ? right : left);
    }
}

// Keeps only what is to be read, and returns the lanes that are not finite, which become zeros.
static wholes clean_by_lane(const kernel_spectra *s, across *a) {
    wholes fails = {};
    for (int64_t i = 0; i < s->rows; i++)
        for (int64_t j = 0; j < s->columns; j++) {
            across x = conjugated_when(s->conjugate, a[i * s->columns + j]);
            if (PARTS == 2 && s->is_hermitian && i == j) x.part[PARTS - 1] = splat(0);
            const wholes is_read = (whole)(s->is_hermitian && j > i ? 0 : -1) - (wholes){};
            const wholes is_finite = (absolute(x.part[0]) < __builtin_inff()) &
                                     (absolute(x.part[PARTS - 1]) < __builtin_inff());
            fails |= is_read & ~is_finite;
            a[i * s->columns + j] = across_where(is_read & is_finite, x, (across){});
        }
    return fails;
}

static void small_spectra(const kernel_spectra *s) {
    const int64_t rows = s->rows, order = s->columns;
    lane_rooms r = {.a = (across *)s->work};
    r.square = r.a + rows * order, r.right = r.square + order * order;
    r.values = r.right + order * order, r.taus = r.values + order, r.more_taus = r.taus + order;
    if (s->left.items) r.left = r.more_taus + order;
    for (int64_t first = 0; first < s->count; first += LANES) {
        const int64_t count = MIN(s->count - first, LANES);
        move_items(take_run, &s->a, first, count, r.a, rows, order, false);
        const wholes fails = clean_by_lane(s, r.a);
        for (int64_t i = 0; anywhere(fails) && *s->failure == 0 && i < count; i++)
            if (fails[i]) *s->failure = first + i + 1;
        if (s->count == 1 && *s->failure) return;
        const vector factor = normalise((lane_line){r.a, 1, rows * order});
        for (int64_t i = 0; i < rows * order; i++) r.a[i] = times_real(r.a[i], splat(SCALED_SIZE));

        (s->is_hermitian ? eigen_by_lane : singular_by_lane)(s, r);
        // The values are real, and so go out as the parts of half as many complex numbers.
        const vector reciprocal = 1 / factor;
        for (int64_t j = 0; j < order; j++)
            *vector_of_run((lane_run){.step = 1, .vectors = r.values}, j) =
                r.values[j].part[0] * (1 / SCALED_SIZE) * reciprocal + 0;
        give_run(&(lane_run){s->values.items + first, count, 0, order, 1, r.values});
        if (!r.left) continue;
        move_items(give_run, &s->left, first, count, r.left, rows, s->sides, false);
        if (!s->is_hermitian)
            move_items(give_run, &s->right, first, count, r.right, order, order, false);
    }
}
