//! A = Q R by Householder reflections, stored as LAPACK stores them.
//!
//! The product of several reflections is I - V inverse(S) V'. The columns of V are their vectors,
//! and S is the upper triangle of V' V with 1 / tau on its diagonal (Puglisi; Joffrain et al.).
const Qr = @This();
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Layout = @import("../../runtime/scratch.zig").Layout;
const Tools = @import("Tools.zig");
const Matrix = matrix.Matrix;

tools: *const Tools,
/// Room for `scratchBytes`.
scratch: usize,

// These sizes decide the bits of a result, and so are the same in every release.
/// Columns are halved down to this many, which a core factors faster than small products would.
pub const panel_columns = 16;
const least_block_columns = 32;
const most_block_columns = 96;

/// How many reflections go together on to a matrix of this width: enough for a deep product, while their Gram
/// matrix is still a small part of the work.
fn blockColumns(width: i64) i64 {
    const blocks = 12;
    return std.math.clamp(
        matrix.roundUp(@divFloor(width, blocks), panel_columns),
        least_block_columns,
        most_block_columns,
    );
}

/// `width` is that of the widest matrix to which reflections are applied.
pub fn scratchBytes(element: matrix.Type, count: i64, width: i64) i64 {
    return Blocks.at(0, element, @min(count, most_block_columns), width).bytes;
}

const Blocks = struct {
    /// The part of R whose place V's ones and zeros take for a while.
    r: Matrix,
    s: Matrix,
    /// V' C
    w: Matrix,
    bytes: i64,

    fn at(address: usize, element: matrix.Type, count: i64, width: i64) Blocks {
        var layout: Layout = .{};
        var blocks: Blocks = .{
            .r = .dense(0, element, count, count),
            .s = .dense(0, element, count, count),
            .w = .dense(0, element, count, width),
            .bytes = 0,
        };
        for ([_]*Matrix{ &blocks.r, &blocks.s, &blocks.w }) |m| {
            m.data = address + layout.add(m.batch_stride);
            m.batch_stride = 0;
        }
        blocks.bytes = layout.bytes;
        return blocks;
    }
};

/// Makes `count` reflections, and applies them to all the columns. `taus` is a row.
pub fn factor(qr: Qr, rows: i64, columns: i64, count: i64, from: Matrix, a: Matrix, taus: Matrix) Tools.Error!void {
    std.debug.assert(count <= @min(rows, columns));
    const t = qr.tools;
    if (columns > panel_columns) try t.copy(.all, rows, columns, from, a);
    var done: i64 = 0;
    while (done < count) {
        const corner = a.at(done, done);
        const left = count - done;
        if (columns - done <= panel_columns) {
            _ = try t.panel(
                .qr,
                rows - done,
                columns - done,
                if (done == 0) from else corner,
                corner,
                .{ .records = taus.at(0, done).data, .record_count = left },
            );
            return;
        }
        const some = if (left <= panel_columns)
            left
        else
            @min(@max(Tools.half(left), panel_columns), blockColumns(columns - done));
        try qr.factor(rows - done, some, some, corner, corner, taus.at(0, done));
        try qr.reflect(
            .by_adjoint,
            .{ .v = corner, .rows = rows - done, .count = some, .taus = taus.at(0, done) },
            corner.at(0, some),
            columns - done - some,
            rows - done,
        );
        done += some;
    }
}

/// X = Q B, where B is padded with rows of zeros, or without a B, X = the first columns of Q.
pub noinline fn multiply(qr: Qr, all: Reflections, b: ?Matrix, b_rows: i64, x: Matrix, sides: i64) Tools.Error!void {
    const t = qr.tools;
    if (b) |given| {
        try t.copy(.all, b_rows, sides, given, x);
        try t.fill(.{}, all.rows - b_rows, sides, x.at(b_rows, 0));
    } else try t.fill(.{ .ones = true }, all.rows, sides, x);
    var filled_rows = if (b == null) sides else b_rows;
    // A single block meets only the rows that are filled.
    const block = matrix.evenBlock(
        all.count,
        if (2 * filled_rows <= all.rows) most_block_columns else blockColumns(sides),
        1,
    );
    var end = all.count;
    while (end > 0) : (filled_rows = all.rows) {
        const first = @max(end - block, 0);
        // Earlier columns of the identity are zero in these rows.
        const skipped = if (b == null) first else 0;
        const some: Reflections = .{
            .v = all.v.at(first, first),
            .rows = all.rows - first,
            .count = end - first,
            .taus = all.taus.at(0, first),
        };
        try qr.reflect(.by_q, some, x.at(first, skipped), sides - skipped, @max(filled_rows - first, 0));
        end = first;
    }
}

pub const Reflections = struct { v: Matrix, rows: i64, count: i64, taus: Matrix };

/// Multiplies C from the left. Its rows from `filled_rows` on are zero.
pub noinline fn reflect(
    qr: Qr,
    how: enum { by_q, by_adjoint },
    h: Reflections,
    c: Matrix,
    width: i64,
    filled_rows: i64,
) Tools.Error!void {
    if (width <= 0) return;
    std.debug.assert(h.count <= most_block_columns and h.count <= h.rows and filled_rows <= h.rows);
    const t = qr.tools;
    const blocks: Blocks = .at(qr.scratch, c.type, h.count, width);
    try t.copy(.all, h.count, h.count, h.v, blocks.r);
    try t.fill(.{ .only_above = true, .ones = true }, h.count, h.count, h.v);
    const triangle = try triangleOf(t, h, blocks.s);
    try t.multiply(.set, h.count, width, filled_rows, Tools.adjoint(h.v), c, blocks.w);
    try t.solve(h.count, width, if (how == .by_q) triangle else Tools.adjoint(triangle), blocks.w);
    try t.multiply(.subtract, h.rows, width, h.count, h.v, blocks.w, c);
    try t.copy(.all, h.count, h.count, blocks.r, h.v);
}

/// Makes S, from a V whose ones and zeros are in place.
pub fn triangleOf(t: *const Tools, h: Reflections, s: Matrix) Tools.Error!Matrix {
    var gram = s;
    gram.structure = .symmetric;
    gram.upper = true;
    try t.multiply(.set, h.count, h.count, h.rows, Tools.adjoint(h.v), h.v, gram);
    var j: i64 = 0;
    while (j < h.count) : (j += 1) {
        const tau = h.taus.get(0, j);
        const norm = tau[0] * tau[0] + tau[1] * tau[1];
        s.put(j, j, if (norm == 0) matrix.one else .{ tau[0] / norm, -tau[1] / norm });
        if (norm != 0) continue;
        // A reflection that does nothing has a vector of zeros.
        h.v.put(j, j, matrix.zero);
        try t.fill(.{}, j, 1, s.at(0, j));
        try t.fill(.{}, 1, h.count - j - 1, s.at(j, j + 1));
    }
    return Tools.triangle(s, .upper, .stored);
}
