//! The reproducible sum. Its terms are cut into runs, and each run is one chain of fused multiply-adds
//! from zero. The sums of the runs are then totalled in order in float64, and rounded once.
const std = @import("std");
const matrix = @import("../matrix.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;
const depth = @import("../engine/Shape.zig").run_depth;

/// Dense totals for a block of sums of the given type.
pub fn totalsAt(address: usize, sum_type: matrix.Type, rows: i64, columns: i64) Matrix {
    return .dense(address, if (sum_type.isComplex()) .c128 else .f64, rows, columns);
}

/// Adds the sums of the run that covers `steps` to their totals. If it is the last run of `k` steps,
/// the sums then become the rounded totals. Both matrices are row-major.
pub fn add(totals: Matrix, sums: Matrix, rows: i64, columns: i64, steps: Range, k: i64) void {
    std.debug.assert(@mod(steps.start, depth) == 0 and steps.len() <= depth);
    const scalars: usize = @intCast(columns << @intFromBool(sums.type.isComplex()));
    var row: i64 = 0;
    while (row < rows) : (row += 1) {
        const to = @as([*]f64, @ptrFromInt(totals.at(row, 0).data))[0..scalars];
        // Adding to -0.0 changes no value, not even the sign of a zero.
        if (steps.start == 0) @memset(to, -0.0);
        const from = sums.at(row, 0).data;
        const is_last = steps.end == k;
        if (sums.type.scalarBytes() == 4) addRow(f32, to, from, is_last) else addRow(f64, to, from, is_last);
    }
}

fn addRow(comptime Sum: type, totals: []f64, address: usize, is_last: bool) void {
    const sums = @as([*]Sum, @ptrFromInt(address))[0..totals.len];
    for (totals, sums) |*total, sum| total.* += sum;
    if (is_last) for (totals, sums) |total, *sum| {
        sum.* = @floatCast(total);
    };
}
