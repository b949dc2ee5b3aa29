//! The determinant from LU's factors. The product of the diagonal is kept in float64 beside a power
//! of two, so nothing overflows before the result does.
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Factor = matrix.Factor;
const Matrix = matrix.Matrix;

/// Two sizes between this and its reciprocal can be multiplied, and the result squared.
const least = 0x1p-200;
const least_exponent = -200;

/// With a `logarithm`, which gets that of the size, `value` gets only the sign.
pub noinline fn write(lu: Matrix, pivots: []const i32, value: Matrix, logarithm: Matrix) void {
    var product = matrix.one;
    var exponent: i64 = 0;
    for (pivots, 0..) |pivot, j| {
        const x = rescaled(lu.get(@intCast(j), @intCast(j)), &exponent);
        const next: Factor = if (lu.type.isComplex())
            .{ product[0] * x[0] - product[1] * x[1], product[0] * x[1] + product[1] * x[0] }
        else
            .{ product[0] * x[0], 0 };
        const sign: f64 = @floatFromInt(1 - 2 * @as(i32, @intFromBool(pivot != j)));
        // Adding zero turns -0 into 0.
        product = rescaled(.{ sign * next[0] + 0, sign * next[1] + 0 }, &exponent);
    }
    if (logarithm.data == 0) {
        while (exponent < 0) : (exponent -= least_exponent) product = times(product, least);
        while (exponent > 0) : (exponent += least_exponent) product = times(product, 1.0 / least);
        return value.put(0, 0, product);
    }
    const size = if (lu.type.isComplex())
        @sqrt(product[0] * product[0] + product[1] * product[1])
    else
        @abs(product[0]);
    const is_infinite = !lu.type.isComplex() and std.math.isInf(size);
    const sign: Factor = if (is_infinite)
        .{ std.math.sign(product[0]), 0 }
    else
        .{ product[0] / size, product[1] / size };
    value.put(0, 0, if (size == 0) matrix.zero else sign);
    logarithm.put(0, 0, .{ log(size, exponent), 0 });
}

fn times(x: Factor, real: f64) Factor {
    return .{ x[0] * real, x[1] * real };
}

inline fn rescaled(given: Factor, exponent: *i64) Factor {
    var x = given;
    while (true) {
        const size = @abs(x[0]) / 2 + @abs(x[1]) / 2;
        const is_tiny = size < least and !matrix.equals(x, 0);
        if (!is_tiny and !(size > 1.0 / least and std.math.isFinite(size))) return x;
        x = times(x, if (is_tiny) 1.0 / least else least);
        exponent.* += if (is_tiny) least_exponent else -least_exponent;
    }
}

/// Of x times 2^exponent. The system's logarithm would have other bits on another machine.
fn log(x: f64, exponent: i64) f64 {
    if (!std.math.isFinite(x)) return x;
    if (x == 0) return -std.math.inf(f64);
    const power = std.math.frexp(x * std.math.sqrt1_2).exponent;
    const near_one = std.math.ldexp(x, -power);
    // The series of 2 atanh(z), whose twelfth term is below an ulp for |z| up to 0.18.
    const z = (near_one - 1) / (near_one + 1);
    var series: f64 = 0;
    inline for (0..11) |term| series = (series + 1.0 / @as(f64, 23 - 2 * term)) * (z * z);
    return matrix.real(exponent + power) * std.math.ln2 + (2 * z + 2 * z * series);
}

test "the logarithm is within two ulp" {
    var x: f64 = 1e-70;
    while (x < 1e70) : (x *= 1.013) try std.testing.expectApproxEqRel(@log(x), log(x, 0), 2 * std.math.floatEps(f64));
}
