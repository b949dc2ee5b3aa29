//! A = L L', by halves. A large matrix is first cut into strips, so that one thread can factor the next square on the
//! diagonal while the others update the rest. Only the lower triangle is used.
const std = @import("std");
const Matrix = @import("../../matrix.zig").Matrix;
const Tools = @import("Tools.zig");

/// Returns 0, or the order of the first leading minor that is not positive definite.
pub fn factor(t: *const Tools, order: i64, from: Matrix, a: Matrix, clears: bool) Tools.Error!i64 {
    const width = t.stripColumns(.cholesky, order) orelse return byHalves(t, order, from, a, clears);
    try t.copy(.lower, order, order, from, a);
    return byStrips(t, order, width, a, clears);
}

/// A square on the diagonal, and the rows of L that have yet to be taken from it.
const Square = struct {
    order: i64,
    corner: Matrix,
    left: Matrix,
    depth: i64,
    clears: bool,
    failure: i64 = 0,

    pub fn sharableMacs(s: *const Square) i64 {
        return @divFloor(s.order * s.order * s.depth, 2);
    }

    pub fn run(s: *Square, t: *const Tools) Tools.Error!void {
        try t.multiply(.subtract, s.order, s.order, s.depth, s.left, Tools.adjoint(s.left), lowerOf(s.corner));
        s.failure = try byHalves(t, s.order, s.corner, s.corner, s.clears);
    }
};

noinline fn byStrips(t: *const Tools, order: i64, width: i64, a: Matrix, clears: bool) Tools.Error!i64 {
    var square: Square = .{ .order = width, .corner = a, .left = a, .depth = width, .clears = clears };
    square.failure = try byHalves(t, width, a, a, clears);
    var next = width;
    while (square.failure == 0 and next < order) : (next += width) {
        const first, const end = .{ next - width, @min(next + width, order) };
        if (clears) try t.fill(.{}, width, order - next, a.at(first, next));
        try solveBelow(t, width, order - next, square.corner);
        square.order, square.corner, square.left = .{ end - next, a.at(next, next), a.at(next, first) };
        const below = a.at(end, first);
        try t.multiply(.subtract, order - end, end - next, width, below, Tools.adjoint(square.left), a.at(end, next));
        const rest: [3]i64 = .{ order - end, order - end, width };
        try t.subtractBeside(&square, rest, below, Tools.adjoint(below), lowerOf(a.at(end, end)));
    }
    return if (square.failure == 0) 0 else next - width + square.failure;
}

fn byHalves(t: *const Tools, order: i64, from: Matrix, a: Matrix, clears: bool) Tools.Error!i64 {
    if (order <= t.sizes.cholesky_panel) return t.panel(.cholesky, order, order, from, a, .{ .clears = clears });
    try t.copy(.lower, order, order, from, a);
    const first = Tools.half(order);
    const rest = order - first;
    std.debug.assert(first >= 1 and rest >= 1);
    const early = try byHalves(t, first, a, a, clears);
    if (early != 0) return early;
    if (clears) try t.fill(.{}, first, rest, a.at(0, first));

    const below, const corner = .{ a.at(first, 0), a.at(first, first) };
    try solveBelow(t, first, rest, a);
    try t.multiply(.subtract, rest, rest, first, below, Tools.adjoint(below), lowerOf(corner));
    const late = try byHalves(t, rest, corner, corner, clears);
    return if (late == 0) 0 else first + late;
}

/// L21 = A21 inverse(L11'), which is solved as its transpose.
noinline fn solveBelow(t: *const Tools, order: i64, rows: i64, a: Matrix) Tools.Error!void {
    try t.solve(order, rows, Tools.triangle(a.conjugatedIf(true), .lower, .stored), a.at(order, 0).transposed());
}

fn lowerOf(square: Matrix) Matrix {
    var result = square;
    result.structure = if (square.type.isComplex()) .hermitian else .symmetric;
    result.upper = false;
    return result;
}

pub noinline fn solve(t: *const Tools, order: i64, sides: i64, l: Matrix, x: Matrix) Tools.Error!void {
    const lower = Tools.triangle(l, .lower, .stored);
    try t.solve(order, sides, lower, x);
    try t.solve(order, sides, Tools.adjoint(lower), x);
}
