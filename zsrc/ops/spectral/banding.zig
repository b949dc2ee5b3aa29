//! The first of two stages: a square becomes a band, by the QR of one panel after another. The reflections take the
//! place of the zeros that they make, as in `Qr`.
const matrix = @import("../../matrix.zig");
const Qr = @import("../linalg/Qr.zig");
const Tools = @import("../linalg/Tools.zig");
const Arena = @import("../Arena.zig");
const Method = @import("Method.zig");
const Matrix = matrix.Matrix;

pub const Rooms = struct {
    qr: usize,
    /// V, W and V again, side by side.
    wide: Matrix,
    small: Matrix,

    pub fn make(arena: *Arena, method: Method) Rooms {
        const width = if (method.is_hermitian) method.width else 0;
        return .{
            .qr = arena.bytes(Qr.scratchBytes(method.element, method.order, method.order)),
            .wide = arena.byColumns(method.element, method.order, 3 * width),
            .small = arena.byRows(method.element, width, width),
        };
    }
};

/// Panels of columns and of rows take turns. A row's reflections are those of the transpose.
pub fn general(t: *const Tools, method: Method, a: Matrix, taus: [2]Matrix, rooms: Rooms) Tools.Error!void {
    const qr: Qr = .{ .tools = t, .scratch = rooms.qr };
    var done: i64 = 0;
    while (done < method.order) : (done += method.width) {
        const left, const beyond = .{ method.order - done, method.order - done - method.width };
        try clearPanel(qr, left, left, method.width, a.at(done, done), taus[1].at(0, done));
        if (beyond <= 0) return;
        const rows = a.at(done, done + method.width).transposed();
        try clearPanel(qr, beyond, left, method.width, rows, taus[0].at(0, done));
    }
}

fn clearPanel(qr: Qr, rows: i64, columns: i64, most: i64, a: Matrix, taus: Matrix) Tools.Error!void {
    const width, const count = .{ @min(most, columns), @min(most, rows) };
    try qr.factor(rows, width, count, a, a, taus);
    const made: Qr.Reflections = .{ .v = a, .rows = rows, .count = count, .taus = taus };
    try qr.reflect(.by_adjoint, made, a.at(0, width), columns - width, rows);
}

/// Only the lower triangle is used.
pub fn hermitian(t: *const Tools, method: Method, a: Matrix, taus: Matrix, rooms: Rooms) Tools.Error!void {
    const qr: Qr = .{ .tools = t, .scratch = rooms.qr };
    var done: i64 = 0;
    while (done + method.width < method.order) : (done += method.width) {
        const next = done + method.width;
        const rows, const panel = .{ method.order - next, a.at(next, done) };
        const count = @min(method.width, rows);
        const h: Qr.Reflections = .{ .v = panel, .rows = rows, .count = count, .taus = taus.at(0, done) };
        try qr.factor(rows, method.width, count, panel, panel, h.taus);
        try reflectBothSides(t, h, a.at(next, next), rooms);
    }
}

/// With Q = I - U V', Q' A Q is A - V W' - W V', where W = A U - V (U' A U) / 2.
fn reflectBothSides(t: *const Tools, given: Qr.Reflections, corner: Matrix, rooms: Rooms) Tools.Error!void {
    const rows, const count, const small = .{ given.rows, given.count, rooms.small };
    const v, const w, const u = .{ rooms.wide, rooms.wide.at(0, count), rooms.wide.at(0, 2 * count) };
    try t.copy(.all, rows, count, given.v, v);
    try t.fill(.{ .only_above = true, .ones = true }, count, count, v);
    const triangle = try Qr.triangleOf(t, .{ .v = v, .rows = rows, .count = count, .taus = given.taus }, small);
    try t.copy(.all, rows, count, v, u);
    try t.solve(count, rows, triangle.transposed(), u.transposed());

    var a = corner;
    a.structure, a.upper = .{ if (a.type.isComplex()) .hermitian else .symmetric, false };
    try t.multiply(.set, rows, count, rows, a, u, w);
    try t.multiply(.halve, count, count, rows, Tools.adjoint(u), w, small);
    try t.multiply(.subtract, rows, count, count, v, small, w);
    try t.copy(.all, rows, count, v, u);
    a.structure = .symmetric;
    try t.multiply(.subtract, rows, rows, 2 * count, v, Tools.adjoint(w), a);
}
