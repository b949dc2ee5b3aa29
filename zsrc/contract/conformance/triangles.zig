//! The contract of `triangle`.
const std = @import("std");
const kernel = @import("../kernel.zig");
const matrix = @import("../../matrix.zig");
const Trial = @import("Trial.zig");
const get = Trial.get;

/// Multiplying X gives A X, and solving for A X gives X. Powers of two on the diagonal keep both exact.
pub fn isExact(t: Trial) !void {
    const entry = t.kernel.factor.triangle orelse return;
    const element = t.d.a_type;
    const order, const n = .{ @min(t.size(2 * t.d.mr), 70), t.size(t.d.nr) };
    const count: usize = @intCast(order);
    const upper, const solve, const has_ones = .{ t.random.boolean(), t.random.boolean(), t.upTo(3) == 1 };
    const is_scaled = solve and !has_ones and t.random.boolean();
    const a = (try t.filled(element, 1, order, order, t.dense(), true)).conjugatedIf(t.random.boolean());
    const x = try t.filled(element, 1, order, n, .rows, true);
    const product = try t.blank(element, 1, order, n, .rows);

    // Three runs of reals: the factors' real parts, their imaginary parts, and the scales.
    const scalar: matrix.Type = if (element.scalarBytes() == 4) .f32 else .f64;
    const reals: matrix.Matrix = .{
        .data = try t.poisoned(3 * order * scalar.bytes()),
        .row_stride = order * scalar.bytes(),
        .column_stride = scalar.bytes(),
        .type = scalar,
    };
    for (0..count) |i| {
        const size = if (has_ones) 1 else t.pick(f64, &.{ 1, -1, 2 });
        const is_imaginary = !has_ones and element.isComplex() and t.random.boolean();
        const scale = if (is_scaled) t.pick(f64, &.{ 1, 4 }) else 1;
        const factor = if (solve) 1 / (size * scale) else size;
        Trial.put(reals, 0, i, .{ if (is_imaginary) 0 else factor, 0 });
        if (!has_ones) Trial.put(reals, 1, i, .{ if (!is_imaginary) 0 else if (solve) -factor else factor, 0 });
        Trial.put(reals, 2, i, .{ scale, 0 });
        for (0..@intCast(n)) |j| {
            var sum = Trial.addProduct(.{ 0, 0 }, if (is_imaginary) .{ 0, size } else .{ size, 0 }, get(x, i, j));
            for (if (upper) i + 1 else 0..if (upper) count else i) |p| {
                sum = Trial.addProduct(sum, get(a, i, p), get(x, p, j));
            }
            Trial.put(product, i, j, sum);
        }
        // Only the strict triangle may be used.
        for (if (upper) 0 else i..if (upper) i + 1 else count) |p| Trial.put(a, i, p, @splat(std.math.nan(f64)));
    }

    const given, const expected = if (solve) .{ product, x } else .{ x, product };
    const before = try t.snapshot(given, 1, order, n);
    entry(&.{
        .order = order,
        .n = n,
        .a = try t.operand(.a, a, order, order, t.pick(kernel.multiply.State, &.{ .to_pack, .@"packed" })),
        .diagonal = reals.data,
        .scales = if (is_scaled) reals.at(2, 0).data else 0,
        .b = given.data,
        .b_stride = given.row_stride,
        .work = try t.poisoned(t.d.packed_bytes(.b, t.d.nr, order)),
        .upper = upper,
        .solve = solve,
        .has_ones = has_ones,
    });
    for (0..count + 1) |i| for (0..@intCast(n + 1)) |j| {
        try Trial.expectElement(if (i == count or j == n) null else get(expected, i, j), given, before, i, j);
    };
}
