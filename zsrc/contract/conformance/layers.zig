//! The contract of the entries for narrow weights, for widening and for layers.
const std = @import("std");
const kernel = @import("../kernel.zig");
const matrix = @import("../../matrix.zig");
const Trial = @import("Trial.zig");
const Matrix = matrix.Matrix;
const Narrow = kernel.move.Narrow;

pub fn converts(t: Trial) !void {
    const convert = t.kernel.move.convert orelse return;
    const rows, const columns = .{ t.upTo(9), t.upTo(70) };
    const element = t.pick(matrix.Type, &.{ .f16, .bf16, .i8, .u8, if (t.d.sum_type == .f32) .f64 else .f32 });
    const from = try t.filled(element, 1, rows, columns, t.random.enumValue(Trial.Layout), true);
    const to = try t.blank(t.d.sum_type, 1, rows, columns, .rows);
    const before = try t.snapshot(to, 1, rows, columns);
    convert(&.{ .rows = rows, .columns = columns, .from = .of(from), .to = .of(to), .conjugate = false }, element);
    for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| {
        try Trial.expectElement(if (i == rows or j == columns) null else Trial.get(from, i, j), to, before, i, j);
    };
}

pub fn finishesALayer(t: Trial) !void {
    const layer = t.kernel.finish.layer orelse return;
    const rows, const columns = .{ t.upTo(3), t.upTo(300) };
    const element = if (t.d.sum_type == .f32) t.pick(matrix.Type, &.{ .f32, .f16, .bf16 }) else .f64;
    const sums = try t.filled(t.d.sum_type, 1, rows, columns, .rows, true);
    const bias = try t.filled(t.pick(matrix.Type, &.{ .f32, .f64, .f16, .bf16 }), 1, rows, columns, t.dense(), true);
    const to = try t.filled(element, 1, rows, columns, t.random.enumValue(Trial.Layout), true);
    const before = try t.snapshot(to, 1, rows, columns);
    layer(&.{
        .rows = rows,
        .columns = columns,
        .sums = sums.data,
        .sums_stride = sums.row_stride,
        .to = .of(to),
        .bias = .of(bias),
        .residual = to.data,
        .to_type = element,
        .bias_type = bias.type,
        .activation = .relu,
    });
    for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| {
        const expected: Trial.Value = .{
            @max(Trial.get(sums, i, j)[0] + Trial.get(bias, i, j)[0], 0) + Trial.get(before, i, j)[0],
            0,
        };
        try Trial.expectElement(if (i == rows or j == columns) null else expected, to, before, i, j);
    };
}

/// Lays out random weights by the words of move.h, and writes their values to `values`.
fn narrowWeights(t: Trial, values: Matrix, k: i64, n: i64, storage: matrix.Storage, group_size: i64) !Narrow {
    const panels = @divExact(n, Narrow.lanes);
    const groups, const has_shifts = .{ @divCeil(k, group_size), t.random.boolean() };
    const factor_type = t.pick(matrix.Type, &.{ .f16, .f32 });
    var w: Narrow = .{
        .codes = 0,
        .panel_bytes = Narrow.rowOffset(storage, matrix.roundUp(k, Narrow.depth_multiple)),
        .group_size = group_size,
        .storage = storage,
        .value_type = t.d.sum_type,
        .factor_type = factor_type,
        .code_offset = storage.half() * @intFromBool(t.random.boolean()),
        .has_offsets = has_shifts and t.random.boolean(),
    };
    w.is_plain = !has_shifts or (w.has_offsets and w.code_offset == 0);
    w.codes = try t.poisoned(panels * w.panel_bytes);
    const factors: Matrix = .dense(
        try t.poisoned(2 * panels * groups * Narrow.lanes * 4),
        factor_type,
        panels * groups,
        Narrow.lanes,
    );
    w.factor_panel_bytes = groups * factors.row_stride;
    w.scales = factors.data;
    if (has_shifts) w.shifts = factors.item(1).data;
    for (0..@intCast(2 * panels * groups)) |i| for (0..Narrow.lanes) |j| {
        Trial.put(factors, i, j, .{ matrix.real(t.upTo(7) - 4), 0 });
    };

    for (0..@intCast(k)) |p| for (0..@intCast(n)) |j| {
        const row, const lane = .{ w.address(@intCast(p), @intCast(j)), j % Narrow.lanes };
        const code = t.random.uintAtMost(u8, 2 * (storage.half() - 1) + 1);
        var value = matrix.real(code) - matrix.real(if (storage.float() == null) w.code_offset else 128);
        if (storage.float()) |stored| Trial.put(.dense(row, stored, 1, Narrow.lanes), 0, lane, .{ value, 0 }) else {
            const byte, const shift = w.code(@intCast(p), @intCast(j));
            byte.* = if (shift > 0) byte.* | code << shift else code;
            const group = j / Narrow.lanes * @as(usize, @intCast(groups)) + p / @as(usize, @intCast(group_size));
            const given = if (has_shifts) Trial.get(factors.item(1), group, lane)[0] else 0;
            const scale = Trial.get(factors, group, lane)[0];
            value = if (w.has_offsets) value * scale + given else (value - given) * scale;
        }
        Trial.put(values, p, j, .{ value, 0 });
    };
    return w;
}

pub fn widensNarrowWeights(t: Trial) !void {
    const pack = t.kernel.move.pack_narrow orelse return;
    const m, const n, const k = .{ t.upTo(19), t.upTo(90), t.upTo(70) };
    const room = matrix.roundUp(n, Narrow.lanes);
    const whole = try t.blank(t.d.sum_type, 1, 8 + k, Narrow.lanes + room, .rows);
    const storage, const group_size = .{
        t.random.enumValue(matrix.Storage),
        t.pick(i64, &.{ 8, 32, if (t.is_unit) 16 else 3 }),
    };
    const w = (try narrowWeights(t, whole, 8 + k, Narrow.lanes + room, storage, group_size)).at(8, Narrow.lanes);
    const values = whole.at(8, Narrow.lanes);

    const back = try t.blank(t.d.sum_type, 2, k, room, .rows);
    const panels = try t.poisoned(t.d.packed_bytes(.b, n, k));
    pack(&w, n, k, panels);
    t.kernel.move.unpack.?(&.of(.b, back, .@"packed", panels), n, k, 0, n);
    if (t.kernel.move.expand) |expand| expand(&w, n, k, back.item(1).data, back.row_stride);
    for (0..if (t.kernel.move.expand == null) 1 else 2) |item| for (0..@intCast(k)) |p| for (0..@intCast(n)) |j| {
        try std.testing.expectEqual(Trial.get(values, p, j), Trial.get(back.item(@intCast(item)), p, j));
    };

    const multiply = t.d.narrow_block orelse return;
    const a, const c = .{ try t.filled(.f32, 1, m, k, t.dense(), true), try t.filled(.f32, 1, m, n, .rows, true) };
    const before, const continues = .{ try t.snapshot(c, 1, m, n), t.random.boolean() };
    multiply(&.{
        .m = m,
        .n = n,
        .k = k,
        .a = .of(.a, a, .in_place, 0),
        .b = .of(.b, .dense(@intFromPtr(&w), .f32, 0, 0), .in_place, 0),
        .c = c.data,
        .c_stride = c.row_stride,
        .beta = if (continues) 1 else 0,
        .start = if (continues) .from_c else .from_zero,
        .pace = try t.pace(),
    });
    for (0..@intCast(m + 1)) |i| for (0..@intCast(n + 1)) |j| {
        var expected: Trial.Value = if (continues) Trial.get(before, i, j) else .{ 0, 0 };
        for (0..@intCast(k)) |p| expected[0] += Trial.get(a, i, p)[0] * Trial.get(values, p, j)[0];
        try Trial.expectElement(if (i == m or j == n) null else expected, c, before, i, j);
    };
}

/// Whole numbers with 127 in every group are rounded to themselves.
pub fn multipliesRoundedRows(t: Trial) !void {
    const m, const n, const k = .{ t.upTo(37), t.upTo(90), t.upTo(130) };
    const room = Narrow.lanes + matrix.roundUp(n, Narrow.lanes);
    const whole = try t.blank(.f32, 1, 64 + k, room, .rows);
    const storage, const group_size = .{ t.pick(matrix.Storage, &.{ .i8, .i4 }), t.pick(i64, &.{ 16, 32, 96 }) };
    const w = (try narrowWeights(t, whole, 64 + k, room, storage, group_size)).at(64, Narrow.lanes);
    const a, const c = .{ try t.filled(.f32, 1, m, k, t.dense(), true), try t.blank(.f32, 1, m, n, .rows) };
    for (0..@intCast(m)) |i| for (0..@intCast(@divCeil(k, 32))) |group| Trial.put(a, i, 32 * group, .{ -127, 0 });
    const before, const panels = .{ try t.snapshot(c, 1, m, n), try t.poisoned(t.d.packed_bytes(.b, n, k)) };
    t.kernel.move.pack_narrow.?(&w, n, k, panels);
    t.d.block.?(&.{
        .m = m,
        .n = n,
        .k = k,
        .a = try t.operand(.a, a, m, k, .to_pack),
        .b = .of(.b, whole, .@"packed", panels),
        .c = c.data,
        .c_stride = c.row_stride,
        .pace = try t.pace(),
    });
    for (0..@intCast(m + 1)) |i| for (0..@intCast(n + 1)) |j| {
        var sum: f64 = 0;
        for (0..@intCast(k)) |p| sum += Trial.get(a, i, p)[0] * Trial.get(whole.at(64, Narrow.lanes), p, j)[0];
        try Trial.expectElement(if (i == m or j == n) null else .{ sum, 0 }, c, before, i, j);
    };
}
