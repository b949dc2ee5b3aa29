//! Least squares: the shortest X that makes A X - B least.
//!
//! QR reduces A, or the adjoint of a wide one, to a triangle. Its singular values give the rank. The solution comes
//! from the triangle itself, unless the rank is deficient.
const Fit = @This();
const matrix = @import("../../matrix.zig");
const Stack = @import("../linalg/Stack.zig");
const Tools = @import("../linalg/Tools.zig");
const absent = @import("../linalg/types.zig").absent;
const Arena = @import("../Arena.zig");
const Method = @import("Method.zig");
const Square = @import("Square.zig");
const Tall = @import("Tall.zig");
const scaling = @import("scaling.zig");
const Decomposition = @import("types.zig").Decomposition;
const Matrix = matrix.Matrix;

tall: Tall,
is_wide: bool,
/// The right-hand sides of the triangle, and then its solution.
small: Matrix,
/// The powers of two by which A, and each column of B, have been divided.
exponent: i32 = 0,
exponents: []i32,
/// For a square without vectors, and then perhaps for one with them.
room: usize,

const Deficient = struct {
    square: Square,
    spare: Matrix,
    shares: Matrix,

    fn make(arena: *Arena, t: *const Tools, order: i64, sides: i64) Deficient {
        const method: Method = .of(t.engine, t.order, order, false, true);
        return .{
            .square = .make(arena, method),
            .spare = arena.byRows(method.element.realPart(), order, order),
            .shares = arena.byRows(method.element, order, sides),
        };
    }
};

pub fn make(arena: *Arena, t: *const Tools, given: *const Decomposition) Fit {
    const element, const is_wide = .{ given.a.type, given.rows < given.columns };
    const long, const order = .{ @max(given.rows, given.columns), @min(given.rows, given.columns) };
    const tall: Tall = .make(arena, element, long, order + if (is_wide) 0 else given.sides, order, true);
    return .{
        .tall = tall,
        .is_wide = is_wide,
        .small = if (is_wide) arena.byRows(element, order, given.sides) else tall.system.factors.at(0, order),
        .exponents = arena.array(i32, given.sides),
        .room = arena.bytes(@max(
            Arena.measure(Square.make, .{Method.of(t.engine, t.order, order, false, false)}),
            Arena.measure(Deficient.make, .{ t, order, given.sides }),
        )),
    };
}

/// Beside what the products of each thread take.
pub fn nestedBytes(fit: *const Fit, t: *const Tools, given: *const Decomposition, threads: i64) i64 {
    var each = fit.solving(t, given.sides).mostScratchBytes();
    for ([_]bool{ false, true }) |has_vectors| {
        each = @max(each, Square.workerBytes(.of(t.engine, t.order, fit.tall.system.record_count, false, has_vectors)));
    }
    return @max(threads * each, fit.tall.nestedBytes(t, if (fit.is_wide) given.sides else 0, threads));
}

fn solving(fit: *const Fit, t: *const Tools, sides: i64) Stack {
    const order, const r = .{ fit.tall.system.record_count, Tools.triangle(fit.tall.system.factors, .upper, .stored) };
    return .{ .engine = t.engine, .order = t.order, .system = .{
        .goal = .solve,
        .is_factored = true,
        .rows = order,
        .columns = order,
        .record_count = order,
        .sides = sides,
        .b_rows = order,
        .a = if (fit.is_wide) Tools.adjoint(r) else r,
        .b = fit.small,
        .x = fit.small,
    } };
}

/// Returns the rank. If A is not finite it returns null, and has written nothing.
pub fn run(fit: *Fit, t: *const Tools, engines: Square.Engines, given: *const Decomposition) Tools.Error!?i64 {
    const work, const order = .{ fit.tall.system.factors, fit.tall.system.record_count };
    fit.exponent = try scaling.exponentOf(t, given.rows, given.columns, given.a) orelse return null;
    try t.copyAsSeen(.all, fit.tall.system.rows, order, if (fit.is_wide) Tools.adjoint(given.a) else given.a, work);
    try scaling.apply(t, -fit.exponent, fit.tall.system.rows, order, work);
    try fit.takeSides(t, given);
    const has_squares = given.rows > given.columns and given.sides > 0;
    try fit.tall.factor(t, work, if (has_squares) given.squares else absent);

    const rank = try fit.solveIfFull(t, engines, given) orelse try fit.solveByVectors(t, engines, given);
    try if (!fit.is_wide)
        t.copy(.all, order, given.sides, fit.small, given.left)
    else if (given.sides > 0) fit.tall.multiply(t, fit.small, given.left, given.sides);
    for (fit.exponents, 0..) |own, side| {
        try scaling.apply(t, own - fit.exponent, given.columns, 1, given.left.at(0, @intCast(side)));
        if (has_squares) try scaling.apply(t, 2 * own, 1, 1, given.squares.at(@intCast(side), 0));
    }
    return rank;
}

/// Each column has a scale of its own. One that is not finite spreads into its own solution.
noinline fn takeSides(fit: *const Fit, t: *const Tools, given: *const Decomposition) Tools.Error!void {
    try t.copy(.all, given.rows, given.sides, given.b, fit.small);
    const are_small = try scaling.exponentOf(t, given.rows, given.sides, given.b) == 0;
    for (fit.exponents, 0..) |*exponent, side| {
        const column = fit.small.at(0, @intCast(side));
        // Reading down a column is slow, and one element mostly shows that it is not tiny.
        const is_safe = are_small and @abs(column.get(0, 0)[0]) * scaling.safeSize(column.type) >= 1;
        exponent.* = if (is_safe) 0 else try scaling.intoRange(t, given.rows, 1, column) orelse 0;
    }
}

fn rankOf(square: *const Square, cutoff: f64) i64 {
    const least, var rank = .{ cutoff * square.pieces.valueAt(0), square.method.order };
    while (rank > 0 and square.pieces.valueAt(rank - 1) <= least) rank -= 1;
    return rank;
}

noinline fn solveIfFull(
    fit: *const Fit,
    t: *const Tools,
    engines: Square.Engines,
    given: *const Decomposition,
) Tools.Error!?i64 {
    const r, const order = .{ fit.tall.system.factors, fit.tall.system.record_count };
    for (0..@intCast(order)) |i| if (matrix.equals(r.get(@intCast(i), @intCast(i)), 0)) return null;
    var arena: Arena = .{ .address = fit.room };
    var square: Square = .make(&arena, .of(t.engine, t.order, order, false, false));
    try fit.tall.copyTriangle(t, square.a);
    try square.decompose(t, engines, absent);
    if (rankOf(&square, given.cutoff) < order) return null;
    square.writeValues(fit.exponent, given.values);
    var stack = fit.solving(t, given.sides);
    _ = try stack.run(t.worker);
    return order;
}

noinline fn solveByVectors(
    fit: *const Fit,
    t: *const Tools,
    engines: Square.Engines,
    given: *const Decomposition,
) Tools.Error!i64 {
    const order, const sides = .{ fit.tall.system.record_count, given.sides };
    var arena: Arena = .{ .address = fit.room };
    var own: Deficient = .make(&arena, t, order, sides);
    try fit.tall.copyTriangle(t, own.square.a);
    try own.square.decompose(t, engines, own.spare);
    const rank = rankOf(&own.square, given.cutoff);
    own.square.writeValues(fit.exponent, given.values);
    // The adjoint has the same vectors, with left and right exchanged.
    const vectors: [2]Matrix = .{ own.square.vectors[1], own.square.vectors[0].conjugatedIf(true) };
    const left, const right = .{ vectors[@intFromBool(fit.is_wide)], vectors[@intFromBool(!fit.is_wide)] };
    try t.multiply(.set, rank, sides, order, Tools.adjoint(left), fit.small, own.shares);
    for (0..@intCast(rank)) |i| for (0..@intCast(sides)) |j| {
        const x, const value = .{ own.shares.get(@intCast(i), @intCast(j)), own.square.pieces.valueAt(@intCast(i)) };
        own.shares.put(@intCast(i), @intCast(j), .{ x[0] / value, x[1] / value });
    };
    try t.multiply(.set, order, sides, rank, right, own.shares, fit.small);
    return rank;
}
