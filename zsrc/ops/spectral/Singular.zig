//! The singular values and vectors of one matrix. A tall one is first reduced to a triangle, and a wide one is the
//! transpose of a tall one.
const Singular = @This();
const matrix = @import("../../matrix.zig");
const Tools = @import("../linalg/Tools.zig");
const absent = @import("../linalg/types.zig").absent;
const Arena = @import("../Arena.zig");
const Square = @import("Square.zig");
const Tall = @import("Tall.zig");
const phases = @import("phases.zig");
const scaling = @import("scaling.zig");
const Decomposition = @import("types.zig").Decomposition;
const Matrix = matrix.Matrix;

square: Square,
tall: ?Tall,
/// Unless the result can serve.
spare: ?Matrix,

/// A matrix as a tall one or a square, which is `long` diag(values) transpose(`short`).
pub const Upright = struct {
    rows: i64,
    columns: i64,
    /// The columns of `long`.
    sides: i64,
    a: Matrix,
    long: Matrix,
    short: Matrix,
    /// The rows of the given matrix's right factor get the stated phase.
    long_leads: bool,

    pub fn of(given: *const Decomposition) Upright {
        const is_wide = given.rows < given.columns;
        const rows, const columns = .{ @max(given.rows, given.columns), @min(given.rows, given.columns) };
        return .{
            .rows = rows,
            .columns = columns,
            .sides = if (!given.hasVectors()) 0 else if (given.is_full) rows else columns,
            .a = if (is_wide) given.a.transposed() else given.a,
            .long = if (is_wide) given.right.transposed() else given.left,
            .short = if (is_wide) given.left else given.right.transposed(),
            .long_leads = is_wide,
        };
    }
};

pub fn make(arena: *Arena, t: *const Tools, given: *const Decomposition) Singular {
    const up: Upright, const element = .{ .of(given), given.a.type };
    const needs_spare = given.hasVectors() and !up.short.isContiguous();
    const has_slabs = up.sides <= up.columns;
    return .{
        .square = .make(arena, .of(t.engine, t.order, up.columns, false, given.hasVectors())),
        .tall = if (up.rows > up.columns) .make(arena, element, up.rows, up.columns, up.columns, has_slabs) else null,
        .spare = if (needs_spare) arena.byRows(element.realPart(), up.columns, up.columns) else null,
    };
}

/// Beside what the products of each thread take.
pub fn nestedBytes(singular: *const Singular, t: *const Tools, given: *const Decomposition, threads: i64) i64 {
    const reducing = if (singular.tall) |tall| tall.nestedBytes(t, Upright.of(given).sides, threads) else 0;
    return @max(reducing, threads * Square.workerBytes(singular.square.method));
}

/// Returns how many values it has found. If it fails it returns null, and has written nothing.
pub fn run(
    singular: *Singular,
    t: *const Tools,
    engines: Square.Engines,
    given: *const Decomposition,
) Tools.Error!?i64 {
    const square, const up: Upright = .{ &singular.square, .of(given) };
    const exponent = try scaling.exponentOf(t, up.rows, up.columns, up.a) orelse return null;
    const work = if (singular.tall) |tall| tall.system.factors else square.a;
    // The QR makes its own copy, a slab at a time.
    const from = if (singular.tall != null and exponent == 0) up.a else work;
    if (from.data == work.data) try t.copy(.all, up.rows, up.columns, up.a, work);
    try scaling.apply(t, -exponent, up.rows, up.columns, work);
    if (singular.tall) |*tall| {
        try tall.factor(t, from, absent);
        try tall.copyTriangle(t, square.a);
    }
    try square.decompose(t, engines, singular.spare orelse up.short);
    square.writeValues(exponent, given.values);
    if (given.hasVectors()) try singular.writeVectors(t, &up);
    return up.columns;
}

noinline fn writeVectors(singular: *const Singular, t: *const Tools, up: *const Upright) Tools.Error!void {
    const order, const more = .{ up.columns, up.sides - up.columns };
    const right: phases.Vectors = .{ .m = singular.square.vectors[0], .length = order };
    const left: phases.Vectors = .{ .m = singular.square.vectors[1], .length = order };
    if (!up.long_leads) try phases.fix(t, order, right, left);
    if (singular.tall == null or more > 0) try t.copy(.all, order, order, left.m, up.long);
    if (more > 0) {
        try t.fill(.{}, order, more, up.long.at(0, order));
        try t.fill(.{}, more, order, up.long.at(order, 0));
        try t.fill(.{ .ones = true }, more, more, up.long.at(order, order));
    }
    if (singular.tall) |*tall| try tall.multiply(t, if (more > 0) up.long else left.m, up.long, up.sides);
    if (up.long_leads) try phases.fix(t, order, .{ .m = up.long, .length = up.rows }, right);
    try phases.fix(t, more, .{ .m = up.long.at(0, order), .length = up.rows }, null);
    try t.copy(.all, order, order, right.m, up.short);
}
