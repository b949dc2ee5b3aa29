//! Runs a product: plans it, shares it out, reserves its scratch memory, and follows its route.
const Job = @This();
const Call = @import("../Call.zig");
const matrix = @import("../matrix.zig");
const Direct = @import("Direct.zig");
const Loops = @import("Loops.zig");
const Problem = @import("Problem.zig");
const Schedule = @import("Schedule.zig");
const Split = @import("Split.zig");
const engine = @import("engine.zig");
const finish = @import("finish.zig");
const Plan = @import("plan.zig").Plan;
const Sharing = @import("sharing.zig").Sharing;
const Range = matrix.Range;

call: *Call,
/// As the plan has rewritten it.
problem: *Problem,
plan: Plan,
sharing: Sharing,
/// A workspace for each worker, and after them whatever else the route needs.
scratch: usize,

/// Rewrites the problem.
pub inline fn multiply(call: *Call, problem: *Problem) Call.Error!void {
    var job: Job = undefined;
    job.prepare(call, problem);
    try job.run();
}

/// This and the next are the parts of `multiply` that a product needs if it takes the direct route.
pub inline fn planIfDirect(problem: *Problem) ?Direct {
    return if (engine.chooseAtSight(problem)) Direct.of(problem) else null;
}

pub inline fn runDirect(call: *Call, problem: *const Problem, direct: Direct) Call.Error!void {
    const scratch = try call.lease.reserve(direct.scratch_bytes);
    call.prepareFor(problem.kernel);
    direct.run(problem, scratch);
}

pub inline fn prepare(job: *Job, call: *Call, problem: *Problem) void {
    job.call = call;
    job.problem = problem;
    job.plan = .make(problem);
    job.sharing = switch (job.plan) {
        .scale, .direct => .alone,
        .blocked => |*nest| .choose(call, problem, nest, .{ .items = problem.items() }),
        .split_k => |*split| .choose(call, problem, &split.nest, .{ .pieces = split.pieces }),
    };
}

pub inline fn scratchBytes(job: *const Job) i64 {
    return switch (job.plan) {
        .scale => 0,
        .direct => |direct| direct.scratch_bytes,
        .blocked => job.workspaceBytes(job.sharing.workers()),
        .split_k => |*split| job.workspaceBytes(job.sharing.workers()) + split.sumsBytes(job.problem),
    };
}

fn workspaceBytes(job: *const Job, workers: usize) i64 {
    const helper_bytes = if (job.sharing == .helped) job.sharing.helped.nest.workspace.bytes else 0;
    return @max(job.plan.nest().?.workspace.bytes, helper_bytes) * @as(i64, @intCast(workers));
}

/// Nothing is written before the scratch memory has been reserved.
pub inline fn run(job: *Job) Call.Error!void {
    job.scratch = try job.call.lease.reserve(job.scratchBytes());
    if (job.plan != .scale) job.call.prepareFor(job.problem.kernel);
    switch (job.plan) {
        .scale => try job.scale(),
        .direct => |direct| direct.run(job.problem, job.scratch),
        .blocked => try job.share(job.problem),
        .split_k => |*split| try job.sumPieces(split),
    }
}

fn scale(job: *const Job) Call.Error!void {
    const p = job.problem;
    // As in the reference BLAS, an update that changes nothing leaves even a Hermitian diagonal alone.
    if (p.m == 0 or p.n == 0 or matrix.equals(p.beta, 1)) return;
    const outputs = p.tuning.block_outputs;
    const by_rows = @abs(p.c.column_stride) <= @abs(p.c.row_stride);
    const length = @min(if (by_rows) p.n else p.m, outputs);
    const lines = @divFloor(outputs, length);
    var items_left: Range = .{ .end = p.items() };
    while (p.takeItems(&items_left, @max(@divFloor(outputs, p.m * p.n), 1))) |some| {
        var rows_left: Range = .{ .end = p.m };
        while (rows_left.take(if (by_rows) lines else length)) |rows| {
            var columns_left: Range = .{ .end = p.n };
            while (columns_left.take(if (by_rows) length else lines)) |columns| {
                finish.patch(&some, .none, rows, columns, .{});
                try job.call.poll(0);
            }
        }
    }
}

fn sumPieces(job: *const Job, split: *const Split) Call.Error!void {
    var items_left: Range = .{ .end = job.problem.items() };
    while (job.problem.takeItems(&items_left, 1)) |item| {
        var steps_left: Range = .{ .end = item.k };
        while (steps_left.take(split.pieces * split.piece_depth)) |steps| {
            try job.share(&item.withSteps(steps));
            split.endRound(&item, steps, job.pieceSums());
        }
    }
}

fn pieceSums(job: *const Job) usize {
    return matrix.offset(job.scratch, job.workspaceBytes(job.sharing.workers()));
}

const Tasks = struct { job: *const Job, problem: *const Problem };

fn share(job: *const Job, problem: *const Problem) Call.Error!void {
    const tasks: Tasks = .{ .job = job, .problem = problem };
    try job.call.parallel(if (job.sharing.schedule()) |schedule| schedule.demand() else .{}, &tasks, runTask);
}

/// A cancellation is recorded by the poll that meets it, so a task need only stop.
fn runTask(tasks: *const Tasks, task: ?usize, worker: usize) void {
    const job = tasks.job;
    const p = tasks.problem;
    const box: Schedule.Box = if (job.sharing.schedule()) |schedule| schedule.box(task) else .init(.{
        .items = .{ .end = if (job.plan == .split_k) job.plan.split_k.pieces else p.items() },
        .rows = .{ .end = p.m },
        .columns = .{ .end = p.n },
    });
    var loops: Loops = .{
        .call = job.call,
        .nest = job.plan.nest().?,
        .worker = worker,
        .workspace = matrix.offset(job.scratch, job.workspaceBytes(worker)),
        .team = if (job.sharing == .team) job.sharing.team else null,
    };
    const items, const rows, const columns = box.values;
    if (job.sharing == .helped and worker >= job.sharing.helped.units) {
        var on_core = p.*;
        on_core.kernel = p.kernel.core;
        loops.nest = &job.sharing.helped.nest;
        return loops.run(&on_core, items, rows, columns) catch {};
    }
    if (job.plan != .split_k) return loops.run(p, items, rows, columns) catch {};

    var pieces_left = items;
    while (job.plan.split_k.takePieces(p, &pieces_left, job.pieceSums())) |pieces| {
        loops.run(&pieces, .{ .end = pieces.batch }, rows, columns) catch return;
    }
}
