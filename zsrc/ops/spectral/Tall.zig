//! The QR that reduces a tall matrix to a square. Forming A' A instead would square its condition number.
const Tall = @This();
const matrix = @import("../../matrix.zig");
const Qr = @import("../linalg/Qr.zig");
const Slabs = @import("../linalg/Slabs.zig");
const Tools = @import("../linalg/Tools.zig");
const linalg = @import("../linalg/types.zig");
const Arena = @import("../Arena.zig");
const Matrix = matrix.Matrix;

/// Later columns than `record_count` only undergo the reflections.
system: linalg.System,

/// Slabs are faster, but can give only as many columns of Q as there are reflections.
pub fn make(arena: *Arena, element: matrix.Type, rows: i64, columns: i64, count: i64, has_slabs: bool) Tall {
    // Vectors could not run along such short rows.
    const is_thin = columns <= Qr.panel_columns;
    const work = if (is_thin) arena.byColumns(element, rows, columns) else withoutWaste(arena, element, rows, columns);
    const records = if (has_slabs) Slabs.recordLength(element, rows, columns, count) else count;
    return .{ .system = .{
        .goal = if (has_slabs) .slab_qr else .qr,
        .rows = rows,
        .columns = columns,
        .record_count = count,
        .a = work,
        .factors = work,
        .records = arena.byRows(element, 1, records),
    } };
}

/// Padding short rows would add a good part to the memory.
fn withoutWaste(arena: *Arena, element: matrix.Type, rows: i64, columns: i64) Matrix {
    var m: Matrix = .dense(0, element, 0, columns);
    if (columns < 256) m.row_stride = columns * element.bytes();
    m.data = arena.bytes(rows * m.row_stride);
    return m;
}

fn factoring(tall: *const Tall, t: *const Tools) Slabs {
    return .{ .engine = t.engine, .order = t.order, .system = tall.system };
}

fn multiplying(tall: *const Tall, t: *const Tools, sides: i64) Slabs {
    var slabs = tall.factoring(t);
    const s = &slabs.system;
    s.is_factored, s.factors, s.sides = .{ true, linalg.absent, sides };
    s.b_rows = if (s.goal == .slab_qr) s.record_count else s.rows;
    return slabs;
}

/// For `factor`, and for `multiply` with so many sides.
pub fn nestedBytes(tall: *const Tall, t: *const Tools, sides: i64, threads: i64) i64 {
    return @max(tall.factoring(t).mostScratchBytes(threads), tall.multiplying(t, sides).mostScratchBytes(threads));
}

/// Leaves R in the first rows of the factors. `from` may be those themselves. `squares` is as a system's `reals`.
pub noinline fn factor(tall: *const Tall, t: *const Tools, from: Matrix, squares: Matrix) Tools.Error!void {
    var slabs = tall.factoring(t);
    slabs.system.a, slabs.system.reals = .{ from, squares };
    _ = try slabs.runAny(t.worker);
}

pub fn copyTriangle(tall: *const Tall, t: *const Tools, to: Matrix) Tools.Error!void {
    const order = tall.system.record_count;
    try t.copy(.all, order, order, tall.system.factors, to);
    try t.fill(.{ .only_above = true }, order, order, to.transposed());
}

/// X = Q B. With slabs B has a row for each reflection, and otherwise as many as X.
pub noinline fn multiply(tall: *const Tall, t: *const Tools, b: Matrix, x: Matrix, sides: i64) Tools.Error!void {
    var slabs = tall.multiplying(t, sides);
    slabs.system.b, slabs.system.x = .{ b, x };
    _ = try slabs.runAny(t.worker);
}
