//! Random operands for one kernel, and plain arithmetic to check its results by.
const Trial = @This();
const std = @import("std");
const contract = @import("../kernel.zig");
const matrix = @import("../../matrix.zig");
const Matrix = matrix.Matrix;
const Type = matrix.Type;

/// Real and imaginary parts.
pub const Value = [2]f64;
pub const Layout = enum { rows, columns, stepped_rows, stepped_columns };

memory: std.mem.Allocator,
random: std.Random,
kernel: *const contract.Kernel,
/// The kernel's own `multiply`.
d: *const contract.multiply.Multiplier,
is_unit: bool,

/// Any pace at all, since none may change a result.
pub fn pace(t: Trial) !*const contract.multiply.Pace {
    const made = try t.memory.create(contract.multiply.Pace);
    const walks_across = t.random.boolean();
    made.* = .{
        .a_band = t.pick(i64, &.{ 0, 0, 1, 2 }) * t.d.mr,
        .b_band = t.pick(i64, &.{ 0, 0, 1, 2 }) * t.d.nr,
        .walk_band = t.pick(i64, &.{ 0, 1, 2 }) * if (walks_across) t.d.nr else t.d.mr,
        .walks_across = walks_across,
        .lead = t.pick(i64, &.{ 0, 2048 }),
        .b_lead = t.pick(i64, &.{ 0, 512 }),
        .far_item_bytes = t.pick(i64, &.{ 0, 4096 }),
        .items_in_a_row = t.pick(i64, &.{ 0, 1, 5 }),
    };
    inline for (.{ "a_is_far", "c_is_far", "is_shallow", "shares_vectors", "b_is_crowded" }) |name| {
        @field(made, name) = t.random.boolean();
    }
    return made;
}

pub fn pick(t: Trial, comptime T: type, choices: []const T) T {
    return choices[t.random.uintLessThan(usize, choices.len)];
}

pub fn upTo(t: Trial, most: i64) i64 {
    return t.random.intRangeAtMost(i64, 1, most);
}

/// Up to a little past two tiles.
pub fn size(t: Trial, tile: i64) i64 {
    return t.upTo(@min(2 * tile + 2, 150));
}

pub fn eitherSign(t: Trial, element: Type) Type {
    return if (element == .i8 and t.random.boolean()) .u8 else element;
}

pub fn dense(t: Trial) Layout {
    return t.pick(Layout, &.{ .rows, .columns });
}

/// Every byte starts as 0xff, which is a NaN in each float type.
pub fn poisoned(t: Trial, bytes: i64) !usize {
    const result = try t.memory.alignedAlloc(u8, .@"64", @intCast(bytes));
    @memset(result, 0xff);
    return @intFromPtr(result.ptr);
}

/// With a spare row and column after each item.
pub fn blank(t: Trial, element: Type, batch: i64, rows: i64, columns: i64, layout: Layout) !Matrix {
    if (layout == .columns or layout == .stepped_columns) {
        return (try t.blank(
            element,
            batch,
            columns,
            rows,
            if (layout == .columns) .rows else .stepped_rows,
        )).transposed();
    }
    const step: i64 = if (layout == .rows) 1 else t.pick(i64, &.{ 2, 3, -1 });
    var m: Matrix = .dense(0, element, rows + 1, (columns + 1) * @as(i64, @intCast(@abs(step))));
    m.data = try t.poisoned(batch * m.batch_stride);
    if (step < 0) m = m.at(0, columns);
    m.column_stride *= step;
    return m;
}

/// Small whole numbers, whose sums of products are exact in any type, or else numbers that round.
pub fn filled(t: Trial, element: Type, batch: i64, rows: i64, columns: i64, layout: Layout, whole: bool) !Matrix {
    const m = try t.blank(element, batch, rows, columns, layout);
    for (0..@intCast(batch)) |item| for (0..@intCast(rows)) |i| for (0..@intCast(columns)) |j| {
        var value: Value = .{ 8 * t.random.float(f64) - 4, 8 * t.random.float(f64) - 4 };
        if (whole) value = .{ @round(value[0]), @round(value[1]) };
        if (element == .u8 and value[0] < 0) value[0] += 256;
        put(m.item(@intCast(item)), i, j, value);
    };
    return m;
}

pub fn operand(
    t: Trial,
    side: contract.multiply.Side,
    m: Matrix,
    lanes: i64,
    depth: i64,
    state: contract.multiply.State,
) !contract.multiply.Operand {
    const result: contract.multiply.Operand = .of(side, m, state, try t.poisoned(t.d.packed_bytes(side, lanes, depth)));
    if (state == .@"packed") t.d.pack.?(side, &result, lanes, depth);
    return result;
}

fn pointer(comptime T: type, m: Matrix, i: usize, j: usize) *T {
    return @ptrFromInt(m.at(@intCast(i), @intCast(j)).data);
}

fn Scalar(comptime t: Type) type {
    return switch (t) {
        .f32, .c64 => f32,
        .f64, .c128 => f64,
        .f16 => f16,
        .bf16 => u16,
        .i8 => i8,
        .u8, .bool => u8,
        .i16 => i16,
        .i32 => i32,
        .i64 => i64,
    };
}

pub fn put(m: Matrix, i: usize, j: usize, value: Value) void {
    switch (m.type) {
        .bf16 => pointer(u16, m, i, j).* = @intCast(@as(u32, @bitCast(@as(f32, @floatCast(value[0])))) >> 16),
        inline .c64, .c128 => |t| pointer([2]Scalar(t), m, i, j).* = .{ @floatCast(value[0]), @floatCast(value[1]) },
        inline else => |t| pointer(Scalar(t), m, i, j).* = std.math.lossyCast(Scalar(t), value[0]),
    }
}

/// Conjugated if the matrix says so.
pub fn get(m: Matrix, i: usize, j: usize) Value {
    return switch (m.type) {
        .bf16 => .{ @as(f32, @bitCast(@as(u32, pointer(u16, m, i, j).*) << 16)), 0 },
        inline .c64, .c128 => |t| .{
            pointer([2]Scalar(t), m, i, j)[0],
            pointer([2]Scalar(t), m, i, j)[1] * @as(f64, if (m.conjugate) -1 else 1),
        },
        inline else => |t| .{ std.math.lossyCast(f64, pointer(Scalar(t), m, i, j).*), 0 },
    };
}

pub fn bytesAt(m: Matrix, i: usize, j: usize) []const u8 {
    return @as([*]const u8, @ptrCast(pointer(u8, m, i, j)))[0..@intCast(m.type.bytes())];
}

/// sum + x y
pub fn addProduct(sum: Value, x: Value, y: Value) Value {
    return .{ sum[0] + x[0] * y[0] - x[1] * y[1], sum[1] + x[0] * y[1] + x[1] * y[0] };
}

/// The values of a stack, its spare rows and columns included, to compare with after a call.
pub fn snapshot(t: Trial, m: Matrix, batch: i64, rows: i64, columns: i64) !Matrix {
    const copy = try t.blank(m.type, batch, rows, columns, .rows);
    for (0..@intCast(batch)) |item| for (0..@intCast(rows + 1)) |i| for (0..@intCast(columns + 1)) |j| {
        @memcpy(@constCast(bytesAt(copy.item(@intCast(item)), i, j)), bytesAt(m.item(@intCast(item)), i, j));
    };
    return copy;
}

/// An element holds `expected`, or without one, the very bytes that it had before.
pub fn expectElement(expected: ?Value, m: Matrix, before: Matrix, i: usize, j: usize) !void {
    if (expected) |value| return std.testing.expectEqual(value, get(m, i, j));
    try std.testing.expectEqualSlices(u8, bytesAt(before, i, j), bytesAt(m, i, j));
}
