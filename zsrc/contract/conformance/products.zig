//! The contract of `block`, of `tiny` and of the two gemv entries.
const std = @import("std");
const kernel = @import("../kernel.zig");
const Matrix = @import("../../matrix.zig").Matrix;
const Trial = @import("Trial.zig");
const Value = Trial.Value;
const get = Trial.get;

/// Panels hold one item, so only a stack that shares an operand can bring it packed.
fn anyState(t: Trial, m: Matrix, batch: i64, may_be_in_place: bool) kernel.multiply.State {
    const state = t.random.enumValue(kernel.multiply.State);
    const is_possible = if (state == .in_place) may_be_in_place and !m.conjugate else batch == 1 or m.batch_stride == 0;
    return if (is_possible) state else .to_pack;
}

fn blockOf(t: Trial, a: Matrix, b: Matrix, c: Matrix, batch: i64, m: i64, n: i64, k: i64) !kernel.multiply.Block {
    const d = t.d;
    const a_in_place = d.a_in_place and @mod(k, d.kr) == 0 and (a.isRowMajor() or d.b_in_place);
    return .{
        .m = m,
        .n = n,
        .k = k,
        .batch = batch,
        .a = try t.operand(.a, a, m, k, anyState(t, a, batch, a_in_place)),
        .b = try t.operand(.b, b, n, k, anyState(t, b, batch, d.b_in_place and b.isRowMajor())),
        .c = c.data,
        .c_stride = c.row_stride,
        .c_batch_stride = c.batch_stride,
        .pace = try t.pace(),
        .ahead = if (t.random.boolean()) .{ .of(a, m, k), .of(b, k, n) } else .{ .{}, .{} },
    };
}

/// Fills C, unless beta is 0, when it stays poisoned to show that it is not read.
fn resultFor(t: Trial, beta: f64, batch: i64, m: i64, n: i64) !Matrix {
    return if (beta == 0)
        t.blank(t.d.sum_type, batch, m, n, .rows)
    else
        t.filled(t.d.sum_type, batch, m, n, .rows, true);
}

fn runAndCheck(
    t: Trial,
    entry: kernel.multiply.Function,
    block: *const kernel.multiply.Block,
    a: Matrix,
    b: Matrix,
    c: Matrix,
) !void {
    const before = try t.snapshot(c, block.batch, block.m, block.n);
    entry(block);
    for (0..@intCast(block.batch)) |index| for (0..@intCast(block.m + 1)) |i| for (0..@intCast(block.n + 1)) |j| {
        const item: i64 = @intCast(index);
        const above = @as(i64, @intCast(j)) - @as(i64, @intCast(i)) - block.diagonal;
        const is_outside = i == block.m or j == block.n or (block.region == .lower and above > 0) or
            (block.region == .upper and above < 0);
        var sum: Value = .{ 0, 0 };
        if (!is_outside) {
            for (0..@intCast(block.k)) |p| {
                sum = Trial.addProduct(sum, get(a.item(item), i, p), get(b.item(item), p, j));
            }
            sum = Trial.addProduct(.{ 0, 0 }, sum, .{ block.alpha, 0 });
            if (block.beta != 0) sum = Trial.addProduct(sum, get(before.item(item), i, j), .{ block.beta, 0 });
        }
        try Trial.expectElement(if (is_outside) null else sum, c.item(item), before.item(item), i, j);
    };
}

fn operandFor(t: Trial, side: kernel.multiply.Side, batch: i64, rows: i64, columns: i64, layout: Trial.Layout) !Matrix {
    var m = try t.filled(t.eitherSign(if (side == .a) t.d.a_type else t.d.b_type), batch, rows, columns, layout, true);
    if (t.upTo(4) == 1) m.batch_stride = 0;
    return m;
}

pub fn blockIsExact(t: Trial) !void {
    const batch = t.pick(i64, &.{ 1, 1, 1, 3, 12 });
    const m, const n, const k = if (batch > 3)
        .{ t.upTo(3), t.upTo(3), t.upTo(4) }
    else
        .{ t.size(2 * t.d.mr), t.size(t.d.nr), t.size(16) };
    const a = (try operandFor(t, .a, batch, m, k, t.dense())).conjugatedIf(t.random.boolean());
    const b = (try operandFor(t, .b, batch, k, n, t.dense())).conjugatedIf(t.random.boolean());
    const takes_factors = t.d.a_type.isBlas();
    const beta = if (takes_factors) t.pick(f64, &.{ 0, 1, 1, -3 }) else t.pick(f64, &.{ 0, 1 });
    const c = try resultFor(t, beta, batch, m, n);
    var block = try blockOf(t, a, b, c, batch, m, n, k);
    block.alpha = if (takes_factors) t.pick(f64, &.{ 1, 1, -1, 2 }) else 1;
    block.beta = beta;
    if (@abs(block.alpha) == 1 and beta == 1) block.start = t.random.enumValue(kernel.multiply.Start);
    block.any_order = t.random.boolean();
    block.is_last_use_of_a = t.random.boolean();
    block.region = t.pick(kernel.multiply.Region, &.{ .full, .full, .lower, .upper });
    block.diagonal = t.random.intRangeAtMost(i64, -20, 20);
    try runAndCheck(t, t.d.block.?, &block, a, b, c);
}

fn keepsDotsInOrder(t: Trial, n: i64) bool {
    return !t.is_unit and t.d.a_type.isFloat() and (n == 1 or !t.d.a_type.isComplex());
}

pub fn gemvIsExact(t: Trial) !void {
    const by_rows = t.random.boolean();
    const entry = (if (by_rows) t.d.gemv_by_rows else t.d.gemv_by_dots) orelse return;
    const is_stepped = t.d.gemv_takes_any_strides and t.random.boolean();
    const layout: Trial.Layout = if (by_rows)
        (if (is_stepped) .stepped_rows else .rows)
    else if (is_stepped)
        .stepped_columns
    else
        .columns;
    const batch, const n, const k = .{
        t.upTo(t.pick(i64, &.{ 2, 20 })),
        t.pick(i64, &.{ 1, t.upTo(4), t.upTo(80), t.upTo(140) }),
        t.upTo(t.pick(i64, &.{ 80, 300 })),
    };
    const any_order = !by_rows and (!keepsDotsInOrder(t, n) or t.random.boolean());
    const most_rows: i64 = if (by_rows or is_stepped)
        1
    else if (any_order)
        (if (t.d.dot_rows > 1) 14 else 1)
    else if (n <= 4)
        4
    else
        1;
    const m = t.pick(i64, &.{ 1, t.upTo(most_rows) });
    const a = (try operandFor(t, .a, batch, m, k, .rows)).conjugatedIf(!by_rows and t.random.boolean());
    const b = try operandFor(t, .b, batch, k, n, layout);
    const beta = t.pick(f64, &.{ 0, 1 });
    const c = try resultFor(t, beta, batch, m, n);
    try runAndCheck(t, entry, &.{
        .m = m,
        .n = n,
        .k = k,
        .batch = batch,
        .a = .of(.a, a, .in_place, 0),
        .b = .of(.b, b, .in_place, 0),
        .c = c.data,
        .c_stride = c.row_stride,
        .c_batch_stride = c.batch_stride,
        .beta = beta,
        .start = if (!any_order and beta == 1) t.random.enumValue(kernel.multiply.Start) else .from_zero,
        .any_order = any_order,
        .pace = try t.pace(),
    }, a, b, c);
}

pub fn tinyIsExact(t: Trial) !void {
    const entry = t.d.tiny orelse return;
    const batch, const m, const n, const k = .{ t.upTo(90), t.upTo(4), t.upTo(4), t.upTo(5) };
    const a = try operandFor(t, .a, batch, m, k, t.random.enumValue(Trial.Layout));
    const b = try operandFor(t, .b, batch, k, n, t.random.enumValue(Trial.Layout));
    const c = try resultFor(t, 0, batch, m, n);
    try runAndCheck(t, entry, &.{
        .m = m,
        .n = n,
        .k = k,
        .batch = batch,
        .a = .of(.a, a, .in_place, 0),
        .b = .of(.b, b, .in_place, 0),
        .c = c.data,
        .c_stride = c.row_stride,
        .c_batch_stride = c.batch_stride,
        .pace = try t.pace(),
    }, a, b, c);
}

fn multiply(t: Trial, a: Matrix, b: Matrix, m: i64, n: i64, k: i64) !Matrix {
    const c = try resultFor(t, 0, 1, m, n);
    t.d.block.?(&try blockOf(t, a, b, c, 1, m, n, k));
    return c;
}

/// An element's bits do not depend on its place in a tile, or on how its operands arrive.
pub fn sameBitsAnywhere(t: Trial) !void {
    const m, const n, const k = .{ t.size(t.d.mr), t.size(t.d.nr), t.size(20) };
    const a = try t.filled(t.d.a_type, 1, m, k, t.dense(), false);
    const b = try t.filled(t.d.b_type, 1, k, n, t.dense(), false);
    const top, const left = .{ t.upTo(m) - 1, t.upTo(n) - 1 };
    const whole = (try multiply(t, a, b, m, n, k)).at(top, left);
    const part = try multiply(t, a.at(top, 0), b.at(0, left), m - top, n - left, k);
    for (0..@intCast(m - top)) |i| for (0..@intCast(n - left)) |j| {
        try std.testing.expectEqualSlices(u8, Trial.bytesAt(whole, i, j), Trial.bytesAt(part, i, j));
    };
}

/// A kernel that says so sums as the definition of reproducible mode does.
pub fn isTheChainItClaims(t: Trial) !void {
    if (!t.d.is_chain or t.d.a_type.isComplex()) return;
    const m, const n, const k = .{ t.size(t.d.mr), t.size(t.d.nr), t.size(20) };
    const a = try t.filled(t.d.a_type, 1, m, k, t.dense(), false);
    const b = try t.filled(t.d.b_type, 1, k, n, t.dense(), false);
    const c = try multiply(t, a, b, m, n, k);
    for (0..@intCast(m)) |i| for (0..@intCast(n)) |j| {
        var sum: f64 = 0;
        for (0..@intCast(k)) |p| {
            const x, const y = .{ get(a, i, p)[0], get(b, p, j)[0] };
            sum = if (c.type == .f64)
                @mulAdd(f64, x, y, sum)
            else
                @mulAdd(f32, @floatCast(x), @floatCast(y), @floatCast(sum));
        }
        try std.testing.expectEqual(sum, get(c, i, j)[0]);
    };
}

/// From C, a second block ends on the bits of one that had both depths. From zero, it ends on the
/// rounded sum of the two.
pub fn startsAsTold(t: Trial) !void {
    const m, const n, const first, const second = .{ t.size(t.d.mr), t.size(t.d.nr), t.d.kr * t.upTo(8), t.size(8) };
    const a = try t.filled(t.d.a_type, 1, m, first + second, t.dense(), false);
    const b = try t.filled(t.d.b_type, 1, first + second, n, t.dense(), false);
    const c = try multiply(t, a, b, m, n, first);
    const start = t.random.enumValue(kernel.multiply.Start);
    const expected = try if (start == .from_c)
        multiply(t, a, b, m, n, first + second)
    else
        multiply(t, a.at(0, first), b.at(first, 0), m, n, second);
    if (start == .from_zero) for (0..@intCast(m)) |i| for (0..@intCast(n)) |j| {
        Trial.put(expected, i, j, Trial.addProduct(get(expected, i, j), get(c, i, j), .{ 1, 0 }));
    };

    var block = try blockOf(t, a.at(0, first), b.at(first, 0), c, 1, m, n, second);
    block.beta = 1;
    block.start = start;
    t.d.block.?(&block);
    for (0..@intCast(m)) |i| for (0..@intCast(n)) |j| try std.testing.expectEqual(get(expected, i, j), get(c, i, j));
}
