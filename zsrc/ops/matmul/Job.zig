//! One product as an operation: it chooses an engine and a route, shares the work out, and runs the plans.
const Job = @This();
const Direct = @import("../../engine/Direct.zig");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const choice = @import("../../engine/choice.zig");
const matrix = @import("../../matrix.zig");
const Plan = @import("../../product/Plan.zig");
const Problem = @import("../../product/Problem.zig");
const loops = @import("../../product/loops.zig");
const regroup = @import("../../product/regroup.zig");
const Worker = @import("../../runtime/Worker.zig");
const scratch = @import("../../runtime/scratch.zig");
const Split = @import("Split.zig");
const gram = @import("gram.zig");
const scale = @import("scale.zig");
const Sharing = @import("sharing.zig").Sharing;
const Range = matrix.Range;

pub const Route = union(enum) {
    /// There is no product, so the sink gets zeros.
    scale,
    /// One call of the kernel, with no plan.
    direct: Direct,
    /// The plan's loops over cache blocks.
    blocked,
    /// Few outputs and a long k. The plan is for one piece of k, and the pieces are then added in order.
    split_k: Split,
};

/// As `prepare` has rewritten it.
problem: *Problem,
route: Route,
/// Only for the routes `blocked` and `split_k`.
plan: Plan,
sharing: Sharing,

/// Rewrites the problem. Nothing is written before all the scratch memory has been reserved.
pub inline fn multiply(worker: Worker, p: *Problem) Worker.Error!void {
    var job: Job = undefined;
    job.prepare(worker, p);
    try job.run(worker);
}

/// Every decision is made here. Only the sharing depends on the worker, so the bits cannot.
pub fn prepare(job: *Job, worker: Worker, p: *Problem) void {
    const s = &p.shape;
    job.problem, job.route, job.sharing = .{ p, .scale, .alone };
    if (s.hasNoProduct()) return;
    if (s.isStack()) regroup.run(s);
    p.engine = choice.best(p.engine, s);
    gram.mirrorIfFaster(p);
    if (Direct.of(p.engine, s)) |direct| {
        job.route = .{ .direct = direct };
        return;
    }
    const entry = p.engine.arrange(s);
    if (Split.make(&job.plan, p, entry)) |split| {
        job.route = .{ .split_k = split };
        job.sharing.choose(worker, &job.plan, s, split.pieces);
    } else {
        job.route = .blocked;
        job.plan.make(p, entry, s.k);
        job.sharing.choose(worker, &job.plan, s, null);
    }
}

pub fn scratchBytes(job: *const Job) i64 {
    return switch (job.route) {
        .scale => 0,
        .direct => |direct| direct.scratch_bytes,
        .blocked => job.sharing.scratchBytes(&job.plan),
        .split_k => |split| job.sharing.scratchBytes(&job.plan) + split.sumsBytes(job.problem),
    };
}

/// The most scratch memory that one thread needs for any job on this engine or on its cores, with plain
/// matrices of a BLAS type, if each of A, B and C, or its transpose, fits in `rows` x `columns`.
pub fn mostScratchBytes(e: *const Engine, rows: i64, columns: i64) i64 {
    const own = Plan.mostScratchBytes(&e.multiply, rows, columns);
    const plan_bytes = @max(own, Plan.mostScratchBytes(&e.core.multiply, rows, columns));
    return scratch.aligned(plan_bytes + Split.mostSumsBytes(@max(rows, columns)));
}

pub inline fn run(job: *const Job, given: Worker) Worker.Error!void {
    const p = job.problem;
    switch (job.route) {
        .scale => try scale.run(given, p),
        .direct => |direct| try direct.run(given, p.engine, &p.shape),
        .blocked => try job.share(try given.reserve(job.scratchBytes()), &p.shape, 0),
        .split_k => |split| try job.sumPieces(try given.reserve(job.scratchBytes()), split),
    }
}

fn sumPieces(job: *const Job, given: Worker, split: Split) Worker.Error!void {
    const p = job.problem;
    var worker = given;
    const sums = worker.take(split.sumsBytes(p));
    var items_left: Range = .{ .end = p.shape.items() };
    while (p.shape.takeItems(&items_left, 1)) |item| {
        var depth_left: Range = .{ .end = item.k };
        while (depth_left.take(split.pieces * split.piece_depth)) |depth| {
            try job.share(worker, &item.withDepth(depth), sums);
            split.endRound(p, &item, depth, sums);
        }
    }
}

const Tasks = struct {
    job: *const Job,
    worker: Worker,
    shape: *const Shape,
    /// Where the sums of the pieces go, if k is split.
    piece_sums: usize,

    fn run(tasks: *const Tasks, task: ?usize, index: usize) void {
        const job = tasks.job;
        const worker = tasks.worker.forTask(index, job.sharing.bytesEach(&job.plan));
        const box = job.sharing.box(task) orelse job.wholeBox(tasks.shape);
        tasks.runBox(job.sharing.planFor(&job.plan, index), worker, box) catch {};
    }

    fn runBox(tasks: *const Tasks, plan: *const Plan, worker: Worker, box: loops.Box) Worker.Error!void {
        const job = tasks.job;
        if (job.route != .split_k) return job.sharing.runLoops(plan, worker, tasks.shape, box);
        var left = box.items;
        while (job.route.split_k.takePieces(plan.problem.engine, tasks.shape, &left, tasks.piece_sums)) |pieces| {
            const part: loops.Box = .{ .items = .{ .end = pieces.batch }, .rows = box.rows, .columns = box.columns };
            try job.sharing.runLoops(plan, worker, &pieces, part);
        }
    }
};

fn wholeBox(job: *const Job, s: *const Shape) loops.Box {
    var box: loops.Box = .all(s);
    if (job.route == .split_k) box.items.end = job.route.split_k.pieces;
    return box;
}

fn share(job: *const Job, worker: Worker, s: *const Shape, piece_sums: usize) Worker.Error!void {
    const tasks: Tasks = .{ .job = job, .worker = worker, .shape = s, .piece_sums = piece_sums };
    const schedule = job.sharing.schedule() orelse return tasks.runBox(&job.plan, worker, job.wholeBox(s));
    // Now and not in its first task, so that the pool knows the caller's polls to be costly.
    job.problem.engine.enter(worker);
    try worker.parallel(schedule.demand(), &tasks, Tasks.run);
}
