//! A = L L', by halves. Only the lower triangle is used.
const std = @import("std");
const Matrix = @import("../../matrix.zig").Matrix;
const Tools = @import("Tools.zig");

/// Returns 0, or the order of the first leading minor that is not positive definite.
pub fn factor(t: *const Tools, order: i64, from: Matrix, a: Matrix, clears: bool) Tools.Error!i64 {
    if (order <= t.sizes.cholesky_panel) return t.panel(.cholesky, order, order, from, a, .{ .clears = clears });
    try t.copy(.lower, order, order, from, a);
    const first = Tools.half(order);
    const rest = order - first;
    std.debug.assert(first >= 1 and rest >= 1);
    const early = try factor(t, first, a, a, clears);
    if (early != 0) return early;
    if (clears) try t.fill(.{}, first, rest, a.at(0, first));

    try update(t, first, rest, a);
    const corner = a.at(first, first);
    const late = try factor(t, rest, corner, corner, clears);
    return if (late == 0) 0 else first + late;
}

/// Not inlined, so that each level of the recursion takes little stack.
noinline fn update(t: *const Tools, first: i64, rest: i64, a: Matrix) Tools.Error!void {
    // L21 = A21 inverse(L11'), which is solved as its transpose.
    const below = a.at(first, 0);
    try t.solve(first, rest, Tools.triangle(a.conjugatedIf(true), .lower, .stored), below.transposed());
    var corner = a.at(first, first);
    corner.structure = if (a.type.isComplex()) .hermitian else .symmetric;
    corner.upper = false;
    try t.multiply(.subtract, rest, rest, first, below, Tools.adjoint(below), corner);
}

pub noinline fn solve(t: *const Tools, order: i64, sides: i64, l: Matrix, x: Matrix) Tools.Error!void {
    const lower = Tools.triangle(l, .lower, .stored);
    try t.solve(order, sides, lower, x);
    try t.solve(order, sides, Tools.adjoint(lower), x);
}
