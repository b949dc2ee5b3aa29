//! Singular values by Hestenes' method, which rotates pairs of rows until all are orthogonal. It is slow, but
//! uses only products and real operations that IEEE 754 defines exactly, so its bits are the same everywhere.
const std = @import("std");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Worker = @import("../../runtime/Worker.zig");
const scratch = @import("../../runtime/scratch.zig");
const Job = @import("../matmul/Job.zig");
const Matrix = matrix.Matrix;

/// It converges quadratically, and takes about ten.
const most_sweeps = 60;

/// Makes the first `order` columns of the rows orthogonal, and rotates as many later columns with them. The
/// matrix is of float64 or complex128, and has `order` rows, or one more to make an even number.
/// Returns whether it has converged.
pub fn orthogonalise(worker: Worker, e: *const Engine, rows: Matrix, order: i64) Worker.Error!bool {
    std.debug.assert(rows.type.scalarBytes() == 8 and order >= 0);
    const count = matrix.roundUp(order, 2);
    var turned: Matrix = .dense(0, rows.type, count, 2 * order);
    var turns: Matrix = .dense(0, rows.type, count, 2);
    const memory: scratch.Kept = try .allocate(@intCast(turned.batch_stride + turns.batch_stride + 1));
    defer memory.free();
    turned.data = @intFromPtr(memory.bytes.ptr);
    turns.data = turned.item(1).data;
    const tolerance = 4 * std.math.floatEps(f64) * @sqrt(matrix.real(order));

    for (0..most_sweeps) |_| {
        var has_turned = false;
        for (1..@intCast(@max(count, 1))) |_| {
            const adjoints = inPairs(rows).transposed().conjugatedIf(true);
            try multiplyPairs(worker, e, count, 2, order, inPairs(rows), adjoints, turns);
            if (makeRotations(turns, count, tolerance)) {
                has_turned = true;
                try multiplyPairs(worker, e, count, 2 * order, 2, inPairs(turns), inPairs(rows), turned);
            } else staging.copy(e.core, count, 2 * order, rows, turned);
            var row: i64 = 0;
            while (row < count) : (row += 1) {
                staging.copy(e.core, 1, 2 * order, turned.at(comesFrom(row, count), 0), rows.at(row, 0));
            }
            try worker.pollBefore(e.movingNs(count * order));
        }
        if (!has_turned) return true;
    }
    return false;
}

/// As a stack of items of two rows.
fn inPairs(m: Matrix) Matrix {
    var pairs = m;
    pairs.batch_stride = 2 * m.row_stride;
    return pairs;
}

fn multiplyPairs(worker: Worker, e: *const Engine, rows: i64, n: i64, k: i64, a: Matrix, b: Matrix, c: Matrix) !void {
    const s: Shape = .{
        .m = 2,
        .n = n,
        .k = k,
        .batch = @divExact(rows, 2),
        .a = a,
        .b = b,
        .c = inPairs(c),
        .order = .runs,
    };
    var p: Problem = .{ .engine = e, .shape = s };
    try Job.multiply(worker, &p);
}

/// Replaces the 2 x 2 Gram matrix of each pair by the rotation that makes the pair orthogonal. Returns whether
/// any pair needs one.
fn makeRotations(grams: Matrix, rows: i64, tolerance: f64) bool {
    var any_turns = false;
    var row: i64 = 0;
    while (row < rows) : (row += 2) {
        const m = grams.at(row, 0);
        const first, const second, const overlap = .{ m.get(0, 0)[0], m.get(1, 1)[0], m.get(0, 1) };
        const found = @sqrt(overlap[0] * overlap[0] + overlap[1] * overlap[1]);
        const turns = found > tolerance * @sqrt(first) * @sqrt(second);
        const size, const gap = .{ if (turns) found else 1, (second - first) / 2 };
        const tangent = std.math.copysign(if (turns) size else 0, gap) / (@abs(gap) + @sqrt(gap * gap + size * size));
        const cosine = 1 / @sqrt(1 + tangent * tangent);
        const sine: matrix.Factor = .{ overlap[0] / size * (cosine * tangent), overlap[1] / size * (cosine * tangent) };
        m.put(0, 0, .{ cosine, 0 });
        m.put(0, 1, .{ -sine[0], -sine[1] });
        m.put(1, 0, .{ sine[0], -sine[1] });
        m.put(1, 1, .{ cosine, 0 });
        any_turns = any_turns or turns;
    }
    return any_turns;
}

/// As in a tournament, the first row stays and the others move round it, so that every pair meets once.
fn comesFrom(row: i64, count: i64) i64 {
    if (row == 0 or count == 2) return row;
    if (@mod(row, 2) == 0) return @max(row - 2, 1);
    return if (row == count - 1) row - 1 else row + 2;
}
