//! Looks at the pivots of a finished factorisation for signs that its matrix is singular.
//! The kernel for small systems does the same in its lanes, by the same limits.
const std = @import("std");
const types = @import("types.zig");
const Method = @import("../../contract/factor.zig").Method;
const magnitudes = @import("../../magnitudes.zig");
const matrix = @import("../../matrix.zig");
const Tools = @import("Tools.zig");
const Matrix = matrix.Matrix;

/// A pivot is suspect below this share of the largest term that was taken from it.
pub fn leastPivot(given: *const types.System) f64 {
    const noise = matrix.real(given.record_count) * magnitudes.epsilon(given.a.type);
    // Where another library finds a zero, cancellation can leave many times the usual noise here.
    const margin: f64 = if (given.a.type.scalarBytes() == 4) 0x1p-14 else 0x1p-36;
    return switch (given.scrutiny) {
        .none => 0,
        .for_noise => noise,
        .wary => @max(noise, margin),
    };
}

fn size(m: Matrix, row: i64, column: i64) f64 {
    const x = m.get(row, column);
    return @abs(x[0]) + @abs(x[1]);
}

/// A bound on the elements of a Cholesky factor, from the matrix that is about to be factored.
pub fn choleskyCeiling(a: Matrix, order: i64) f64 {
    var largest: f64 = 0;
    for (0..@intCast(order)) |j| largest = @max(largest, a.get(@intCast(j), @intCast(j))[0]);
    return 2 * @sqrt(largest);
}

/// `ceiling` is `choleskyCeiling`, for that method.
pub noinline fn isSuspect(
    t: *const Tools,
    given: *const types.System,
    method: Method,
    factors: Matrix,
    ceiling: f64,
) Tools.Error!bool {
    const is_wary = given.scrutiny == .wary;
    // Cholesky's pivots are the squares of its diagonal.
    const least = if (method == .cholesky) @sqrt(leastPivot(given)) else leastPivot(given);
    // The multipliers are small, so only the wary need look at them.
    const bound = if (method == .cholesky) ceiling else bound: {
        const largest = try t.ceiling(if (is_wary) .all else .upper, given.rows, given.columns, factors);
        break :bound 4 * (largest orelse return is_wary);
    };
    // Another library's arithmetic may overflow where pysme's do not.
    if (is_wary and bound > @as(f64, if (given.a.type.scalarBytes() == 4) 0x1p120 else 0x1p1016)) return true;
    var j: i64 = 0;
    while (j < given.record_count) : (j += 1) {
        const pivot = size(factors, j, j);
        if (!std.math.isFinite(pivot) or pivot == 0) return is_wary;
        // Nearly every pivot is too large for its terms to matter, and those are slow to read.
        if (pivot >= least * bound) continue;
        var p: i64 = 0;
        while (p < j) : (p += 1) {
            // A multiplier may itself be noise, so the wary take each as 1.
            const term = if (method == .cholesky)
                size(factors, j, p)
            else
                size(factors, p, j) * if (is_wary) 1 else size(factors, j, p);
            if (pivot < least * term) return true;
        }
    }
    return false;
}

/// The first column, counted from 1, whose pivot would be zero if its last term had been rounded. Or 0.
pub noinline fn firstCancelled(lu: Matrix, order: i64) i64 {
    const roundoff = magnitudes.epsilon(lu.type) / 2;
    var j: i64 = 1;
    while (j < order) : (j += 1) if (size(lu, j, j) < roundoff * size(lu, j, j - 1) * size(lu, j - 1, j)) return j + 1;
    return 0;
}

/// The first column, counted from 1, with a NaN on the diagonal. Or 0.
pub noinline fn firstNan(factor: Matrix, order: i64) i64 {
    var j: i64 = 0;
    while (j < order) : (j += 1) if (std.math.isNan(factor.get(j, j)[0])) return j + 1;
    return 0;
}
