//! trmm and trsm: the triangle is halved onto GEMM, down to leaves that the kernel takes whole.
const Call = @import("../Call.zig");
const Job = @import("../gemm/Job.zig");
const Problem = @import("../gemm/Problem.zig");
const engine = @import("../gemm/engine.zig");
const kernel = @import("../kernel.zig");
const matrix = @import("../matrix.zig");
const Leaf = @import("Leaf.zig");
const Range = matrix.Range;

/// Reserves what `run` would, and writes nothing.
pub fn reserve(call: *Call, p: *Problem, solve: bool) Call.Error!void {
    if (p.m == 0 or p.n == 0) return;
    _ = try call.lease.reserve(Recursion.of(call, p, solve).scratchBytes(.{ .end = p.m }));
}

/// C = alpha A C, or C = alpha inverse(A) C.
pub fn run(call: *Call, p: *Problem, solve: bool) Call.Error!void {
    if (p.m == 0 or p.n == 0) return;
    const recursion: Recursion = .of(call, p, solve);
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
    substitutes: bool,
    leaf_order: i64,

    fn of(call: *Call, p: *Problem, solve: bool) Recursion {
        const substitutes = solve and !p.reproducible and p.n <= p.tuning.substitution_sides;
        if (!substitutes) engine.choose(p);
        return .{ .call = call, .p = p, .solve = solve, .substitutes = substitutes, .leaf_order = if (substitutes) @max(p.tuning.substitution_order, 4) else Leaf.largestOrder(p) };
    }

    fn substitutionBytes(r: Recursion, rows: Range) i64 {
        return (rows.len() + r.p.n) * kernel.workStride(r.p.c.type, rows.len());
    }

    noinline fn substitute(r: Recursion, rows: Range) Call.Error!void {
        const p = r.p;
        p.kernel.core.descriptor.substitute.?(&.{
            .order = rows.len(),
            .sides = p.n,
            .a = .of(p.a.at(rows.start, rows.start)),
            .b = .of(p.c.at(rows.start, 0)),
            .work = try r.call.lease.reserve(r.substitutionBytes(rows)),
            .work_stride = kernel.workStride(p.c.type, rows.len()),
            .upper = p.a.upper,
            .unit = p.a.structure == .unit_triangular,
            .conjugate = p.a.conjugate,
        });
    }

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
        const halves = r.halve(rows) orelse return if (r.substitutes) r.substitutionBytes(rows) else Leaf.scratchBytesFor(r.call, r.p, rows);
        return @max(r.feedBytes(halves), r.scratchBytes(halves.source), r.scratchBytes(halves.target));
    }

    noinline fn feedBytes(r: Recursion, halves: Halves) i64 {
        var product = r.update(halves);
        var job: Job = undefined;
        job.prepare(r.call, &product);
        return job.scratchBytes();
    }

    fn apply(r: Recursion, rows: Range) Call.Error!void {
        const halves = r.halve(rows) orelse return if (r.substitutes) r.substitute(rows) else Leaf.apply(r.call, r.p, rows, r.solve);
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
