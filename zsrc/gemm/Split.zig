//! The route of a product with few outputs and a long k, where only k is left to share between
//! threads. It is cut into pieces whatever their number, so that the bits stay the same.
const Split = @This();
const std = @import("std");
const matrix = @import("../matrix.zig");
const Nest = @import("Nest.zig");
const Problem = @import("Problem.zig");
const finish = @import("finish.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// Pieces begin on a whole vector of any type.
const depth_multiple = 16;

pieces: i64,
piece_depth: i64,
/// The loops over one piece.
nest: Nest,

pub fn of(p: *const Problem, entry: Nest.Entry) ?Split {
    const t = p.tuning;
    const least_depth = switch (entry) {
        .block => t.piece_depth,
        .gemv_by_dots => t.dots_piece_depth,
        .gemv_by_rows => @max(t.rows_piece_depth, @divFloor(t.rows_piece_elements, p.n)),
    };
    if (p.k < 2 * least_depth or p.prepacked != null) return null;
    // A stack has its items to share out. It is cut only where one sum would grow too long.
    if (p.isStack() and p.k <= t.chain_depth) return null;
    // A gemv by rows is better cut into whole rows than into strips, however wide it is.
    if (entry != .gemv_by_rows and @max(p.m, p.n) > @min(t.split_side, @divFloor(p.k, t.split_depth_ratio))) return null;
    const piece_bytes = p.m * Matrix.denseStride(p.kernel.descriptor.sum_type, p.n);
    const most = @min(@divFloor(p.k, least_depth), @divFloor(t.pieces_bytes, piece_bytes), t.most_pieces);
    if (most < 2) return null;

    // A power of two shares out evenly over the commonest counts of threads.
    const even: i64 = @intCast(std.math.floorPowerOfTwo(u64, @intCast(most)));
    const piece_depth = matrix.roundUp(@divCeil(p.k, even), depth_multiple);
    var first = p.*;
    first.outer = &.{};
    first.batch = 1;
    return .{ .pieces = @divCeil(p.k, piece_depth), .piece_depth = piece_depth, .nest = .make(&piece(&first, 0, 0), entry, piece_depth) };
}

/// The sums of all the pieces, as a stack.
fn sums(p: *const Problem, address: usize) Matrix {
    return .dense(address, p.kernel.descriptor.sum_type, p.m, p.n);
}

pub fn sumsBytes(split: *const Split, p: *const Problem) i64 {
    return split.pieces * sums(p, 0).batch_stride;
}

/// One item's product, aimed at the sums of one piece instead of C.
pub fn piece(item: *const Problem, index: i64, address: usize) Problem {
    std.debug.assert(!item.isStack());
    var result = item.*;
    result.c = sums(item, address).item(index);
    // Not Hermitian: the diagonal of bare sums need not be real, if alpha is not.
    result.c.structure = if (item.region() == .full) .general else .symmetric;
    result.c.upper = item.c.upper;
    result.alpha = matrix.one;
    result.beta = matrix.zero;
    result.mirrors = false;
    return result;
}

pub fn depthOf(split: *const Split, p: *const Problem, index: i64) Range {
    return .{ .start = index * split.piece_depth, .end = @min((index + 1) * split.piece_depth, p.k) };
}

pub fn addPieces(split: *const Split, item: *const Problem, address: usize) void {
    const total = sums(item, address);
    var index: i64 = 1;
    while (index < split.pieces) : (index += 1) finish.store(item.kernel, item.m, item.n, total.item(index), total, matrix.one, matrix.one);
    finish.patch(item, .{ .scratch = total }, .{ .end = item.m }, .{ .end = item.n });
}
