//! How large and how small the scalars of a matrix are, found at the speed of reading it.
//! Only the top 16 bits of each are compared. They hold the exponent, and every CPU has vectors for them.
const std = @import("std");
const matrix = @import("matrix.zig");
const Matrix = matrix.Matrix;

/// What to read: `items` matrices of a floating type.
pub const Block = struct {
    m: Matrix,
    rows: i64,
    columns: i64,
    items: i64 = 1,

    /// A power of two above every scalar. Null if one is infinite or NaN.
    pub fn ceiling(block: Block) ?f64 {
        const format: Format = .of(block.m.type);
        const exponent = block.extreme(0) >> format.fraction_bits;
        return if (exponent > 2 * format.bias) null else format.power(exponent + 1);
    }

    /// A power of two that no scalar is below. It is 0 if one is zero or subnormal.
    pub fn floor(block: Block) f64 {
        const format: Format = .of(block.m.type);
        const exponent = (block.extreme(all_but_sign) ^ all_but_sign) >> format.fraction_bits;
        return if (exponent == 0) 0 else format.power(exponent);
    }

    pub fn isFinite(block: Block) bool {
        return block.ceiling() != null;
    }

    pub fn elements(block: Block) i64 {
        return block.rows *| block.columns *| if (block.m.batch_stride == 0) 1 else block.items;
    }

    /// The largest of the scalars' top bits, once those in `flipped` have been inverted.
    fn extreme(block: Block, flipped: i16) i16 {
        if (block.elements() == 0) return 0;
        const m = block.m;
        var axes: [3]Axis = .{
            .of(block.columns, m.column_stride),
            .of(block.rows, m.row_stride),
            .of(block.items, m.batch_stride),
        };
        std.sort.insertion(Axis, &axes, {}, Axis.isFiner);
        // Axes that continue a run of adjacent bytes become part of it.
        var run = m.type.bytes();
        for (&axes) |*axis| if (axis.stride == run) {
            run *= axis.size;
            axis.size = 1;
        };
        var largest: i16 = 0;
        for (0..@intCast(axes[2].size)) |z| for (0..@intCast(axes[1].size)) |y| for (0..@intCast(axes[0].size)) |x| {
            const words: [*]const i16 = @ptrFromInt(axes[0].at(axes[1].at(axes[2].at(m.data, z), y), x));
            const all = words[0..@intCast(run >> 1)];
            largest = @max(largest, switch (m.type.scalarBytes()) {
                2 => extremeOfRun(1, all, flipped),
                4 => extremeOfRun(2, all, flipped),
                else => extremeOfRun(4, all, flipped),
            });
        };
        return largest;
    }
};

const all_but_sign: i16 = 0x7fff;

const Axis = struct {
    size: i64,
    stride: i64,

    /// An axis that only repeats its elements need be read once.
    fn of(size: i64, stride: i64) Axis {
        return .{ .size = if (stride == 0) @min(size, 1) else size, .stride = stride };
    }

    fn isFiner(_: void, x: Axis, y: Axis) bool {
        return @abs(x.stride) < @abs(y.stride);
    }

    fn at(axis: Axis, address: usize, index: usize) usize {
        return matrix.offset(address, @as(i64, @intCast(index)) * axis.stride);
    }
};

const Format = struct {
    /// Of the top 16.
    fraction_bits: u4,
    bias: i16,

    fn of(element: matrix.Type) Format {
        if (element == .f16) return .{ .fraction_bits = 10, .bias = 15 };
        return if (element.scalarBytes() == 8)
            .{ .fraction_bits = 4, .bias = 1023 }
        else
            .{ .fraction_bits = 7, .bias = 127 };
    }

    fn power(format: Format, biased: i16) f64 {
        return @bitCast(@as(u64, @intCast(biased - format.bias + 1023)) << 52);
    }
};

inline fn extremeOfRun(comptime scalar_words: usize, all: []const i16, flipped: i16) i16 {
    const lanes = 32;
    const Vector = @Vector(lanes, i16);
    const tops: Vector = comptime tops: {
        var words: [lanes]i16 = @splat(0);
        for (0..lanes / scalar_words) |i| words[(i + 1) * scalar_words - 1] = all_but_sign;
        break :tops words;
    };
    var rest = all;
    var largest: i16 = 0;
    if (rest.len >= lanes) {
        var by_lane: Vector = @splat(0);
        while (rest.len >= lanes) : (rest = rest[lanes..]) {
            by_lane = @max(by_lane, (@as(Vector, rest[0..lanes].*) ^ @as(Vector, @splat(flipped))) & tops);
        }
        largest = @reduce(.Max, by_lane);
    }
    while (rest.len > 0) : (rest = rest[scalar_words..]) {
        largest = @max(largest, (rest[scalar_words - 1] ^ flipped) & all_but_sign);
    }
    return largest;
}

/// The gap between 1 and the next number of a BLAS type.
pub fn epsilon(element: matrix.Type) f64 {
    return if (element.scalarBytes() == 4) std.math.floatEps(f32) else std.math.floatEps(f64);
}

test "the bounds of a run, and of stepped elements" {
    var values: [100]f32 = @splat(-3);
    values[70], values[99] = .{ 0.3, std.math.nan(f32) };
    var block: Block = .{ .m = .dense(@intFromPtr(&values), .f32, 9, 10), .rows = 9, .columns = 10 };
    try std.testing.expectEqual(4, block.ceiling());
    try std.testing.expectEqual(0.25, block.floor());
    block.rows = 10;
    try std.testing.expect(!block.isFinite());
    block.columns, block.m.column_stride = .{ 5, 8 };
    try std.testing.expectEqual(4, block.ceiling());
}
