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
const Turn = @import("../../runtime/pool.zig").Turn;
const scratch = @import("../../runtime/scratch.zig");
const Pile = @import("../sharing/Pile.zig");
const Space = @import("../sharing/Space.zig");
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

/// Other work for one thread, which touches nothing that the product does. The other threads go on without that one.
pub const Errand = struct {
    context: *anyopaque,
    function: *const fn (*anyopaque, Worker) Worker.Error!void,
    /// What it needs of the scratch memory, which must have been reserved for every thread.
    scratch_bytes: i64,
};

/// As `prepare` has rewritten it.
problem: *Problem,
route: Route,
/// Only for the routes `blocked` and `split_k`.
plan: Plan,
sharing: Sharing,
errand: ?*const Errand,

/// Rewrites the problem. Nothing is written before all the scratch memory has been reserved.
pub inline fn multiply(worker: Worker, p: *Problem) Worker.Error!void {
    return multiplyBeside(worker, p, null);
}

pub inline fn multiplyBeside(worker: Worker, p: *Problem, errand: ?*const Errand) Worker.Error!void {
    var job: Job = undefined;
    job.prepare(worker, p, errand);
    try job.run(worker);
}

/// Every decision is made here. The engine and the sharing follow the worker's threads, but never the order of a sum.
pub fn prepare(job: *Job, worker: Worker, p: *Problem, errand: ?*const Errand) void {
    const s = &p.shape;
    job.problem, job.route, job.sharing, job.errand = .{ p, .scale, .alone, errand };
    if (s.hasNoProduct()) return;
    if (s.isStack()) regroup.run(s);
    // Mirroring halves the work of either engine, and a core gains from it sooner than a unit does.
    gram.mirrorIfFaster(p);
    const chosen = choice.best(worker, p.engine, s, .product);
    if (chosen.engine != p.engine) {
        p.engine = chosen.engine;
        gram.mirrorIfFaster(p);
    }
    if (chosen.together == null) if (Direct.of(p.engine, s)) |direct| {
        job.route = .{ .direct = direct };
        return;
    };
    const entry = p.engine.arrange(s);
    const split = Split.make(&job.plan, p, entry);
    job.route = if (split) |made| .{ .split_k = made } else .blocked;
    if (split == null) job.plan.make(p, entry, s.k);
    const pieces = if (split) |made| made.pieces else null;
    job.sharing.choose(worker, &job.plan, s, pieces, .{ .together = chosen.together, .has_errand = errand != null });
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
    if (job.errand) |errand| if (!job.sharesErrand()) try errand.function(errand.context, given);
    switch (job.route) {
        .scale => try scale.run(given, p),
        .direct => |direct| try direct.run(given, p.engine, &p.shape),
        .blocked => try job.share(try given.reserve(job.scratchBytes()), &p.shape, 0),
        .split_k => |split| try job.sumPieces(try given.reserve(job.scratchBytes()), split),
    }
}

fn sharesErrand(job: *const Job) bool {
    return job.errand != null and job.route == .blocked and job.sharing == .uneven;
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
    /// Only for uneven workers.
    pile: *Pile = undefined,

    fn runScheduled(tasks: *const Tasks, turn: Turn) void {
        const job = tasks.job;
        const worker = tasks.worker.forTask(turn.worker, job.sharing.bytesEach(&job.plan));
        const box = if (turn.task == null) job.wholeBox(tasks.shape) else boxOf(job.sharing.boxes.box(turn.task));
        tasks.runBox(&job.plan, worker, box) catch {};
    }

    fn runClaimed(tasks: *const Tasks, turn: Turn) bool {
        const job, const uneven = .{ tasks.job, &tasks.job.sharing.uneven };
        const errand = if (job.sharesErrand()) job.errand else null;
        const bytes_each = @max(job.sharing.bytesEach(&job.plan), if (errand) |own| own.scratch_bytes else 0);
        const worker = tasks.worker.forTask(turn.worker, bytes_each);
        if ((turn.task orelse 0) == 0) {
            if (errand) |own| own.function(own.context, worker) catch return false;
            if (turn.task == null) tasks.runBox(&job.plan, worker, job.wholeBox(tasks.shape)) catch {};
            return true;
        }
        const box = tasks.pile.claim(uneven.claimant(&job.plan, turn.place)) orelse return false;
        tasks.runBox(uneven.planFor(&job.plan, turn.place), worker, boxOf(box)) catch return false;
        return true;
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

fn boxOf(box: Space.Box) loops.Box {
    return .{ .items = box.get(.items), .rows = box.get(.rows), .columns = box.get(.columns) };
}

fn share(job: *const Job, worker: Worker, s: *const Shape, piece_sums: usize) Worker.Error!void {
    var tasks: Tasks = .{ .job = job, .worker = worker, .shape = s, .piece_sums = piece_sums };
    // Now and not in its first task, so that the pool knows the caller's polls to be costly.
    job.problem.engine.enter(worker);
    try switch (job.sharing) {
        .alone, .team => tasks.runBox(&job.plan, worker, job.wholeBox(s)),
        .boxes => |*schedule| worker.parallel(schedule.demand(), &tasks, Tasks.runScheduled),
        .uneven => shareUnevenly(&tasks),
    };
}

/// Not inlined, so that other jobs do not pay for the pile's stack.
noinline fn shareUnevenly(tasks: *Tasks) Worker.Error!void {
    const uneven = &tasks.job.sharing.uneven;
    var pile: Pile = .of(&uneven.space);
    tasks.pile = &pile;
    try tasks.worker.parallel(uneven.demand(), tasks, Tasks.runClaimed);
}
