//! A = L L', by halves. Only the lower triangle is used.
const Matrix = @import("../matrix.zig").Matrix;
const Steps = @import("Steps.zig");

/// Returns 0, or the order of the first leading minor that is not positive definite.
pub fn factor(s: *const Steps, order: i64, from: Matrix, a: Matrix, clears: bool) Steps.Error!i64 {
    if (order <= s.sizes.cholesky_panel) return s.panel(.cholesky, order, order, from, a, .{ .clears = clears });
    try s.copy(.lower, order, order, from, a);
    const first = Steps.half(order);
    const rest = order - first;
    const early = try factor(s, first, a, a, clears);
    if (early != 0) return early;
    if (clears) try s.fill(.{}, first, rest, a.at(0, first));

    try update(s, first, rest, a);
    const corner = a.at(first, first);
    const late = try factor(s, rest, corner, corner, clears);
    return if (late == 0) 0 else first + late;
}

/// Not inlined, so that each level of the recursion takes little stack.
noinline fn update(s: *const Steps, first: i64, rest: i64, a: Matrix) Steps.Error!void {
    // L21 = A21 inverse(L11'), which is solved as its transpose.
    const below = a.at(first, 0);
    try s.solve(first, rest, Steps.triangle(a.conjugatedIf(true), .lower, .stored), below.transposed());
    var corner = a.at(first, first);
    corner.structure = if (a.type.isComplex()) .hermitian else .symmetric;
    corner.upper = false;
    try s.multiply(.subtract, rest, rest, first, below, Steps.adjoint(below), corner);
}

pub noinline fn solve(s: *const Steps, order: i64, sides: i64, l: Matrix, x: Matrix) Steps.Error!void {
    const lower = Steps.triangle(l, .lower, .stored);
    try s.solve(order, sides, lower, x);
    try s.solve(order, sides, Steps.adjoint(lower), x);
}
