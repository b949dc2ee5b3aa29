//! The contracts of `factor_panel`, `substitute`, `swap_rows` and `solve_systems`.
const std = @import("std");
const kernel = @import("../kernel.zig");
const matrix = @import("../../matrix.zig");
const Trial = @import("Trial.zig");
const Matrix = matrix.Matrix;
const Value = Trial.Value;
const get = Trial.get;
const put = Trial.put;

fn anyLayout(t: Trial) Trial.Layout {
    return t.random.enumValue(Trial.Layout);
}

fn conjugate(x: Value) Value {
    return .{ x[0], -x[1] };
}

/// Factors so simple that every step of finding them, or of solving with them, is exact.
const Known = struct {
    factors: Matrix,
    product: Matrix,

    fn make(t: Trial, method: kernel.factor.Method, rows: usize, columns: usize) !Known {
        const factors = try t.filled(t.d.a_type, 1, @intCast(rows), @intCast(columns), anyLayout(t), true);
        const product = try t.blank(t.d.a_type, 1, @intCast(rows), @intCast(columns), anyLayout(t));
        for (0..rows) |i| for (0..@min(i + 1, columns)) |j| {
            // No multiplier reaches 1, so LU swaps only the rows that were swapped beforehand.
            const x = get(factors, i, j);
            put(factors, i, j, if (i == j) .{ t.pick(f64, &.{ 1, 2, 4 }), 0 } else .{ x[0] / 16, x[1] / 16 });
        };
        for (0..rows) |i| for (0..columns) |j| {
            var sum: Value = .{ 0, 0 };
            for (0..@min(i, j) + 1) |p| {
                const left = if (method == .lu and p == i) matrix.one else get(factors, i, p);
                sum = Trial.addProduct(
                    sum,
                    left,
                    if (method == .lu) get(factors, p, j) else conjugate(get(factors, j, p)),
                );
            }
            put(product, i, j, if (method == .cholesky and j > i) @splat(std.math.nan(f64)) else sum);
        };
        return .{ .factors = factors, .product = product };
    }

    /// Swaps rows of the product so that LU must find these pivots.
    fn shuffle(known: Known, t: Trial, rows: usize, columns: usize, pivots: []i32) void {
        for (pivots, 0..) |*pivot, j| pivot.* = @intCast(t.random.intRangeLessThan(usize, j, rows));
        t.kernel.factor.swap_rows.?(&.{
            .count = @intCast(pivots.len),
            .columns = @intCast(columns),
            .a = .of(known.product),
            .pivots = pivots.ptr,
            .backwards = true,
        });
    }
};

fn work(t: Trial, rows: usize, columns: usize) !struct { usize, i64 } {
    const stride = kernel.factor.workStride(t.d.a_type, @intCast(rows));
    return .{ try t.poisoned(@as(i64, @intCast(columns)) * stride), stride };
}

pub fn findsKnownFactors(t: Trial) !void {
    const entry = t.kernel.factor.factor_panel orelse return;
    const method, const clears = .{ t.pick(kernel.factor.Method, &.{ .lu, .cholesky }), t.random.boolean() };
    const columns: usize = @intCast(t.upTo(37));
    const rows = columns + if (method == .lu) t.random.uintLessThan(usize, 40) else 0;
    const known: Known = try .make(t, method, rows, columns);
    var expected: [37]i32, var found: [37]i32 = .{ undefined, undefined };
    if (method == .lu) known.shuffle(t, rows, columns, expected[0..columns]);
    const to = if (t.random.boolean())
        known.product
    else
        try t.blank(t.d.a_type, 1, @intCast(rows), @intCast(columns), anyLayout(t));
    const before = try t.snapshot(to, 1, @intCast(rows), @intCast(columns));
    const address, const stride = try work(t, rows, columns + 1);
    try std.testing.expectEqual(0, entry(&.{
        .rows = @intCast(rows),
        .columns = @intCast(columns),
        .from = .of(known.product),
        .to = .of(to),
        .records = @intFromPtr(&found),
        .record_count = 0,
        .work = address,
        .work_stride = stride,
        .method = method,
        .clears = clears,
    }));
    if (method == .lu) try std.testing.expectEqualSlices(i32, expected[0..columns], found[0..columns]);
    for (0..rows + 1) |i| for (0..columns + 1) |j| {
        const other: ?Value = if (clears) matrix.zero else null;
        try Trial.expectElement(
            if (i == rows or j == columns)
                null
            else if (method == .cholesky and j > i)
                other
            else
                get(known.factors, i, j),
            to,
            before,
            i,
            j,
        );
    };
}

/// A reflection keeps every inner product of the columns, so R' R = A' A.
pub fn reflectsOntoATriangle(t: Trial) !void {
    const entry = t.kernel.factor.factor_panel orelse return;
    const rows: usize, const columns: usize = .{ @intCast(t.upTo(70)), @intCast(t.upTo(12)) };
    const a = try t.filled(t.d.a_type, 1, @intCast(rows), @intCast(columns), anyLayout(t), false);
    const r = try t.blank(t.d.a_type, 1, @intCast(rows), @intCast(columns), anyLayout(t));
    const address, const stride = try work(t, rows, columns + 1);
    const count = @min(rows, columns);
    _ = entry(&.{
        .rows = @intCast(rows),
        .columns = @intCast(columns),
        .from = .of(a),
        .to = .of(r),
        .records = try t.poisoned(16 * 12),
        .record_count = @intCast(count),
        .work = address,
        .work_stride = stride,
        .method = .qr,
        .clears = false,
    });
    const eps: f64 = if (t.d.a_type.scalarBytes() == 4) std.math.floatEps(f32) else std.math.floatEps(f64);
    for (0..columns) |i| for (i..columns) |j| {
        var wanted: Value, var found: Value = .{ matrix.zero, matrix.zero };
        for (0..rows) |p| wanted = Trial.addProduct(wanted, conjugate(get(a, p, i)), get(a, p, j));
        for (0..@min(i + 1, rows)) |p| found = Trial.addProduct(found, conjugate(get(r, p, i)), get(r, p, j));
        for (wanted, found) |x, y| try std.testing.expectApproxEqAbs(x, y, 8 * eps * 32 * matrix.real(rows));
    };
}

pub fn substitutesExactly(t: Trial) !void {
    const entry = t.kernel.factor.substitute orelse return;
    const order: usize, const sides: usize = .{ @intCast(t.upTo(50)), @intCast(t.upTo(4)) };
    const upper, const has_ones = .{ t.random.boolean(), t.random.boolean() };
    const a = (try Known.make(t, .lu, order, order)).factors.conjugatedIf(t.random.boolean());
    const x = try t.filled(t.d.a_type, 1, @intCast(order), @intCast(sides), .rows, true);
    const b = try t.blank(t.d.a_type, 1, @intCast(order), @intCast(sides), anyLayout(t));
    for (0..order) |i| for (0..sides) |j| {
        var sum = matrix.zero;
        for (if (upper) i else 0..if (upper) order else i + 1) |p| {
            sum = Trial.addProduct(sum, if (has_ones and p == i) matrix.one else get(a, i, p), get(x, p, j));
        }
        put(b, i, j, sum);
    };
    const before = try t.snapshot(b, 1, @intCast(order), @intCast(sides));
    const address, const stride = try work(t, order, order + sides);
    entry(&.{
        .order = @intCast(order),
        .sides = @intCast(sides),
        .a = .of(a),
        .b = .of(b),
        .work = address,
        .work_stride = stride,
        .upper = upper,
        .has_ones = has_ones,
        .conjugate = a.conjugate,
    });
    for (0..order + 1) |i| for (0..sides + 1) |j| {
        try Trial.expectElement(if (i == order or j == sides) null else get(x, i, j), b, before, i, j);
    };
}

/// Each item has its own pivots, and B is A's own first column, so X is a column of the identity.
pub fn solvesEachLaneApart(t: Trial) !void {
    const entry = t.kernel.factor.solve_systems orelse return;
    const most = 20;
    const method = t.pick(kernel.factor.Method, &.{ .lu, .cholesky });
    const count: usize, const order: usize = .{ @intCast(t.upTo(most)), @intCast(t.upTo(9)) };
    const a = try t.blank(t.d.a_type, most, @intCast(order), @intCast(order), anyLayout(t));
    const x = try t.blank(t.d.a_type, most, @intCast(order), 1, anyLayout(t));
    var addresses: [2][most]usize = undefined;
    var pivots: [9]i32 = undefined;
    for (0..count) |item| {
        const known: Known = try .make(t, method, order, order);
        if (method == .lu) known.shuffle(t, order, order, pivots[0..order]);
        for (0..order) |i| for (0..order) |j| put(a.item(@intCast(item)), i, j, get(known.product, i, j));
        addresses[0][item], addresses[1][item] = .{ a.item(@intCast(item)).data, x.item(@intCast(item)).data };
    }
    const bad = t.random.uintLessThan(usize, 2 * count);
    if (bad < count) for (0..order) |i| put(a.item(@intCast(bad)), i, order - 1, matrix.zero);
    var failure: [3]i64 = @splat(0);
    const given: kernel.factor.Items = .{
        .items = &addresses[0],
        .row_stride = a.row_stride,
        .column_stride = a.column_stride,
    };
    entry(&.{
        .count = @intCast(count),
        .order = @intCast(order),
        .sides = 1,
        .a = given,
        .factors = .{},
        .b = given,
        .x = .{ .items = &addresses[1], .row_stride = x.row_stride, .column_stride = x.column_stride },
        .pivots = null,
        .failure = &failure,
        .least_pivot = 0,
        .is_wary = false,
        .work = try t.poisoned(kernel.factor.Systems.workBytes(t.d.a_type, @intCast(order), 1)),
        .method = method,
        .is_factored = false,
        .conjugate = false,
        .transposed = false,
        .clears = false,
        .upper = false,
        .has_ones = false,
    });
    if (bad < count)
        try std.testing.expectEqual([3]i64{ @intCast(bad + 1), @intCast(order), 0 }, failure)
    else
        try std.testing.expectEqual(0, failure[1]);
    for (0..count) |item| for (0..order) |i| {
        if (item != bad) {
            try std.testing.expectEqual(if (i == 0) matrix.one else matrix.zero, get(x.item(@intCast(item)), i, 0));
        }
    };
}
