//! P A = L U with partial pivoting, by halves of the columns (Toledo; Gustavson). A large matrix is first cut into
//! strips, so that one thread can factor the next strip while the others update the rest.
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
    const width = t.stripColumns(.lu, @min(rows, columns)) orelse return byHalves(t, rows, columns, from, a, pivots);
    try t.copy(.all, rows, columns, from, a);
    return byStrips(t, rows, columns, width, a, pivots);
}

/// Some columns from the diagonal down, with their pivots counted from its first row.
const Strip = struct {
    first: i64,
    rows: i64,
    corner: Matrix,
    pivots: []i32,
    failure: *i64,

    fn columns(strip: *const Strip) i64 {
        return @intCast(strip.pivots.len);
    }

    /// They count double, since such thin products are slow.
    pub fn sharableMacs(strip: *const Strip) i64 {
        return strip.rows * strip.columns() * strip.columns();
    }

    pub fn run(strip: *const Strip, t: *const Tools) Tools.Error!void {
        const failure = try byHalves(t, strip.rows, strip.columns(), strip.corner, strip.corner, strip.pivots);
        if (strip.failure.* == 0 and failure != 0) strip.failure.* = strip.first + failure;
    }
};

noinline fn byStrips(t: *const Tools, rows: i64, columns: i64, width: i64, a: Matrix, pivots: []i32) Tools.Error!i64 {
    const count = @min(rows, columns);
    var failure: i64 = 0;
    // Nothing can hide the first strip, so it is half as wide.
    const first_width = matrix.roundDown(@divFloor(width, 2), Tools.stripStep());
    var strip: Strip = .{
        .first = 0,
        .rows = rows,
        .corner = a,
        .pivots = pivots[0..@intCast(first_width)],
        .failure = &failure,
    };
    try strip.run(t);
    while (true) {
        const depth, const next = .{ strip.columns(), strip.first + strip.columns() };
        const below, const right = .{ a.at(next, strip.first), a.at(strip.first, next) };
        try t.swapRows(right, columns - next, strip.pivots, .forwards);
        try t.solve(depth, columns - next, Tools.triangle(strip.corner, .lower, .ones), right);
        if (next == count) break;

        const end = @min(next + width, count);
        strip.first, strip.rows, strip.corner = .{ next, rows - next, a.at(next, next) };
        strip.pivots = pivots[@intCast(next)..@intCast(end)];
        try t.multiply(.subtract, strip.rows, end - next, depth, below, right, strip.corner);
        const rest: [3]i64 = .{ strip.rows, columns - end, depth };
        try t.subtractBeside(&strip, rest, below, right.at(0, end - next), a.at(next, end));
    }
    // Each strip now gets the swaps of all the later ones in a single pass.
    var first = strip.first;
    while (first > 0) {
        const earlier = @min(width, first);
        try t.swapRows(a.at(first, first - earlier), earlier, pivots[@intCast(first)..], .forwards);
        for (pivots[@intCast(first)..]) |*pivot| pivot.* += @intCast(earlier);
        first -= earlier;
    }
    return failure;
}

fn byHalves(t: *const Tools, rows: i64, columns: i64, from: Matrix, a: Matrix, pivots: []i32) Tools.Error!i64 {
    std.debug.assert(pivots.len == @min(rows, columns));
    if (columns <= @min(rows, t.sizes.lu_panel)) {
        return t.panel(.lu, rows, columns, from, a, .{ .records = @intFromPtr(pivots.ptr) });
    }
    try t.copy(.all, rows, columns, from, a);
    const first = if (columns > rows) rows else Tools.half(columns);
    const rest = columns - first;
    const early_pivots, const late_pivots = .{ pivots[0..@intCast(first)], pivots[@intCast(first)..] };
    const early = try byHalves(t, rows, first, a, a, early_pivots);

    const right = a.at(0, first);
    try t.swapRows(right, rest, early_pivots, .forwards);
    try t.solve(first, rest, Tools.triangle(a, .lower, .ones), right);
    if (first == rows) return early;
    const below, const corner = .{ a.at(first, 0), a.at(first, first) };
    try t.multiply(.subtract, rows - first, rest, first, below, right, corner);

    const late = try byHalves(t, rows - first, rest, corner, corner, late_pivots);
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
