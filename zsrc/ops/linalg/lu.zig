//! P A = L U with partial pivoting, by halves of the columns (Toledo; Gustavson).
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Tools = @import("Tools.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// The identity is solved for in about this many strips, each of which skips its rows of zeros. That decides
/// bits, and so is the same in every release.
const inverse_strips = 8;

/// Returns 0, or the count from 1 of the first zero on U's diagonal.
pub fn factor(t: *const Tools, rows: i64, columns: i64, from: Matrix, a: Matrix, pivots: []i32) Tools.Error!i64 {
    std.debug.assert(pivots.len == @min(rows, columns));
    if (columns <= @min(rows, t.sizes.lu_panel)) {
        return t.panel(.lu, rows, columns, from, a, .{ .records = @intFromPtr(pivots.ptr) });
    }
    try t.copy(.all, rows, columns, from, a);
    const first = if (columns > rows) rows else Tools.half(columns);
    const rest = columns - first;
    const early_pivots, const late_pivots = .{ pivots[0..@intCast(first)], pivots[@intCast(first)..] };
    const early = try factor(t, rows, first, a, a, early_pivots);

    const right = a.at(0, first);
    try t.swapRows(right, rest, early_pivots, .forwards);
    try t.solve(first, rest, Tools.triangle(a, .lower, .ones), right);
    if (first == rows) return early;
    const below, const corner = .{ a.at(first, 0), a.at(first, first) };
    try t.multiply(.subtract, rows - first, rest, first, below, right, corner);

    const late = try factor(t, rows - first, rest, corner, corner, late_pivots);
    try t.swapRows(below, first, late_pivots, .forwards);
    for (late_pivots) |*pivot| pivot.* += @intCast(first);
    return if (early != 0 or late == 0) early else first + late;
}

pub noinline fn solve(
    t: *const Tools,
    sides: i64,
    lu: Matrix,
    pivots: []const i32,
    x: Matrix,
    transposed: bool,
) Tools.Error!void {
    const order: i64 = @intCast(pivots.len);
    const lower, const upper = .{ Tools.triangle(lu, .lower, .ones), Tools.triangle(lu, .upper, .stored) };
    if (!transposed) try t.swapRows(x, sides, pivots, .forwards);
    try t.solve(order, sides, if (transposed) upper.transposed() else lower, x);
    try t.solve(order, sides, if (transposed) lower.transposed() else upper, x);
    if (transposed) try t.swapRows(x, sides, pivots, .backwards);
}

/// Solves for the identity without P, so that the zeros of inverse(L) can be skipped.
pub noinline fn invertTriangles(t: *const Tools, order: i64, lu: Matrix, x: Matrix) Tools.Error!void {
    try t.fill(.{ .ones = true }, order, order, x);
    var left: Range = .{ .end = order };
    while (left.take(matrix.roundUp(@divCeil(order, inverse_strips), Tools.widest_tile))) |strip| {
        const first = strip.start;
        try t.solve(order - first, strip.len(), Tools.triangle(lu.at(first, first), .lower, .ones), x.at(first, first));
    }
    try t.solve(order, order, Tools.triangle(lu, .upper, .stored), x);
}

/// Applies P, which makes the inverse of A out of that of its triangles. The factors are lost, and X is row-major.
pub noinline fn permuteColumns(
    t: *const Tools,
    lu: Matrix,
    pivots: []const i32,
    x: Matrix,
    sources: []i32,
) Tools.Error!void {
    std.debug.assert(x.isRowMajor() and sources.len == pivots.len);
    const order: i64 = @intCast(pivots.len);
    for (sources, 0..) |*source, j| source.* = @intCast(j);
    var j = pivots.len;
    while (j > 0) : (j -= 1) std.mem.swap(i32, &sources[j - 1], &sources[@intCast(pivots[j - 1])]);
    try t.inStrips(order, 2 * order, Tools.widest_tile, Permuter{
        .x = x,
        .spare = if (lu.isRowMajor()) lu else lu.transposed(),
        .sources = sources,
    });
}

/// Gives each column of X the values of its source.
const Permuter = struct {
    x: Matrix,
    spare: Matrix,
    sources: []const i32,

    pub fn move(p: Permuter, rows: Range) void {
        switch (p.x.type.bytes()) {
            4 => p.moveAs(f32, rows),
            8 => p.moveAs(f64, rows),
            else => p.moveAs([2]f64, rows),
        }
    }

    fn moveAs(p: Permuter, comptime T: type, rows: Range) void {
        const old: [*]align(4) T = @ptrFromInt(p.spare.at(rows.start, 0).data);
        var i = rows.start;
        while (i < rows.end) : (i += 1) {
            const row: [*]align(4) T = @ptrFromInt(p.x.at(i, 0).data);
            @memcpy(old, row[0..p.sources.len]);
            for (row, p.sources) |*element, source| element.* = old[@intCast(source)];
        }
    }
};
