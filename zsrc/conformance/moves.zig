//! The contract of `pack`, `unpack`, `packed_bytes`, `copy`, `store`, `add_terms` and `add_to_terms`.
const std = @import("std");
const kernel = @import("../kernel.zig");
const matrix = @import("../matrix.zig");
const Trial = @import("Trial.zig");
const Value = Trial.Value;

pub fn unpacksWhatItPacked(t: Trial) !void {
    const n, const k = .{ t.size(t.d.nr), t.size(20) };
    const b = try t.filled(t.eitherSign(t.d.b_type), 1, k, n, t.dense(), false);
    const back = try t.blank(b.type, 1, k, n, t.random.enumValue(Trial.Layout));

    // Packed in two parts, the second of which begins where rule 2 says.
    const panels = try t.poisoned(t.d.packed_bytes(.b, n, k));
    const cut = @min(t.d.nr, n);
    t.d.pack(.b, &.of(.b, b, .to_pack, panels), cut, k);
    if (cut < n) t.d.pack(.b, &.of(.b, b.at(0, cut), .to_pack, matrix.offset(panels, t.d.packed_bytes(.b, cut, k))), n - cut, k);
    t.d.unpack(&.of(.b, back, .@"packed", panels), n, k);
    for (0..@intCast(k)) |p| for (0..@intCast(n)) |j| try std.testing.expectEqualSlices(u8, Trial.bytesAt(b, p, j), Trial.bytesAt(back, p, j));
}

/// The driver sizes its blocks by the packed types, so deep panels may add only a little padding.
pub fn panelsTakeWhatTheirTypeSays(t: Trial) !void {
    const side = t.random.enumValue(kernel.Side);
    const lanes, const depth = .{ t.upTo(4) * if (side == .a) t.d.mr else t.d.nr, 4096 };
    const bare = lanes * depth * t.d.packedElementBytes(side);
    const taken = t.d.packed_bytes(side, lanes, depth);
    try std.testing.expect(taken >= bare and taken <= bare + @divFloor(bare, 50));
}

pub fn copies(t: Trial) !void {
    const copy = t.d.copy orelse return;
    const rows, const columns = .{ t.upTo(70), t.upTo(70) };
    const is_free = !t.d.on_matrix_unit;
    const from = (try t.filled(t.d.a_type, 1, rows, columns, if (is_free) t.random.enumValue(Trial.Layout) else t.dense(), false)).conjugatedIf(is_free and t.random.boolean());
    const to = try t.blank(from.type, 1, rows, columns, if (is_free) t.random.enumValue(Trial.Layout) else t.dense());
    const before = try t.snapshot(to, 1, rows, columns);
    copy(&.{ .rows = rows, .columns = columns, .from = .of(from), .to = .of(to), .conjugate = from.conjugate });
    for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| try Trial.expectElement(if (i == rows or j == columns) null else Trial.get(from, i, j), to, before, i, j);
}

fn anyFactor(t: Trial, usual: f64) matrix.Factor {
    if (!t.d.a_type.isBlas()) return .{ usual, 0 };
    return .{ t.pick(f64, &.{ 0, 1, -2 }), if (t.d.a_type.isComplex()) t.pick(f64, &.{ 0, 3 }) else 0 };
}

pub fn stores(t: Trial) !void {
    const store = t.d.store orelse return;
    const rows, const columns = .{ t.upTo(9), t.upTo(70) };
    const element = t.pick(matrix.Type, &.{ t.d.sum_type, t.d.a_type, if (t.d.a_type == .i8) .i16 else t.d.a_type });
    const alpha, const beta = .{ anyFactor(t, 1), anyFactor(t, if (element == t.d.sum_type) t.pick(f64, &.{ 0, 1 }) else 0) };
    const reads = !matrix.equals(beta, 0);
    const layout = t.random.enumValue(Trial.Layout);
    const sums = if (t.upTo(4) == 1) null else try t.filled(t.d.sum_type, 1, rows, columns, .rows, true);
    const to = try if (reads) t.filled(element, 1, rows, columns, layout, true) else t.blank(element, 1, rows, columns, layout);
    const before = try t.snapshot(to, 1, rows, columns);
    store(&.{
        .rows = rows,
        .columns = columns,
        .sums = if (sums) |s| s.data else 0,
        .sums_stride = if (sums) |s| s.row_stride else 0,
        .to = .of(to),
        .to_bytes = element.bytes(),
        .alpha = alpha,
        .beta = beta,
    });
    for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| {
        var expected: Value = .{ 0, 0 };
        if (sums) |s| expected = Trial.addProduct(expected, Trial.get(s, i, j), alpha);
        if (reads) expected = Trial.addProduct(expected, Trial.get(before, i, j), beta);
        try Trial.expectElement(if (i == rows or j == columns) null else expected, to, before, i, j);
    };
}

pub fn addsTerms(t: Trial) !void {
    const gathers = t.random.boolean();
    const entry = (if (gathers) t.d.add_terms else t.d.add_to_terms) orelse return;
    const rows, const columns, const count = .{ t.upTo(5), t.upTo(40), t.pick(i64, &.{ 1, 2, kernel.Terms.most }) };
    const blocks = try t.filled(t.d.a_type, count, rows, columns, .rows, true);
    const middle = try t.filled(t.d.a_type.realPart(), 1, rows, columns, .rows, true);
    const before = try if (gathers) t.snapshot(middle, 1, rows, columns) else t.snapshot(blocks, count, rows, columns);
    var job: kernel.Terms = .{ .rows = rows, .columns = columns, .count = count, .middle = middle.data, .middle_stride = middle.row_stride, .term_stride = blocks.row_stride, .terms = undefined };
    const terms = job.terms[0..@intCast(count)];
    for (terms, 0..) |*term, index| term.* = .{ .data = blocks.item(@intCast(index)).data, .factor = anyFactor(t, 1), .is_unwritten = !gathers and t.random.boolean() };
    entry(&job);
    for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| {
        const is_outside = i == rows or j == columns;
        var sum: f64 = 0;
        for (terms, 0..) |term, index| {
            const item: i64 = @intCast(index);
            const value = Trial.get(blocks.item(item), i, j);
            sum += term.factor[0] * value[0] + term.factor[1] * value[1];
            if (gathers) continue;
            const old: Value = if (term.is_unwritten) .{ 0, 0 } else Trial.get(before.item(item), i, j);
            try Trial.expectElement(if (is_outside) null else Trial.addProduct(old, Trial.get(middle, i, j), term.factor), blocks.item(item), before.item(item), i, j);
        }
        if (gathers) try Trial.expectElement(if (is_outside) null else .{ sum, 0 }, middle, before, i, j);
    };
}
