//! The contract of `pack`, `unpack`, `packed_bytes`, `copy`, `store`, `take_parts` and `put_parts`.
const std = @import("std");
const kernel = @import("../kernel.zig");
const matrix = @import("../../matrix.zig");
const Trial = @import("Trial.zig");
const Value = Trial.Value;

pub fn unpacksWhatItPacked(t: Trial) !void {
    const n, const k = .{ t.size(t.d.nr), t.size(20) };
    const b = try t.filled(t.eitherSign(t.d.b_type), 1, k, n, t.dense(), false);
    const back = try t.blank(b.type, 1, k, n, t.random.enumValue(Trial.Layout));

    // Packed in two parts, the second of which begins where rule 2 says.
    const panels = try t.poisoned(t.d.packed_bytes(.b, n, k));
    const cut = @min(t.d.nr, n);
    t.d.pack.?(.b, &.of(.b, b, .to_pack, panels), cut, k);
    if (cut < n) {
        t.d.pack.?(
            .b,
            &.of(.b, b.at(0, cut), .to_pack, matrix.offset(panels, t.d.packed_bytes(.b, cut, k))),
            n - cut,
            k,
        );
    }
    t.kernel.move.unpack.?(&.of(.b, back, .@"packed", panels), n, k, 0, n);
    for (0..@intCast(k)) |p| for (0..@intCast(n)) |j| {
        try std.testing.expectEqualSlices(u8, Trial.bytesAt(b, p, j), Trial.bytesAt(back, p, j));
    };
}

/// The driver sizes its blocks by the packed types, so deep panels may add only a little padding.
pub fn panelsTakeWhatTheirTypeSays(t: Trial) !void {
    const side = t.random.enumValue(kernel.multiply.Side);
    const lanes, const depth = .{ t.upTo(4) * if (side == .a) t.d.mr else t.d.nr, 4096 };
    const bare = lanes * depth * t.d.packedElementBytes(side);
    const taken = t.d.packed_bytes(side, lanes, depth);
    try std.testing.expect(taken >= bare and taken <= bare + @divFloor(bare, 50));
}

pub fn copies(t: Trial) !void {
    const copy = t.kernel.move.copy orelse t.kernel.move.bulk_copy orelse return;
    const rows, const columns = .{ t.upTo(70), t.upTo(70) };
    const is_free = !t.is_unit;
    const from = (try t.filled(
        t.d.a_type,
        1,
        rows,
        columns,
        if (is_free) t.random.enumValue(Trial.Layout) else t.dense(),
        false,
    )).conjugatedIf(is_free and t.random.boolean());
    const to = try t.blank(from.type, 1, rows, columns, if (is_free) t.random.enumValue(Trial.Layout) else t.dense());
    const before = try t.snapshot(to, 1, rows, columns);
    copy(&.{ .rows = rows, .columns = columns, .from = .of(from), .to = .of(to), .conjugate = from.conjugate });
    for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| {
        try Trial.expectElement(if (i == rows or j == columns) null else Trial.get(from, i, j), to, before, i, j);
    };
}

fn anyFactor(t: Trial, usual: f64) matrix.Factor {
    if (!t.d.a_type.isBlas()) return .{ usual, 0 };
    return .{ t.pick(f64, &.{ 0, 1, -2 }), if (t.d.a_type.isComplex()) t.pick(f64, &.{ 0, 3 }) else 0 };
}

pub fn stores(t: Trial) !void {
    const store = t.kernel.finish.store orelse return;
    const rows, const columns = .{ t.upTo(9), t.upTo(70) };
    const element = t.pick(matrix.Type, &.{ t.d.sum_type, t.d.a_type, if (t.d.a_type == .i8) .i16 else t.d.a_type });
    const alpha, const beta = .{
        anyFactor(t, 1),
        anyFactor(t, if (element == t.d.sum_type) t.pick(f64, &.{ 0, 1 }) else 0),
    };
    const reads = !matrix.equals(beta, 0);
    const layout = t.random.enumValue(Trial.Layout);
    const sums = if (t.upTo(4) == 1) null else try t.filled(t.d.sum_type, 1, rows, columns, .rows, true);
    const to = try if (reads)
        t.filled(element, 1, rows, columns, layout, true)
    else
        t.blank(element, 1, rows, columns, layout);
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

pub fn takesAndPutsParts(t: Trial) !void {
    const take = t.kernel.move.take_parts orelse return;
    const rows, const columns, const adds = .{ t.upTo(5), t.upTo(40), t.random.boolean() };
    const complex = try t.filled(t.d.a_type, 1, rows, columns, .rows, true);
    const real = try t.blank(t.d.a_type.realPart(), 1, rows, columns, .rows);
    const complex_before = try t.snapshot(complex, 1, rows, columns);
    const real_before = try t.snapshot(real, 1, rows, columns);
    const taking, const putting = .{ anyFactor(t, 1), anyFactor(t, 1) };
    take(&.of(rows, columns, complex, real, taking));
    t.kernel.finish.put_parts.?(&.of(rows, columns, complex, real, putting), adds);
    for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| {
        const is_outside, const old = .{ i == rows or j == columns, Trial.get(complex_before, i, j) };
        const taken: Value = .{ taking[0] * old[0] + taking[1] * old[1], 0 };
        const put = Trial.addProduct(if (adds) old else .{ 0, 0 }, taken, putting);
        try Trial.expectElement(if (is_outside) null else taken, real, real_before, i, j);
        try Trial.expectElement(if (is_outside) null else put, complex, complex_before, i, j);
    };
}
