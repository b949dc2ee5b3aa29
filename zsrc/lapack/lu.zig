//! P A = L U with partial pivoting, by halves of the columns (Toledo; Gustavson).
const std = @import("std");
const matrix = @import("../matrix.zig");
const Steps = @import("Steps.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// Returns 0, or the count from 1 of the first zero on U's diagonal.
pub fn factor(s: *const Steps, rows: i64, columns: i64, from: Matrix, a: Matrix, pivots: []i32) Steps.Error!i64 {
    if (columns <= @min(rows, s.sizes.lu_panel)) return s.panel(.lu, rows, columns, from, a, .{ .steps = @intFromPtr(pivots.ptr) });
    try s.copy(.all, rows, columns, from, a);
    const first = if (columns > rows) rows else Steps.half(columns);
    const rest = columns - first;
    const early_pivots, const late_pivots = .{ pivots[0..@intCast(first)], pivots[@intCast(first)..] };
    const early = try factor(s, rows, first, a, a, early_pivots);

    const right = a.at(0, first);
    try s.swapRows(right, rest, early_pivots, .forwards);
    try s.solve(first, rest, Steps.triangle(a, .lower, .unit), right);
    if (first == rows) return early;
    const below, const corner = .{ a.at(first, 0), a.at(first, first) };
    try s.multiply(.subtract, rows - first, rest, first, below, right, corner);

    const late = try factor(s, rows - first, rest, corner, corner, late_pivots);
    try s.swapRows(below, first, late_pivots, .forwards);
    if (!s.is_rehearsal) for (late_pivots) |*pivot| {
        pivot.* += @intCast(first);
    };
    return if (early != 0 or late == 0) early else first + late;
}

pub noinline fn solve(s: *const Steps, sides: i64, lu: Matrix, pivots: []const i32, x: Matrix, transposed: bool) Steps.Error!void {
    const order: i64 = @intCast(pivots.len);
    const lower, const upper = .{ Steps.triangle(lu, .lower, .unit), Steps.triangle(lu, .upper, .stored) };
    if (!transposed) try s.swapRows(x, sides, pivots, .forwards);
    try s.solve(order, sides, if (transposed) upper.transposed() else lower, x);
    try s.solve(order, sides, if (transposed) lower.transposed() else upper, x);
    if (transposed) try s.swapRows(x, sides, pivots, .backwards);
}

/// Solves for the identity without P, so that the zeros of inverse(L) can be skipped.
pub noinline fn invertTriangles(s: *const Steps, order: i64, lu: Matrix, x: Matrix) Steps.Error!void {
    try s.fill(.{ .ones = true }, order, order, x);
    var left: Range = .{ .end = order };
    while (left.take(matrix.roundUp(@divCeil(order, s.sizes.inverse_strips), Steps.widest_tile))) |strip| {
        const first = strip.start;
        try s.solve(order - first, strip.len(), Steps.triangle(lu.at(first, first), .lower, .unit), x.at(first, first));
    }
    try s.solve(order, order, Steps.triangle(lu, .upper, .stored), x);
}

/// Applies P, which makes the inverse of A out of that of its triangles. The factors are lost, and X is row-major.
pub noinline fn permuteColumns(s: *const Steps, lu: Matrix, pivots: []const i32, x: Matrix, sources: []i32) Steps.Error!void {
    if (s.is_rehearsal) return;
    const order: i64 = @intCast(pivots.len);
    for (sources, 0..) |*source, j| source.* = @intCast(j);
    var j = pivots.len;
    while (j > 0) : (j -= 1) std.mem.swap(i32, &sources[j - 1], &sources[@intCast(pivots[j - 1])]);
    try s.inStrips(x.type, order, 2 * order, Steps.widest_tile, Permuter{ .x = x, .spare = if (lu.isRowMajor()) lu else lu.transposed(), .sources = sources });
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
