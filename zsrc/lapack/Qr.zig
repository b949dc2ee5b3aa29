//! A = Q R by Householder reflections, stored as LAPACK stores them.
//!
//! The product of several reflections is I - V inverse(S) V'. The columns of V are their vectors,
//! and S is the upper triangle of V' V with 1 / tau on its diagonal (Puglisi; Joffrain et al.).
const Qr = @This();
const matrix = @import("../matrix.zig");
const Layout = @import("../runtime/scratch.zig").Layout;
const Steps = @import("Steps.zig");
const Matrix = matrix.Matrix;

steps: *const Steps,
/// Room for `scratchBytes`.
scratch: usize,

/// `width` is that of the widest matrix to which reflections are applied.
pub fn scratchBytes(sizes: Steps.Sizes, element: matrix.Type, count: i64, width: i64) i64 {
    return Blocks.at(0, element, @min(count, sizes.qr_block), width).bytes;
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
        var blocks: Blocks = .{ .r = .dense(0, element, count, count), .s = .dense(0, element, count, count), .w = .dense(0, element, count, width), .bytes = 0 };
        for ([_]*Matrix{ &blocks.r, &blocks.s, &blocks.w }) |m| {
            m.data = address + layout.add(m.batch_stride);
            m.batch_stride = 0;
        }
        blocks.bytes = layout.bytes;
        return blocks;
    }
};

/// Makes `count` reflections, and applies them to all the columns. `taus` is a row.
pub fn factor(qr: Qr, rows: i64, columns: i64, count: i64, from: Matrix, a: Matrix, taus: Matrix) Steps.Error!void {
    const s = qr.steps;
    if (columns > s.sizes.qr_panel) try s.copy(.all, rows, columns, from, a);
    var done: i64 = 0;
    while (done < count) {
        const corner = a.at(done, done);
        const left = count - done;
        if (columns - done <= s.sizes.qr_panel) {
            _ = try s.panel(.qr, rows - done, columns - done, if (done == 0) from else corner, corner, .{ .steps = taus.at(0, done).data, .step_count = left });
            return;
        }
        const some = if (left <= s.sizes.qr_panel) left else @min(@max(Steps.half(left), s.sizes.qr_panel), s.sizes.qrBlock(columns - done));
        try qr.factor(rows - done, some, some, corner, corner, taus.at(0, done));
        try qr.reflect(.by_adjoint, .{ .v = corner, .rows = rows - done, .count = some, .taus = taus.at(0, done) }, corner.at(0, some), columns - done - some, rows - done);
        done += some;
    }
}

/// X = Q B, where B is padded with rows of zeros, or without a B, X = the first columns of Q.
pub noinline fn multiply(qr: Qr, all: Reflections, b: ?Matrix, b_rows: i64, x: Matrix, sides: i64) Steps.Error!void {
    const s = qr.steps;
    if (b) |given| {
        try s.copy(.all, b_rows, sides, given, x);
        try s.fill(.{}, all.rows - b_rows, sides, x.at(b_rows, 0));
    } else try s.fill(.{ .ones = true }, all.rows, sides, x);
    var filled_rows = if (b == null) sides else b_rows;
    // A single block meets only the rows that are filled.
    const block = matrix.evenBlock(all.count, if (2 * filled_rows <= all.rows) s.sizes.qr_block else s.sizes.qrBlock(sides), 1);
    var end = all.count;
    while (end > 0) : (filled_rows = all.rows) {
        const first = @max(end - block, 0);
        // Earlier columns of the identity are zero in these rows.
        const skipped = if (b == null) first else 0;
        const some: Reflections = .{ .v = all.v.at(first, first), .rows = all.rows - first, .count = end - first, .taus = all.taus.at(0, first) };
        try qr.reflect(.by_q, some, x.at(first, skipped), sides - skipped, @max(filled_rows - first, 0));
        end = first;
    }
}

pub const Reflections = struct { v: Matrix, rows: i64, count: i64, taus: Matrix };

/// Multiplies C from the left. Its rows from `filled_rows` on are zero.
noinline fn reflect(qr: Qr, how: enum { by_q, by_adjoint }, h: Reflections, c: Matrix, width: i64, filled_rows: i64) Steps.Error!void {
    if (width <= 0) return;
    const s = qr.steps;
    const blocks: Blocks = .at(qr.scratch, c.type, h.count, width);
    try s.copy(.all, h.count, h.count, h.v, blocks.r);
    try s.fill(.{ .only_above = true, .ones = true }, h.count, h.count, h.v);

    var gram = blocks.s;
    gram.structure = .symmetric;
    gram.upper = true;
    try s.multiply(.set, h.count, h.count, h.rows, Steps.adjoint(h.v), h.v, gram);
    var j: i64 = 0;
    while (j < h.count and !s.is_rehearsal) : (j += 1) {
        const tau = h.taus.get(0, j);
        const norm = tau[0] * tau[0] + tau[1] * tau[1];
        blocks.s.put(j, j, if (norm == 0) matrix.one else .{ tau[0] / norm, -tau[1] / norm });
        if (norm != 0) continue;
        // A reflection that does nothing has a vector of zeros.
        h.v.put(j, j, matrix.zero);
        try s.fill(.{}, j, 1, blocks.s.at(0, j));
        try s.fill(.{}, 1, h.count - j - 1, blocks.s.at(j, j + 1));
    }
    const triangle = Steps.triangle(blocks.s, .upper, .stored);
    try s.multiply(.set, h.count, width, filled_rows, Steps.adjoint(h.v), c, blocks.w);
    try s.solve(h.count, width, if (how == .by_q) triangle else Steps.adjoint(triangle), blocks.w);
    try s.multiply(.subtract, h.rows, width, h.count, h.v, blocks.w, c);
    try s.copy(.all, h.count, h.count, blocks.r, h.v);
}
