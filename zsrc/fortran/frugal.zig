//! The routines of libpysme_blas as plain loops, in place. They are slow, but need no memory at all.
//! Every type is computed as a pair of float64.
const std = @import("std");
const api = @import("../api/types.zig");
const matrix = api.matrix;
const Matrix = matrix.Matrix;
const Number = matrix.Factor;

fn plus(x: Number, y: Number) Number {
    return .{ x[0] + y[0], x[1] + y[1] };
}

fn minus(x: Number, y: Number) Number {
    return .{ x[0] - y[0], x[1] - y[1] };
}

fn conjugate(x: Number) Number {
    return .{ x[0], -x[1] };
}

/// A real factor is kept apart, so that its imaginary zero meets no infinity.
fn times(x: Number, y: Number) Number {
    if (x[1] == 0) return .{ x[0] * y[0], if (y[1] == 0) 0 else x[0] * y[1] };
    return .{ x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0] };
}

fn over(x: Number, y: Number) Number {
    if (y[1] == 0) return .{ x[0] / y[0], if (x[1] == 0) 0 else x[1] / y[0] };
    const size = std.math.hypot(y[0], y[1]);
    return over(times(x, .{ y[0] / size, -y[1] / size }), .{ size, 0 });
}

/// The element that a matrix stands for, given its structure and conjugation.
inline fn at(m: Matrix, i: i64, j: i64) Number {
    const is_mirrored = (m.structure == .symmetric or m.structure == .hermitian) and if (m.upper) i > j else i < j;
    if (i == j and m.structure == .unit_triangular) return matrix.one;
    const x = if (is_mirrored) m.get(j, i) else m.get(i, j);
    if (i == j and m.structure == .hermitian) return .{ x[0], 0 };
    return if (m.conjugate != (is_mirrored and m.structure == .hermitian)) conjugate(x) else x;
}

/// Row i of A times column j of B, over the given steps.
fn dot(a: Matrix, b: Matrix, i: i64, j: i64, steps: matrix.Range) Number {
    var sum = matrix.zero;
    var p = steps.start;
    while (p < steps.end) : (p += 1) sum = plus(sum, times(at(a, i, p), at(b, p, j)));
    return sum;
}

fn adjoint(m: Matrix) Matrix {
    return m.transposed().conjugatedIf(true);
}

fn triangle(m: Matrix, structure: matrix.Structure, upper: bool) Matrix {
    var result = m;
    result.structure, result.upper = .{ structure, upper };
    return result;
}

fn swapRows(m: Matrix, columns: i64, row: i64, other: i64) void {
    var j: i64 = 0;
    while (j < columns) : (j += 1) {
        const kept = m.get(row, j);
        m.put(row, j, m.get(other, j));
        m.put(other, j, kept);
    }
}

pub fn multiply(p: *const api.Product, is_rank_2k: bool) void {
    const is_hermitian = p.c.structure == .hermitian;
    const steps: matrix.Range = .{ .end = if (matrix.equals(p.alpha, 0)) 0 else p.k };
    if (steps.end == 0 and matrix.equals(p.beta, 1)) return;
    var j: i64 = 0;
    while (j < p.n) : (j += 1) {
        var i: i64 = if (p.c.structure == .general or p.c.upper) 0 else j;
        while (i < if (p.c.structure != .general and p.c.upper) j + 1 else p.m) : (i += 1) {
            var value = times(p.alpha, dot(p.a, p.b, i, j, steps));
            if (is_rank_2k) {
                const mirrored = times(p.alpha, dot(p.a, p.b, j, i, steps));
                value = plus(value, if (is_hermitian) conjugate(mirrored) else mirrored);
            }
            if (!matrix.equals(p.beta, 0)) value = plus(value, times(p.beta, at(p.c, i, j)));
            p.c.put(i, j, if (is_hermitian and i == j) .{ value[0], 0 } else value);
        }
    }
}

/// X = alpha A X. Each row is made from rows that have not yet been overwritten.
pub fn multiplyByTriangle(order: i64, sides: i64, alpha: Number, a: Matrix, x: Matrix) void {
    for (0..@intCast(sides)) |side| for (0..@intCast(order)) |step| {
        const i, const j = .{ nthRow(order, step, !a.upper), @as(i64, @intCast(side)) };
        const steps: matrix.Range = if (a.upper) .{ .start = i, .end = order } else .{ .end = i + 1 };
        x.put(i, j, if (matrix.equals(alpha, 0)) matrix.zero else times(alpha, dot(a, x, i, j, steps)));
    };
}

/// X = alpha inverse(A) X.
pub fn solveTriangle(order: i64, sides: i64, alpha: Number, a: Matrix, x: Matrix) void {
    for (0..@intCast(sides)) |side| for (0..@intCast(order)) |step| {
        const i, const j = .{ nthRow(order, step, a.upper), @as(i64, @intCast(side)) };
        const solved: matrix.Range = if (a.upper) .{ .start = i + 1, .end = order } else .{ .end = i };
        x.put(
            i,
            j,
            if (matrix.equals(alpha, 0))
                matrix.zero
            else
                over(minus(times(alpha, x.get(i, j)), dot(a, x, i, j, solved)), at(a, i, i)),
        );
    };
}

fn nthRow(order: i64, step: usize, from_the_last: bool) i64 {
    return if (from_the_last) order - 1 - @as(i64, @intCast(step)) else @intCast(step);
}

/// Factors in place, or solves in place with factors. Returns the failure, as factor.h defines that.
pub fn solve(s: *const api.System) i64 {
    const pivots: [*]allowzero i32 = @ptrFromInt(s.records.data);
    const lower = triangle(if (s.a.upper) adjoint(s.a) else s.a, .triangular, false);
    if (s.goal == .qr) factorQr(s.rows, s.columns, s.a, s.records) else if (s.goal == .factor) {
        return if (s.a.structure == .general)
            factorLu(s.rows, s.columns, s.a, pivots)
        else
            factorCholesky(s.rows, lower.at(0, 0));
    } else if (s.a.structure == .general) solveByLu(s, pivots, 0) else {
        for ([_]Matrix{ lower, adjoint(lower) }) |half| solveTriangle(s.rows, s.sides, matrix.one, half, s.x);
    }
    return 0;
}

/// The pivots count rows from `first_row`.
pub fn solveByLu(s: *const api.System, pivots: anytype, first_row: i64) void {
    const lower, const upper = .{ triangle(s.a, .unit_triangular, false), triangle(s.a, .triangular, true) };
    const is_transposed = s.goal == .solve_transposed;
    if (is_transposed) for ([_]Matrix{ upper, lower }) |half| {
        solveTriangle(s.rows, s.sides, matrix.one, half.transposed(), s.x);
    };
    for (0..@intCast(s.rows)) |step| {
        const i = nthRow(s.rows, step, is_transposed);
        swapRows(s.x, s.sides, i, pivots[@intCast(i)] - first_row);
    }
    if (!is_transposed) for ([_]Matrix{ lower, upper }) |half| solveTriangle(s.rows, s.sides, matrix.one, half, s.x);
}

fn factorLu(rows: i64, columns: i64, a: Matrix, pivots: [*]allowzero i32) i64 {
    var failure: i64 = 0;
    var j: i64 = 0;
    while (j < columns) : (j += 1) {
        var pivot, var largest: f64 = .{ j, 0 };
        var i: i64 = 0;
        while (i < rows) : (i += 1) {
            a.put(i, j, minus(a.get(i, j), dot(a, a, i, j, .{ .end = @min(i, j) })));
            const size = @abs(a.get(i, j)[0]) + @abs(a.get(i, j)[1]);
            if (i >= j and size > largest) pivot, largest = .{ i, size };
        }
        if (j >= rows) continue;
        pivots[@intCast(j)] = @intCast(pivot);
        swapRows(a, columns, j, pivot);
        const is_singular = matrix.equals(a.get(j, j), 0);
        if (is_singular and failure == 0) failure = j + 1;
        i = j + 1;
        while (i < rows and !is_singular) : (i += 1) a.put(i, j, over(a.get(i, j), a.get(j, j)));
    }
    return failure;
}

/// Of the lower triangle, which may be marked as conjugated.
fn factorCholesky(order: i64, a: Matrix) i64 {
    var j: i64 = 0;
    while (j < order) : (j += 1) {
        var i = j;
        while (i < order) : (i += 1) {
            const rest = minus(at(a, i, j), dot(a, adjoint(a), i, j, .{ .end = j }));
            if (i == j and !(rest[0] > 0)) return j + 1;
            const value: Number = if (i == j) .{ @sqrt(rest[0]), 0 } else over(rest, a.get(j, j));
            a.put(i, j, if (a.conjugate) conjugate(value) else value);
        }
    }
    return 0;
}

fn factorQr(rows: i64, columns: i64, a: Matrix, taus: Matrix) void {
    var j: i64 = 0;
    while (j < @min(rows, columns)) : (j += 1) {
        const tau = makeReflection(a.at(j, j), rows - j);
        taus.put(0, j, tau);
        const below: matrix.Range = .{ .start = j + 1, .end = rows };
        var later = j + 1;
        while (later < columns) : (later += 1) {
            const share = times(conjugate(tau), plus(a.get(j, later), dot(adjoint(a), a, j, later, below)));
            var i = j;
            while (i < rows) : (i += 1) {
                a.put(i, later, minus(a.get(i, later), if (i == j) share else times(a.get(i, j), share)));
            }
        }
    }
}

/// Turns a column into its element of R and the vector below that, and returns the factor tau.
fn makeReflection(column: Matrix, length: i64) Number {
    const first = column.get(0, 0);
    var others = @abs(first[1]);
    var i: i64 = 1;
    while (i < length) : (i += 1) {
        others = std.math.hypot(others, std.math.hypot(column.get(i, 0)[0], column.get(i, 0)[1]));
    }
    if (others == 0) return matrix.zero;
    const diagonal: Number = .{ -std.math.copysign(std.math.hypot(first[0], others), first[0]), 0 };
    i = 1;
    while (i < length) : (i += 1) column.put(i, 0, over(column.get(i, 0), minus(first, diagonal)));
    column.put(0, 0, diagonal);
    return over(minus(diagonal, first), diagonal);
}
