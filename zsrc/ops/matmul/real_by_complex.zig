//! A real operand meets the real and the imaginary parts of a complex one as a stack of two real products.
//! Regrouping then makes more rows or columns of those, where the strides allow.
const std = @import("std");
const Shape = @import("../../engine/Shape.zig");
const table = @import("../../engine/table.zig");
const Problem = @import("../../product/Problem.zig");

pub const Tuning = struct {
    /// A thin real operand is sooner made complex if the complex one is this many times as large.
    slight_ratio: i64 = 8,
};
pub var tuning: Tuning = .{};

/// NumPy's most dimensions, and one more for the parts.
pub const Room = [65]Shape.Axis;

pub fn isMixed(s: *const Shape) bool {
    return s.a.type.isComplex() != s.b.type.isComplex();
}

/// If it leaves the problem as it is, the real operand is made complex as it is staged.
pub fn rewriteIfFaster(p: *Problem, room: *Room) void {
    const s = &p.shape;
    std.debug.assert(isMixed(s) and s.hasNoFactors() and (s.batch == 1 or s.outer.len == 0));
    // Reproducible mode defines the terms of a complex product, zeros among them.
    if (s.order != .free or s.hasNoProduct() or !s.isPlain() or s.outer.len >= room.len or isSlight(s)) return;
    const real = s.c.type.realPart();
    p.engine = table.find(real, real, .usual) catch return;
    const given = if (s.outer.len > 0) s.outer else &.{s.innerAxis()};
    @memcpy(room[0..given.len], given);
    const part = real.bytes();
    const a_stride, const b_stride = if (s.a.type == real) .{ 0, part } else .{ part, 0 };
    room[given.len] = .{ .size = 2, .strides = .{ a_stride, b_stride, part } };
    s.batch, s.outer = .{ 1, room[0 .. given.len + 1] };
    s.a.type, s.b.type, s.c.type = .{ real, real, real };
}

/// Whether taking the complex operand apart would cost more than doubling the real one.
fn isSlight(s: *const Shape) bool {
    const is_a_real = !s.a.type.isComplex();
    // The parts of a row-major B are simply more columns.
    if (is_a_real and (s.n == 1 or s.b.isRowMajor())) return false;
    const real_lanes, const complex_lanes = if (is_a_real)
        .{ lanes(s, 0), lanes(s, 1) }
    else
        .{ lanes(s, 1), lanes(s, 0) };
    return @min(s.k, real_lanes) < @min(2 * Shape.tuning.thin_side, @divFloor(complex_lanes, tuning.slight_ratio));
}

/// The rows of all the distinct items of A, which is operand 0, or the columns of those of B.
fn lanes(s: *const Shape, operand: usize) i64 {
    var count = if (operand == 0) s.m else s.n;
    for (s.outer) |axis| count *|= if (axis.strides[operand] != 0) axis.size else 1;
    return count *| if (s.innerAxis().strides[operand] != 0) s.batch else 1;
}
