//! The contracts of `chase`, `secular` and `small_spectra`.
const std = @import("std");
const contract = @import("../decompose.zig");
const magnitudes = @import("../../magnitudes.zig");
const matrix = @import("../../matrix.zig");
const Trial = @import("Trial.zig");
const Matrix = matrix.Matrix;

fn square(x: Trial.Value) f64 {
    return x[0] * x[0] + x[1] * x[1];
}

/// Reflections keep the sum of the squares, so it must all end up on the two real diagonals.
pub fn chasesABandOntoItsDiagonals(t: Trial) !void {
    const entry, const element = .{ t.kernel.decompose.chase orelse return, t.d.a_type };
    const order, const width, const is_hermitian = .{ t.upTo(48), 7 + t.upTo(20), t.random.boolean() };
    const stride = contract.Chase.workStride(element, 48);
    const band: Matrix = .{
        .data = try t.poisoned(48 * stride),
        .row_stride = element.bytes(),
        .column_stride = stride,
        .type = element,
    };
    @memset(@as([*]u8, @ptrFromInt(band.data))[0..@intCast(48 * stride)], 0);
    // As an upper band, either way.
    const upper, const weight: f64 = if (is_hermitian) .{ band.transposed(), 2 } else .{ band, 1 };
    const given = try t.filled(element, 1, order, order, t.dense(), false);
    var squares: f64 = 0;
    for (0..@intCast(order)) |i| for (i..@min(i + @as(usize, @intCast(width)) + 1, @as(usize, @intCast(order)))) |j| {
        Trial.put(upper, i, j, if (i == j) .{ Trial.get(given, i, j)[0], 0 } else Trial.get(given, i, j));
        squares += square(Trial.get(upper, i, j)) * if (i == j) 1 else weight;
    };
    const work = try t.poisoned((contract.Chase.work_columns + 1) * stride);
    var sweep: i64 = @intFromBool(is_hermitian);
    while (sweep < order) : (sweep += 1) {
        var left: matrix.Range, var before: i64 = .{ .{ .start = sweep, .end = order }, @max(sweep - 1, 0) };
        while (left.take(width)) |own| : (before = own.start) entry(&.{
            .band = band.data,
            .stride = stride,
            .before = before,
            .start = own.start,
            .end = own.end,
            .carried = work,
            .work = matrix.offset(work, stride),
            .work_stride = stride,
            .left = 0,
            .right = 0,
            .is_hermitian = is_hermitian,
        });
    }
    var found: f64 = 0;
    for (0..@intCast(order)) |i| {
        found += square(.{ Trial.get(upper, i, i)[0], 0 });
        if (i + 1 < order) found += weight * square(.{ Trial.get(upper, i, i + 1)[0], 0 });
    }
    try std.testing.expectApproxEqRel(squares, found, 200 * magnitudes.epsilon(element));
}

/// Each root lies between two poles, and together they add the squares of z to the trace.
pub fn findsEveryRoot(t: Trial) !void {
    const entry = t.kernel.decompose.secular orelse return;
    const count: usize, const is_squared = .{ @intCast(t.upTo(30)), t.random.boolean() };
    var arrays: [5][40]f64 = @splat(@splat(0));
    const poles, const squares, const origins, const offsets = .{ &arrays[0], &arrays[1], &arrays[2], &arrays[3] };
    var trace: f64 = 0;
    for (poles[1..], poles[0 .. poles.len - 1], 1..) |*pole, *last, j| {
        pole.* = last.* + if (j < count) t.pick(f64, &.{ 0x1p-40, 0.01, 0.1 }) else 100;
    }
    for (squares[0..count]) |*x| {
        x.* = t.pick(f64, &.{ 0x1p-90, 0x1p-20, 0.03 });
        trace += x.*;
    }
    var equation: contract.Secular = undefined;
    equation.count, equation.first, equation.end = .{ @intCast(count), 0, @intCast(count) };
    equation.poles, equation.squares, equation.origins, equation.offsets = .{ poles, squares, origins, offsets };
    equation.step, equation.is_squared, equation.is_single = .{ .solve, is_squared, false };
    entry(&equation);
    var moved: f64 = 0;
    for (0..count) |i| {
        try std.testing.expect(offsets[i] != 0 and origins[i] == poles[i + @intFromBool(offsets[i] < 0)]);
        moved += (origins[i] - poles[i]) * (if (is_squared) origins[i] + poles[i] else 1) + offsets[i];
    }
    try std.testing.expectApproxEqRel(trace, moved, 1e-13);
}

/// Each item has its own values, whose squares add up to those of its elements.
pub fn decomposesEachLaneApart(t: Trial) !void {
    const entry, const element = .{ t.kernel.decompose.small_spectra orelse return, t.d.a_type };
    const count, const columns = .{ t.upTo(20), t.upTo(6) };
    const rows = columns + t.upTo(4) - 1;
    const a = try t.filled(element, count, rows, columns, t.random.enumValue(Trial.Layout), false);
    const values = try t.blank(element.realPart(), count, 1, columns, .rows);
    var addresses: [2][20]usize = undefined;
    for (&addresses, [_]Matrix{ a, values }) |*list, m| for (0..@intCast(count)) |i| {
        list[i] = m.item(@intCast(i)).data;
    };
    var failure: i64 = 0;
    entry(&.{
        .count = count,
        .rows = rows,
        .columns = columns,
        .sides = 0,
        .a = .of(&addresses[0], a),
        .values = .of(&addresses[1], values),
        .left = .{},
        .right = .{},
        .failure = &failure,
        .work = try t.poisoned(contract.Spectra.workBytes(element, rows, columns, 0)),
        .is_hermitian = false,
        .conjugate = false,
        .left_leads = false,
    });
    try std.testing.expectEqual(0, failure);
    for (0..@intCast(count)) |item| {
        var squares: [2]f64 = @splat(0);
        for (0..@intCast(columns)) |j| {
            for (0..@intCast(rows)) |i| squares[0] += square(Trial.get(a.item(@intCast(item)), i, j));
            squares[1] += square(Trial.get(values.item(@intCast(item)), 0, j));
        }
        try std.testing.expectApproxEqRel(squares[0], squares[1], 50 * magnitudes.epsilon(element));
    }
}
