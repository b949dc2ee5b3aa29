//! Brings a matrix into the range where nothing that a reduction makes of it can overflow or vanish. The factor is a
//! power of two, so it changes no digit.
const std = @import("std");
const magnitudes = @import("../../magnitudes.zig");
const matrix = @import("../../matrix.zig");
const Tools = @import("../linalg/Tools.zig");
const Matrix = matrix.Matrix;

/// Sizes from the reciprocal of this up to this are safely squared and divided.
pub fn safeSize(element: matrix.Type) f64 {
    return if (element.scalarBytes() == 4) 0x1p40 else 0x1p400;
}

/// The power of two by which a matrix is to be divided, which is nearly always 0. Null if it is not finite.
pub fn exponentOf(t: *const Tools, rows: i64, columns: i64, m: Matrix) Tools.Error!?i32 {
    const ceiling = try t.ceiling(.all, rows, columns, m) orelse {
        // The largest numbers have no finite power of two above them.
        const block: magnitudes.Block = .{ .m = m, .rows = rows, .columns = columns };
        return if (block.isFinite()) std.math.floatExponentMax(f64) else null;
    };
    const is_safe = ceiling <= safeSize(m.type) and ceiling * safeSize(m.type) >= 1;
    return if (is_safe) 0 else std.math.ilogb(ceiling);
}

/// In three steps, each of whose factors is in range. The standard library's ldexp can turn a zero into more.
pub fn timesPowerOfTwo(x: f64, exponent: i32) f64 {
    const third = @divTrunc(exponent, 3);
    var result = x;
    for ([_]i32{ third, third, exponent - 2 * third }) |part| result *= @bitCast(@as(u64, @intCast(part + 1023)) << 52);
    return result;
}

/// Multiplies by 2 to this power.
pub fn apply(t: *const Tools, exponent: i32, rows: i64, columns: i64, m: Matrix) Tools.Error!void {
    const Scaler = struct {
        m: Matrix,
        length: i64,
        exponent: i32,

        pub fn move(s: @This(), some: matrix.Range) void {
            var i = some.start;
            while (i < some.end) : (i += 1) for (0..@intCast(s.length)) |j| {
                const real, const imaginary = s.m.get(i, @intCast(j));
                s.m.put(i, @intCast(j), .{ timesPowerOfTwo(real, s.exponent), timesPowerOfTwo(imaginary, s.exponent) });
            };
        }
    };
    if (exponent == 0) return;
    if (!m.isRowMajor() and m.isColumnMajor()) return apply(t, exponent, columns, rows, m.transposed());
    try t.inStrips(rows, columns, Tools.strip, Scaler{ .m = m, .length = columns, .exponent = exponent });
}

/// Scales a matrix in place, and returns its `exponentOf`.
pub fn intoRange(t: *const Tools, rows: i64, columns: i64, m: Matrix) Tools.Error!?i32 {
    const exponent = try exponentOf(t, rows, columns, m) orelse return null;
    try apply(t, -exponent, rows, columns, m);
    return exponent;
}
