//! The contract of `sketch`, `sift` and `measure`.
const std = @import("std");
const contract = @import("../search.zig");
const matrix = @import("../../matrix.zig");
const Trial = @import("Trial.zig");

fn array(t: Trial, comptime T: type, count: i64) ![*]T {
    return @ptrFromInt(try t.poisoned(count * @sizeOf(T)));
}

pub fn sketchesBoundTheirScores(t: Trial) !void {
    const sketch = t.kernel.search.sketch orelse return;
    const by_columns, const count = .{ t.random.boolean(), t.upTo(2 * contract.lanes) };
    const width = t.upTo(40) + if (by_columns) 0 else @as(i64, contract.least_row_width - 1);
    const element = t.pick(matrix.Type, if (by_columns) &.{ .f32, .f64 } else &.{ .f32, .f64, .f16, .bf16, .i8, .u8 });
    const room, const layout: Trial.Layout = .{ 2 * contract.lanes, if (by_columns) .columns else .rows };
    const from, const to = .{
        try t.filled(element, 1, room, width, layout, true),
        try t.blank(.f32, 1, room, width, layout),
    };
    const centre = try t.filled(if (element == .f64) .f64 else .f32, 1, 1, width, .rows, true);
    const query = try t.filled(.f32, 1, 1, width, .rows, true);
    const job: contract.Sketch = .{
        .count = count,
        .width = width,
        .from = from.data,
        .to = to.data,
        .from_stride = @max(from.row_stride, from.column_stride),
        .to_stride = @max(to.row_stride, to.column_stride),
        .centre = centre.data,
        .query = if (t.random.boolean()) query.data else 0,
        .products = try array(t, f32, room),
        .terms = try array(t, f32, room),
        .slacks = try array(t, f32, room),
        .type = element,
        .metric = .euclidean,
        .is_by_columns = by_columns,
    };
    sketch(&job);
    for (0..@intCast(count)) |i| {
        var squares: f64, var product: f64 = .{ 0, 0 };
        for (0..@intCast(width)) |p| {
            const value = Trial.get(from, i, p)[0] - Trial.get(centre, 0, p)[0];
            squares, product = .{ squares + value * value, product + value * Trial.get(query, 0, p)[0] };
            if (job.query == 0) try std.testing.expectEqual(value, Trial.get(to, i, p)[0]);
        }
        if (job.query != 0) try std.testing.expectEqual(product, job.products.?[i]);
        const excess = job.terms[i] + squares / 2;
        try std.testing.expect(excess > 0 and excess < 2 * job.slacks[i] and job.slacks[i] < 1e-4 * (squares + 1));
    }
}

pub fn siftsInOrder(t: Trial) !void {
    const sift = t.kernel.search.sift orelse return;
    const count, const threshold = .{ t.upTo(200), matrix.real(t.upTo(5)) };
    const values, const places = .{ try t.filled(.f32, 1, 2, count, .rows, true), try array(t, i32, count) };
    const terms: ?[*]const f32 = if (t.random.boolean()) @ptrFromInt(values.at(1, 0).data) else null;
    const found = sift(@ptrFromInt(values.data), terms, count, @floatCast(threshold), places);
    var expected: usize = 0;
    for (0..@intCast(count)) |j| if (Trial.get(values, 0, j)[0] + (if (terms) |own| own[j] else 0) >= threshold) {
        try std.testing.expectEqual(j, @as(usize, @intCast(places[expected])));
        expected += 1;
    };
    try std.testing.expectEqual(expected, @as(usize, @intCast(found)));
}

pub fn measuresInOrder(t: Trial) !void {
    const measure = t.kernel.search.measure orelse return;
    const m, const n, const k = .{ t.upTo(9), t.upTo(contract.lanes), t.upTo(20) };
    const a, const b = .{
        try t.filled(.f64, 1, m, k, .rows, false),
        try t.filled(.f64, 1, k, contract.lanes, .rows, false),
    };
    const to, const metric = .{ try t.blank(.f64, 1, m, n, .rows), t.pick(matrix.Metric, &.{ .sqeuclidean, .dot }) };
    const before = try t.snapshot(to, 1, m, n);
    measure(&.{
        .m = m,
        .n = n,
        .k = k,
        .a = a.data,
        .b = b.data,
        .to = to.data,
        .a_stride = a.row_stride,
        .b_stride = b.row_stride,
        .to_stride = to.row_stride,
        .lengths = try array(t, f64, contract.lanes),
        .metric = metric,
    });
    for (0..@intCast(m + 1)) |i| for (0..@intCast(n + 1)) |j| {
        var sum: f64 = 0;
        for (0..@intCast(k)) |p| {
            const x, const y = .{ Trial.get(a, i, p)[0], Trial.get(b, p, j)[0] };
            sum += if (metric == .dot) -x * y else (x - y) * (x - y);
        }
        try Trial.expectElement(if (i == m or j == n) null else .{ sum, 0 }, to, before, i, j);
    };
}
