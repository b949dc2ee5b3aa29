//! trmm and trsm: the triangle is halved onto GEMM, down to leaves that the kernel takes whole.
const Call = @import("../Call.zig");
const Job = @import("../gemm/Job.zig");
const Problem = @import("../gemm/Problem.zig");
const engine = @import("../gemm/engine.zig");
const matrix = @import("../matrix.zig");
const Leaf = @import("Leaf.zig");
const Range = matrix.Range;

/// C = alpha A C, or C = alpha inverse(A) C.
pub fn run(call: *Call, p: *Problem, solve: bool) Call.Error!void {
    if (p.m == 0 or p.n == 0) return;
    engine.choose(p);
    const recursion: Recursion = .{ .call = call, .p = p, .solve = solve, .leaf_order = Leaf.largestOrder(p) };
    const whole: Range = .{ .end = p.m };
    if (p.m <= recursion.leaf_order and matrix.equals(p.alpha, 1)) return recursion.apply(whole);
    // Every step writes to C, so the most scratch memory that any of them takes is reserved first.
    if (!matrix.equals(p.alpha, 0)) _ = try call.lease.reserve(recursion.scratchBytes(whole));
    if (!matrix.equals(p.alpha, 1)) {
        var scaling = p.*;
        scaling.alpha = matrix.zero;
        scaling.beta = p.alpha;
        try Job.multiply(call, &scaling);
    }
    if (!matrix.equals(p.alpha, 0)) try recursion.apply(whole);
}

const Recursion = struct {
    call: *Call,
    p: *const Problem,
    solve: bool,
    leaf_order: i64,

    /// The rows of the `source` half feed those of the `target` half, and never the other way.
    const Halves = struct { source: Range, target: Range };

    fn halve(r: Recursion, rows: Range) ?Halves {
        if (rows.len() <= r.leaf_order) return null;
        const middle = rows.start + matrix.roundUp(@divFloor(rows.len(), 2), @divFloor(r.leaf_order, 4));
        const top: Range = .{ .start = rows.start, .end = middle };
        const bottom: Range = .{ .start = middle, .end = rows.end };
        return if (r.p.a.upper) .{ .source = bottom, .target = top } else .{ .source = top, .target = bottom };
    }

    fn update(r: Recursion, halves: Halves) Problem {
        const p = r.p;
        return .{
            .kernel = p.kernel,
            .tuning = p.tuning,
            .m = halves.target.len(),
            .n = p.n,
            .k = halves.source.len(),
            .a = p.a.at(halves.target.start, halves.source.start),
            .b = p.c.at(halves.source.start, 0),
            .c = p.c.at(halves.target.start, 0),
            .alpha = .{ if (r.solve) -1 else 1, 0 },
            .beta = matrix.one,
            .reproducible = p.reproducible,
        };
    }

    fn scratchBytes(r: Recursion, rows: Range) i64 {
        const halves = r.halve(rows) orelse return Leaf.scratchBytesFor(r.call, r.p, rows);
        return @max(r.feedBytes(halves), r.scratchBytes(halves.source), r.scratchBytes(halves.target));
    }

    noinline fn feedBytes(r: Recursion, halves: Halves) i64 {
        var product = r.update(halves);
        var job: Job = undefined;
        job.prepare(r.call, &product);
        return job.scratchBytes();
    }

    fn apply(r: Recursion, rows: Range) Call.Error!void {
        const halves = r.halve(rows) orelse return Leaf.apply(r.call, r.p, rows, r.solve);
        // A solve feeds on finished rows, and a multiply on rows that it has not yet overwritten.
        try r.apply(if (r.solve) halves.source else halves.target);
        if (!r.p.kernel.onUnit()) try r.call.poll(0);
        try r.feed(halves);
        try r.apply(if (r.solve) halves.target else halves.source);
    }

    /// Not inlined, like a leaf, so that each level of the recursion takes little stack.
    noinline fn feed(r: Recursion, halves: Halves) Call.Error!void {
        var product = r.update(halves);
        try Job.multiply(r.call, &product);
    }
};
