//! Matrix units that work on one pass together. They pack its block of A once, a part each, and then claim
//! its columns. So they pack no more than one thread would, and lose nothing if the system has put them all
//! on the same unit.
const Team = @This();
const matrix = @import("../../matrix.zig");
const Pass = @import("../../product/Pass.zig");
const pool = @import("../../runtime/pool.zig");
const Worker = @import("../../runtime/Worker.zig");
const Range = matrix.Range;

pub const Tuning = struct {
    /// The columns of a pass are cut into this many tasks for each unit, since one may be slower.
    unit_tasks_each: i64 = 3,
};
pub var tuning: Tuning = .{};

workers: usize,
is_brief: bool,

/// The worker's scratch memory has a workspace for each member, its own first.
pub fn run(team: Team, worker: Worker, pass: *Pass) Worker.Error!void {
    const d = &pass.plan.problem.engine.multiply;
    const count: i64 = @intCast(team.workers);
    // Together their blocks of B are no larger than one thread's, in case they share an L2 too.
    const widest = matrix.roundDown(@divFloor(pass.plan.cut.blocks.nc, count), d.nr);
    const shared: Shared = .{
        .pass = pass,
        .workers = team.workers,
        .worker = worker,
        .rows = .of(pass.rows, count, pass.rows.len(), d.mr),
        .columns = .of(pass.columns, count * tuning.unit_tasks_each, widest, d.nr),
    };
    try worker.pollBefore(pass.ns(pass.columns));
    try worker.parallel(team.demand(shared.rows.count), &shared, Shared.pack);
    pass.noteAIsPacked();
    try worker.parallel(team.demand(shared.columns.count), &shared, Shared.multiply);
}

fn demand(team: Team, tasks: usize) pool.Demand {
    return .{ .workers = team.workers, .tasks = tasks, .is_brief = team.is_brief };
}

/// A range cut into equal slices of whole tiles.
const Slices = struct {
    whole: Range,
    size: i64,
    count: usize,

    fn of(whole: Range, wanted: i64, largest: i64, tile: i64) Slices {
        const even = matrix.roundUp(@divCeil(whole.len(), wanted), tile);
        const size = @min(even, matrix.evenBlock(whole.len(), largest, tile));
        return .{ .whole = whole, .size = size, .count = @intCast(@divCeil(whole.len(), size)) };
    }

    /// Empty past the last.
    fn at(slices: Slices, index: usize) Range {
        const start = @min(slices.whole.start + slices.size * @as(i64, @intCast(index)), slices.whole.end);
        return .{ .start = start, .end = @min(start + slices.size, slices.whole.end) };
    }
};

const Shared = struct {
    pass: *const Pass,
    workers: usize,
    worker: Worker,
    rows: Slices,
    columns: Slices,

    fn pack(shared: *const Shared, turn: pool.Turn) void {
        shared.pass.packRows(if (turn.task) |index| shared.rows.at(index) else shared.pass.rows);
    }

    fn multiply(shared: *const Shared, turn: pool.Turn) void {
        const scratch = shared.worker.forTask(turn.worker, shared.pass.plan.workspace.bytes).free;
        if (turn.task) |index| return shared.multiplySlice(index, shared.workers, scratch);
        for (0..shared.columns.count) |index| shared.multiplySlice(index, 1, scratch);
    }

    /// Workers of one speed take the slices in turn, so each can guess which will be its next.
    fn multiplySlice(shared: *const Shared, index: usize, workers: usize, scratch: usize) void {
        const next: Pass.Next = if (index + workers < shared.columns.count)
            .{ .columns = shared.columns.at(index + workers) }
        else
            .{ .pass = .{ .rows = shared.rows.at(index % workers), .columns = shared.columns.at(index % workers) } };
        shared.pass.multiply(shared.columns.at(index), next, scratch);
    }
};
