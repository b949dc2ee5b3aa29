//! The factor by which a kernel multiplies each row of a triangle: its diagonal element, or to
//! solve, the reciprocal of that.
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Matrix = matrix.Matrix;

pub fn bytes(element: matrix.Type, order: i64) i64 {
    return order * (element.bytes() + element.scalarBytes());
}

/// Writes what kernel_triangle calls `diagonal`, and after it the `scales`. Returns whether any
/// of those is not 1.
pub fn write(triangle: Matrix, order: i64, has_ones: bool, solve: bool, address: usize) bool {
    if (triangle.type.scalarBytes() == 4) {
        return writeAs(f32, triangle, @intCast(order), has_ones, solve, @ptrFromInt(address));
    }
    return writeAs(f64, triangle, @intCast(order), has_ones, solve, @ptrFromInt(address));
}

fn writeAs(
    comptime Scalar: type,
    triangle: Matrix,
    order: usize,
    has_ones: bool,
    solve: bool,
    factors: [*]Scalar,
) bool {
    const is_complex = triangle.type.isComplex();
    const scales = factors + (order << @intFromBool(is_complex));
    if (has_ones) {
        @memset(factors[0..order], 1);
        return false;
    }
    var address = triangle.data;
    const stride: usize = @bitCast(triangle.row_stride +% triangle.column_stride);
    if (!is_complex) {
        for (factors[0..order]) |*factor| {
            factor.* = @as(*const Scalar, @ptrFromInt(address)).*;
            address +%= stride;
        }
        return solve and invertAll(Scalar, factors[0..order], scales[0..order]);
    }
    var any_scaled = false;
    for (0..order) |i| {
        const parts: [*]const Scalar = @ptrFromInt(address);
        address +%= stride;
        var value: [2]Scalar = .{ parts[0], if (triangle.conjugate) -parts[1] else parts[1] };
        if (solve) {
            scales[i] = scaleFor(Scalar, @max(@abs(value[0]), @abs(value[1])));
            any_scaled = any_scaled or scales[i] != 1;
            value = reciprocal(Scalar, .{ value[0] * scales[i], value[1] * scales[i] });
        }
        factors[i] = value[0];
        factors[order + i] = value[1];
    }
    return any_scaled;
}

/// Four at a time, where none of them needs a scale, as nearly none does.
fn invertAll(comptime Scalar: type, factors: []Scalar, scales: []Scalar) bool {
    const Four = @Vector(4, Scalar);
    const tiny = 4 * std.math.floatMin(Scalar);
    var done: usize = 0;
    while (done + 4 <= factors.len) : (done += 4) {
        const values: Four = factors[done..][0..4].*;
        if (!(@reduce(.Min, @abs(values)) >= tiny and @reduce(.Max, @abs(values)) <= 1 / tiny)) break;
        factors[done..][0..4].* = @as(Four, @splat(1)) / values;
        scales[done..][0..4].* = @splat(1);
    }
    var any_scaled = false;
    for (factors[done..], scales[done..]) |*factor, *scale| {
        scale.* = scaleFor(Scalar, @abs(factor.*));
        any_scaled = any_scaled or scale.* != 1;
        factor.* = 1 / (factor.* * scale.*);
    }
    return any_scaled;
}

/// The reciprocal of a tiny number overflows, and that of a huge one is subnormal. Such a row is
/// first multiplied by a power of two, which is exact.
fn scaleFor(comptime Scalar: type, size: Scalar) Scalar {
    const tiny = 4 * std.math.floatMin(Scalar);
    const lift = 4 / std.math.floatEps(Scalar);
    return if (size > 0 and size < tiny) lift else if (size > 1 / tiny) 1 / lift else 1;
}

/// Smith's method, which never squares a part, and so does not overflow before the result does.
fn reciprocal(comptime Scalar: type, z: [2]Scalar) [2]Scalar {
    if (z[1] == 0) return .{ 1 / z[0], 0 };
    const large = @intFromBool(@abs(z[1]) > @abs(z[0]));
    const ratio = z[1 - large] / z[large];
    const scale = 1 / (z[large] + z[1 - large] * ratio);
    return if (large == 0) .{ scale, -ratio * scale } else .{ ratio * scale, -scale };
}
