//! trmm and trsm: the triangle is halved onto products, down to leaves that a kernel takes whole.
const factor = @import("../../contract/factor.zig");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const choice = @import("../../engine/choice.zig");
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Worker = @import("../../runtime/Worker.zig");
const scratch = @import("../../runtime/scratch.zig");
const Job = @import("../matmul/Job.zig");
const Leaf = @import("Leaf.zig");
const Range = matrix.Range;

pub const Tuning = struct {
    /// Up to this many right-hand sides would leave most of a tile empty, and are solved by plain substitution.
    substitution_sides: i64 = 3,
    /// The largest triangle that is substituted whole, and so copied into L1.
    substitution_order: i64 = 64,
};
pub var tuning: Tuning = .{};

/// The most scratch memory that one thread needs, for a triangle of this order or less.
pub fn mostScratchBytes(e: *const Engine, order: i64, sides: i64) i64 {
    const leaf_bytes = @max(Leaf.mostScratchBytes(e, order), Leaf.mostScratchBytes(e.core, order));
    const substituted = substitutionBytes(e, @min(order, substitutionOrder()), tuning.substitution_sides);
    return @max(leaf_bytes, substituted, Job.mostScratchBytes(e, order, @max(order, sides)));
}

fn substitutionOrder() i64 {
    return @max(tuning.substitution_order, 4);
}

fn substitutionBytes(e: *const Engine, order: i64, sides: i64) i64 {
    return scratch.aligned((order + sides) * factor.workStride(e.multiply.sum_type, order));
}

/// C = alpha A C, or C = alpha inverse(A) C.
pub fn run(given: Worker, usual: *const Engine, s: *const Shape, solve: bool) Worker.Error!void {
    if (s.m == 0 or s.n == 0) return;
    const substitutes = solve and s.order == .free and s.n <= tuning.substitution_sides;
    var leaves = s.*;
    const leaf_engine = if (substitutes) usual else chooseForLeaves(given, usual, &leaves);
    var r: Recursion = .{
        .worker = given,
        .engine = usual,
        .shape = s,
        .leaves = &leaves,
        .leaf_engine = leaf_engine,
        .solve = solve,
        .substitutes = substitutes,
        .leaf_order = if (substitutes) substitutionOrder() else Leaf.largestOrder(leaf_engine, leaves.order),
    };
    if (s.m <= r.leaf_order and matrix.equals(s.alpha, 1)) return r.apply(.{ .end = s.m });
    const has_product = !matrix.equals(s.alpha, 0);
    if (has_product) r.worker = try given.reserve(given.ceiling() * mostScratchBytes(usual, s.m, s.n));
    if (!matrix.equals(s.alpha, 1)) {
        var scaling: Problem = .{ .shape = s.*, .engine = usual };
        scaling.shape.alpha, scaling.shape.beta = .{ matrix.zero, s.alpha };
        try Job.multiply(r.worker, &scaling);
    }
    if (has_product) try r.apply(.{ .end = s.m });
}

/// By the time of a product like a leaf. The order of the leaves' sums may change.
inline fn chooseForLeaves(worker: Worker, e: *const Engine, leaves: *Shape) *const Engine {
    if (e.kind == .cores) return e;
    var like = leaves.*;
    like.m = @min(like.m, Leaf.largestOrder(e, like.order));
    like.k = like.m;
    defer leaves.order = like.order;
    return choice.best(worker, e, &like, .leaf).engine;
}

const Recursion = struct {
    worker: Worker,
    engine: *const Engine,
    shape: *const Shape,
    /// The same, but with the order in which the leaves sum.
    leaves: *const Shape,
    leaf_engine: *const Engine,
    solve: bool,
    substitutes: bool,
    leaf_order: i64,

    fn apply(r: *const Recursion, rows: Range) Worker.Error!void {
        if (rows.len() <= r.leaf_order) {
            if (r.substitutes) return r.substitute(rows);
            return Leaf.apply(r.worker, r.leaf_engine, r.leaves, rows, r.solve);
        }
        const middle = rows.start + matrix.roundUp(@divFloor(rows.len(), 2), @divFloor(r.leaf_order, 4));
        const top: Range = .{ .start = rows.start, .end = middle };
        const bottom: Range = .{ .start = middle, .end = rows.end };
        // The rows of the source feed those of the target, and never the other way.
        const source, const target = if (r.shape.a.upper) .{ bottom, top } else .{ top, bottom };
        // A solve feeds on finished rows, and a multiply on rows that it has not yet overwritten.
        try r.apply(if (r.solve) source else target);
        try r.feed(source, target);
        try r.apply(if (r.solve) target else source);
    }

    /// Not inlined, so that each level of the recursion takes little stack.
    noinline fn feed(r: *const Recursion, source: Range, target: Range) Worker.Error!void {
        const s = r.shape;
        var update: Problem = .{ .engine = r.engine, .shape = .{
            .m = target.len(),
            .n = s.n,
            .k = source.len(),
            .a = s.a.at(target.start, source.start),
            .b = s.c.at(source.start, 0),
            .c = s.c.at(target.start, 0),
            .alpha = .{ if (r.solve) -1 else 1, 0 },
            .beta = matrix.one,
            .order = s.order,
        } };
        try Job.multiply(r.worker, &update);
    }

    noinline fn substitute(r: *const Recursion, rows: Range) Worker.Error!void {
        const s = r.shape;
        r.engine.factor.substitute.?(&.{
            .order = rows.len(),
            .sides = s.n,
            .a = .of(s.a.at(rows.start, rows.start)),
            .b = .of(s.c.at(rows.start, 0)),
            .work = (try r.worker.reserve(substitutionBytes(r.engine, rows.len(), s.n))).free,
            .work_stride = factor.workStride(s.c.type, rows.len()),
            .upper = s.a.upper,
            .has_ones = s.a.structure == .unit_triangular,
            .conjugate = s.a.conjugate,
        });
    }
};
