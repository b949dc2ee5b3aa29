//! The route of a product with few outputs and a long k, where only k is left to share between
//! threads. It is cut into pieces whatever their number, so that the bits stay the same.
//! The pieces of a reproducible sum are its runs, which may be too many to be summed in one round.
const Split = @This();
const std = @import("std");
const matrix = @import("../matrix.zig");
const Nest = @import("Nest.zig");
const Problem = @import("Problem.zig");
const finish = @import("finish.zig");
const runs = @import("runs.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// Pieces begin on a whole vector of any type.
const depth_multiple = 16;

/// In one round.
pieces: i64,
piece_depth: i64,
/// The loops over one piece.
nest: Nest,

pub fn of(p: *const Problem, usual: Nest.Entry) ?Split {
    const t = p.tuning;
    const entry = if (usual == .block and suitsRunsInLanes(p)) .gemv_by_dots else usual;
    const is_like_gemv = entry == .block and !p.kernel.onUnit() and p.m <= t.split_rows and p.n > t.split_side and
        p.prepacked == null and p.b.isRowMajor() and p.n * p.b.type.bytes() <= t.split_row_bytes;
    const by_rows = entry == .gemv_by_rows or is_like_gemv;
    const least_depth = switch (if (by_rows) .gemv_by_rows else entry) {
        .block => @max(t.piece_depth, if (p.kernel.onUnit()) 0 else @divFloor(t.piece_macs, (p.m + t.item_padding_side) *| (p.n + t.item_padding_side))),
        .gemv_by_dots => @max(t.piece_depth, @divFloor(t.dots_piece_depth, p.m)),
        .tiny => return null,
        .gemv_by_rows => @max(t.rows_piece_depth, @divFloor(t.rows_piece_elements, p.n)),
    };
    const is_long = if (p.reproducible) p.hasRuns() else p.k >= 2 * least_depth;
    if (!is_long or p.prepacked != null or p.a.structure != .general or p.b.structure != .general) return null;
    // A count of true terms seldom needs all of its k.
    if (p.c.type == .bool) return null;
    // A stack has its items to share out. It is cut only where one sum would grow too long.
    if (p.isStack() and p.k <= t.chain_depth) return null;
    // A gemv by rows is better cut into whole rows than into strips, however wide it is.
    if (!by_rows and @max(p.m, p.n) > @min(t.split_side, @divFloor(p.k, t.split_depth_ratio))) return null;
    const piece_bytes = p.m * Matrix.denseStride(p.kernel.descriptor.sum_type, p.n);
    const fitting = @divFloor(t.pieces_bytes, piece_bytes);
    var split = (if (p.reproducible) inRuns(p.k, fitting) else evenly(p.k, @min(@divFloor(p.k, least_depth), fitting, t.most_pieces))) orelse return null;
    // A unit takes many pieces in one call, to save switching modes. A core sums runs side by side.
    var first: Range = .{ .end = if (p.kernel.onUnit() or (p.reproducible and entry == .gemv_by_dots)) split.pieces else 1 };
    split.nest = .make(&split.takePieces(p, &first, 0).?, entry, p.k);
    return split;
}

/// A tile of so few sums would leave most lanes empty, and wait for itself at every step.
fn suitsRunsInLanes(p: *const Problem) bool {
    const are_contiguous = p.a.isRowMajor() and p.b.isColumnMajor() and p.isPlain() and !p.widens;
    return p.reproducible and are_contiguous and @max(p.m, p.n) <= Nest.most_lane_side and !p.kernel.onUnit() and !p.a.type.isComplex();
}

fn inRuns(k: i64, most: i64) ?Split {
    if (most < 2) return null;
    return .{ .pieces = matrix.evenBlock(@divCeil(k, runs.depth), most, 1), .piece_depth = runs.depth, .nest = undefined };
}

fn evenly(k: i64, most: i64) ?Split {
    if (most < 2) return null;
    // A power of two shares out evenly over the commonest counts of threads.
    const piece_depth = matrix.roundUp(@divCeil(k, std.math.floorPowerOfTwo(i64, @min(most, ones.count))), depth_multiple);
    return .{ .pieces = @divCeil(k, piece_depth), .piece_depth = piece_depth, .nest = undefined };
}

/// The sums of all the pieces, as a stack.
fn sums(p: *const Problem, address: usize) Matrix {
    return .dense(address, p.kernel.descriptor.sum_type, p.m, p.n);
}

/// The totals of a reproducible sum lie after them.
fn totals(split: *const Split, p: *const Problem, address: usize) Matrix {
    const bytes = matrix.roundUp(split.pieces * sums(p, 0).batch_stride, @sizeOf(f64));
    return runs.totalsAt(matrix.offset(address, bytes), p.kernel.descriptor.sum_type, p.m, p.n);
}

pub fn sumsBytes(split: *const Split, p: *const Problem) i64 {
    const after = split.totals(p, 0);
    return @as(i64, @intCast(after.data)) + if (p.reproducible) after.batch_stride else 0;
}

/// Takes pieces of one depth from the front of `left`, as a stack of products into their own sums.
pub fn takePieces(split: *const Split, item: *const Problem, left: *Range, address: usize) ?Problem {
    const whole_pieces = @divFloor(item.k, split.piece_depth);
    left.end = @min(left.end, @divCeil(item.k, split.piece_depth));
    const taken = left.take(@max(whole_pieces - left.start, 1)) orelse return null;
    const first = taken.start * split.piece_depth;
    var result = item.*;
    result.k = @min(split.piece_depth, item.k - first);
    result.batch = taken.len();
    result.outer = &.{};
    result.a = item.a.at(0, first);
    result.a.batch_stride = split.piece_depth * item.a.column_stride;
    result.b = item.b.at(first, 0);
    result.b.batch_stride = split.piece_depth * item.b.row_stride;
    result.c = sums(item, address).item(taken.start);
    // Not Hermitian: the diagonal of bare sums need not be real, if alpha is not.
    result.c.structure = if (item.region() == .full) .general else .symmetric;
    result.c.upper = item.c.upper;
    result.alpha = matrix.one;
    result.beta = matrix.zero;
    result.mirrors = false;
    result.layer = null;
    return result;
}

/// Factors by which a gemv simply adds up its rows.
const ones = struct {
    const count = 64;
    const single: [count]f32 = @splat(1);
    const double: [count]f64 = @splat(1);
};

/// Adds up the pieces of the round that covers `steps`, and after the last round finishes the item.
pub fn endRound(split: *const Split, item: *const Problem, steps: Range, address: usize) void {
    var last = sums(item, address);
    if (item.reproducible) {
        var left = steps;
        while (left.take(runs.depth)) |run| {
            last = sums(item, address).item(@divExact(run.start - steps.start, runs.depth));
            runs.add(split.totals(item, address), last, item.m, item.n, run, item.k);
        }
    } else split.addToFirst(item, last);
    if (steps.end == item.k) finish.patch(item, .{ .scratch = last }, .{ .end = item.m }, .{ .end = item.n }, .{});
}

fn addToFirst(split: *const Split, item: *const Problem, total: Matrix) void {
    const d = &item.kernel.descriptor;
    if (d.on_matrix_unit and d.gemv_by_rows != null) {
        // Each piece is one long row, which the unit has written and need not hand to the core.
        var rows = total.item(1);
        rows.row_stride = total.batch_stride;
        const factors: Matrix = .dense(if (d.sum_type == .f32) @intFromPtr(&ones.single) else @intFromPtr(&ones.double), d.sum_type, 1, ones.count);
        d.gemv_by_rows.?(&.{
            .m = 1,
            .n = @divExact(total.batch_stride, d.sum_type.bytes()),
            .k = split.pieces - 1,
            .a = .of(.a, factors, .in_place, 0),
            .b = .of(.b, rows, .in_place, 0),
            .c = total.data,
            .c_stride = 0,
            .beta = 1,
            .start = .from_c,
            .tuning = &item.tuning.kernel,
        });
    } else {
        var index: i64 = 1;
        while (index < split.pieces) : (index += 1) finish.store(item.kernel, item.m, item.n, total.item(index), total, matrix.one, matrix.one);
    }
}
