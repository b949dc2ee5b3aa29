//! The eigenvalues and vectors of one Hermitian matrix, or of a pencil of two.
//!
//! With B = L L', A x = w B x is the usual problem for inverse(L) A inverse(L'), and the other two are for L' A L.
const Eigen = @This();
const matrix = @import("../../matrix.zig");
const Stack = @import("../linalg/Stack.zig");
const Tools = @import("../linalg/Tools.zig");
const Arena = @import("../Arena.zig");
const Method = @import("Method.zig");
const Square = @import("Square.zig");
const phases = @import("phases.zig");
const scaling = @import("scaling.zig");
const Decomposition = @import("types.zig").Decomposition;
const Matrix = matrix.Matrix;

square: Square,
/// Of a pencil's B.
factor: Matrix,
/// Unless the result has room for all the vectors, and so can serve.
spare: ?Matrix,

pub fn make(arena: *Arena, t: *const Tools, given: *const Decomposition) Eigen {
    const order, const element = .{ given.rows, given.a.type };
    const needs_spare = given.hasVectors() and !(given.wanted.isAll() and given.left.isContiguous());
    return .{
        .square = .make(arena, .of(t.engine, t.order, order, true, given.hasVectors())),
        .factor = arena.byColumns(element, order, if (given.b.data != 0) order else 0),
        .spare = if (needs_spare) arena.byRows(element.realPart(), order, order) else null,
    };
}

/// Beside what the products of each thread take.
pub fn nestedBytes(eigen: *const Eigen, t: *const Tools, given: *const Decomposition, threads: i64) i64 {
    const factoring = if (given.b.data != 0) eigen.cholesky(t).mostScratchBytes() else 0;
    return threads * @max(factoring, Square.workerBytes(eigen.square.method));
}

fn cholesky(eigen: *const Eigen, t: *const Tools) Stack {
    const order = eigen.square.method.order;
    var b = eigen.factor;
    b.structure, b.upper = .{ .hermitian, false };
    return .{ .engine = t.engine, .order = t.order, .system = .{
        .goal = .factor,
        .rows = order,
        .columns = order,
        .record_count = order,
        .a = b,
        .factors = eigen.factor,
        .scrutiny = .wary,
    } };
}

/// Returns how many values it has found. If it fails it returns null, and has written nothing.
pub fn run(eigen: *Eigen, t: *const Tools, engines: Square.Engines, given: *const Decomposition) Tools.Error!?i64 {
    const square, const order, const is_pencil = .{ &eigen.square, given.rows, given.b.data != 0 };
    try t.copyAsSeen(.lower, order, order, asLower(given.a), square.a);
    makeDiagonalReal(square.a, order);
    try t.fill(.{ .only_above = true }, order, order, square.a);
    var exponent = try scaling.intoRange(t, order, order, square.a) orelse return null;
    if (is_pencil) {
        if (!try eigen.standardise(t, given)) return null;
        exponent += try scaling.intoRange(t, order, order, square.a) orelse return null;
    }
    square.pieces.wanted = given.wanted;
    square.pieces.wanted.above = scaling.timesPowerOfTwo(given.wanted.above, -exponent);
    square.pieces.wanted.up_to = scaling.timesPowerOfTwo(given.wanted.up_to, -exponent);
    try square.decompose(t, engines, eigen.spare orelse given.left);

    const count = square.pieces.chosen().len();
    square.writeValues(exponent, given.values);
    if (given.hasVectors()) {
        const vectors, const l = .{ square.vectors[0], Tools.triangle(eigen.factor, .lower, .stored) };
        if (is_pencil) try if (given.pencil == .b_a)
            t.multiplyByTriangle(order, count, l, vectors)
        else
            t.solve(order, count, Tools.adjoint(l), vectors);
        try phases.fix(t, count, .{ .m = vectors, .length = order }, null);
        try t.copy(.all, order, count, vectors, given.left);
    }
    if (is_pencil) copyTriangle(order, eigen.factor, asLower(given.b));
    return count;
}

fn asLower(m: Matrix) Matrix {
    return (if (m.upper) Tools.adjoint(m) else m).at(0, 0);
}

/// The imaginary parts of a Hermitian diagonal are never read.
fn makeDiagonalReal(a: Matrix, order: i64) void {
    if (a.type.isComplex()) for (0..@intCast(order)) |i| {
        a.put(@intCast(i), @intCast(i), .{ a.get(@intCast(i), @intCast(i))[0], 0 });
    };
}

/// Exactly the lower one, and conjugated if `to` is.
fn copyTriangle(order: i64, from: Matrix, to: Matrix) void {
    for (0..@intCast(order)) |j| for (j..@intCast(order)) |i| {
        const x = from.get(@intCast(i), @intCast(j));
        to.put(@intCast(i), @intCast(j), .{ x[0], if (to.conjugate and i != j) -x[1] else x[1] });
    };
}

/// False if B is not positive definite. In the default mode that includes one on which libraries could differ.
noinline fn standardise(eigen: *const Eigen, t: *const Tools, given: *const Decomposition) Tools.Error!bool {
    const order, const a = .{ given.rows, eigen.square.a };
    try t.copyAsSeen(.lower, order, order, asLower(given.b), eigen.factor);
    var factoring = eigen.cholesky(t);
    const failure = try factoring.run(t.worker);
    if (failure.column != 0 or (failure.suspect_item != 0 and t.order != .runs)) return false;

    copyTriangle(order, a, Tools.adjoint(a));
    const l = Tools.triangle(eigen.factor, .lower, .stored);
    for ([_]Matrix{ a, a.transposed() }, [_]Matrix{ l, l.conjugatedIf(true) }) |x, triangle| {
        try if (given.pencil == .a_by_b)
            t.solve(order, order, triangle, x)
        else
            t.multiplyByTriangle(order, order, Tools.adjoint(triangle), x);
    }
    makeDiagonalReal(a, order);
    try t.fill(.{ .only_above = true }, order, order, a);
    return true;
}
