//! The route of a product with few outputs and a long k, where only k is left to share between
//! threads. It is cut into pieces whatever their number, so that the bits stay the same.
//! The pieces of a reproducible sum are its runs, which may be too many to be summed in one round.
const Split = @This();
const std = @import("std");
const contract = @import("../../contract/multiply.zig");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const matrix = @import("../../matrix.zig");
const Plan = @import("../../product/Plan.zig");
const Problem = @import("../../product/Problem.zig");
const runs = @import("../../product/runs.zig");
const Store = @import("../../product/sinks/Store.zig");
const scratch = @import("../../runtime/scratch.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Tuning = struct {
    /// The sums of all the pieces stay in the caches.
    pieces_bytes: i64 = 2 << 20,
};
pub var tuning: Tuning = .{};

/// Pieces begin on a whole vector of any type.
const depth_multiple = 16;
/// Enough for any count of threads, in the default mode.
const most_pieces = 64;

/// In one round.
pieces: i64,
piece_depth: i64,

/// Null if the problem is better left whole. Otherwise the plan becomes that of its pieces.
pub fn make(plan: *Plan, p: *const Problem, usual: contract.Entry) ?Split {
    const s, const e = .{ &p.shape, p.engine };
    if (s.mostPieces(usual) == 1) return null;
    const entry = if (usual == .block and suitsRunsInLanes(e, s)) .gemv_by_dots else usual;
    const fitting = @divFloor(tuning.pieces_bytes, sums(e, s, 0).batch_stride);
    const split = (if (s.order == .runs) inRuns(s.k, fitting) else evenly(e, s, entry, fitting)) orelse return null;
    // A unit takes many pieces in one call, to save switching modes. A core sums runs side by side.
    var first: Range =
        .{ .end = if (e.kind == .units or (s.order == .runs and entry == .gemv_by_dots)) split.pieces else 1 };
    plan.make(&.{ .shape = split.takePieces(e, s, &first, 0).?, .sources = p.sources, .engine = e }, entry, s.k);
    return split;
}

/// A tile of so few sums would leave most lanes empty, and wait for itself at every step.
fn suitsRunsInLanes(e: *const Engine, s: *const Shape) bool {
    const are_contiguous = s.a.isRowMajor() and s.b.isColumnMajor() and s.isPlain() and !e.converts(s);
    const are_few = @max(s.m, s.n) <= contract.most_lane_side;
    return s.order == .runs and are_contiguous and are_few and e.kind == .cores and !s.a.type.isComplex();
}

fn inRuns(k: i64, most: i64) ?Split {
    if (most < 2) return null;
    return .{ .pieces = matrix.evenBlock(@divCeil(k, Shape.run_depth), most, 1), .piece_depth = Shape.run_depth };
}

fn evenly(e: *const Engine, s: *const Shape, entry: contract.Entry, fitting: i64) ?Split {
    // Each piece must be worth a worker, unless a sum would otherwise grow too long.
    const by_time = std.math.lossyCast(i64, e.ns(s, entry) / matrix.real(s.items()) / e.traits.worker_ns);
    // A unit takes all its pieces in one call, which is sooner done than a call for each block of depth.
    const by_calls = if (e.kind == .units) @divFloor(s.k, 2 * Shape.tuning.piece_depth) else 0;
    const wanted = @max(by_time, by_calls, 2 * @divFloor(s.k, Shape.tuning.chain_depth));
    const most = @min(wanted, @divFloor(s.k, Shape.tuning.piece_depth), fitting, most_pieces);
    if (most < 2) return null;
    // A power of two shares out evenly over the commonest counts of threads.
    const piece_depth = matrix.roundUp(@divCeil(s.k, std.math.floorPowerOfTwo(i64, most)), depth_multiple);
    return .{ .pieces = @divCeil(s.k, piece_depth), .piece_depth = piece_depth };
}

/// The sums of all the pieces, as a stack.
fn sums(e: *const Engine, s: *const Shape, address: usize) Matrix {
    return .dense(address, e.multiply.sum_type, s.m, s.n);
}

/// The totals of a reproducible sum lie after the sums of the pieces.
fn totals(split: Split, e: *const Engine, s: *const Shape, address: usize) Matrix {
    const skipped = scratch.aligned(split.pieces * sums(e, s, 0).batch_stride);
    return runs.totalsAt(matrix.offset(address, skipped), e.multiply.sum_type, s.m, s.n);
}

pub fn sumsBytes(split: Split, p: *const Problem) i64 {
    const after = split.totals(p.engine, &p.shape, 0);
    return @as(i64, @intCast(after.data)) + if (p.shape.order == .runs) scratch.aligned(after.batch_stride) else 0;
}

/// For any product of no more depth. Totals are twice as wide as sums, and padded, and there are two pieces.
pub fn mostSumsBytes(depth: i64) i64 {
    return if (depth < 2 * Shape.tuning.piece_depth and depth <= Shape.run_depth) 0 else 3 * tuning.pieces_bytes;
}

/// Takes pieces of one depth from the front of `left`, as a stack of products into their own sums.
pub fn takePieces(split: Split, e: *const Engine, item: *const Shape, left: *Range, address: usize) ?Shape {
    const whole_pieces = @divFloor(item.k, split.piece_depth);
    left.end = @min(left.end, @divCeil(item.k, split.piece_depth));
    const taken = left.take(@max(whole_pieces - left.start, 1)) orelse return null;
    const first = taken.start * split.piece_depth;
    var result = item.withDepth(.{ .start = first, .end = @min(first + split.piece_depth, item.k) });
    result.batch = taken.len();
    result.outer = &.{};
    result.a.batch_stride = split.piece_depth * item.a.column_stride;
    result.b.batch_stride = split.piece_depth * item.b.row_stride;
    result.c = sums(e, item, address).item(taken.start);
    // Not Hermitian: the diagonal of bare sums need not be real, if alpha is not.
    result.c.structure = if (item.region() == .full) .general else .symmetric;
    result.c.upper = item.c.upper;
    result.alpha = matrix.one;
    result.beta = matrix.zero;
    result.allowance = .all;
    return result;
}

/// Adds up the pieces of the round that covers `depth`, and after the last round feeds the item to the sink.
pub fn endRound(split: Split, p: *const Problem, item: *const Shape, depth: Range, address: usize) void {
    const all = sums(p.engine, item, address);
    var last = all;
    if (item.order == .runs) {
        var left = depth;
        while (left.take(Shape.run_depth)) |run| {
            last = all.item(@divExact(run.start - depth.start, Shape.run_depth));
            runs.add(split.totals(p.engine, item, address), last, item.m, item.n, run, item.k);
        }
    } else split.addToFirst(p.engine, item, all);
    if (depth.end < item.k) return;
    const rows: Range, const columns: Range = .{ .{ .end = item.m }, .{ .end = item.n } };
    p.sink.finish(&.{ .engine = p.engine, .shape = item, .rows = rows, .columns = columns, .sums = last });
}

/// Factors by which a gemv simply adds up its rows.
const single_ones: [most_pieces]f32 = @splat(1);
const double_ones: [most_pieces]f64 = @splat(1);

fn addToFirst(split: Split, e: *const Engine, item: *const Shape, total: Matrix) void {
    const d = &e.multiply;
    if (e.kind == .cores or d.gemv_by_rows == null) {
        var index: i64 = 1;
        while (index < split.pieces) : (index += 1) {
            Store.block(e, item.m, item.n, total.item(index), total, matrix.one, matrix.one);
        }
        return;
    }
    // Each piece is one long row, which the unit has written and need not hand to the core.
    var rows = total.item(1);
    rows.row_stride = total.batch_stride;
    const ones = if (d.sum_type == .f32) @intFromPtr(&single_ones) else @intFromPtr(&double_ones);
    d.gemv_by_rows.?(&.{
        .m = 1,
        .n = @divExact(total.batch_stride, d.sum_type.bytes()),
        .k = split.pieces - 1,
        .a = .of(.a, .dense(ones, d.sum_type, 1, most_pieces), .in_place, 0),
        .b = .of(.b, rows, .in_place, 0),
        .c = total.data,
        .c_stride = 0,
        .beta = 1,
        .start = .from_c,
    });
}
