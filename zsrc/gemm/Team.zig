//! Matrix units that work on one step together. They pack its block of A once, a part each, and
//! then claim its columns. So they pack no more than one thread would, and lose nothing if the
//! system has put them all on the same unit. Cores do so too where A and B must first be added up.
const Team = @This();
const std = @import("std");
const Call = @import("../Call.zig");
const matrix = @import("../matrix.zig");
const Step = @import("Step.zig");
const Range = matrix.Range;

workers: usize,
is_brief: bool,

/// `workspaces` is the first worker's, and the others follow it.
pub fn run(team: Team, call: *Call, step: *Step, workspaces: usize) error{Cancelled}!void {
    const p = step.problem;
    const d = &p.kernel.descriptor;
    std.debug.assert(p.batch == 1 and (step.a.state == .to_pack or p.terms != null));
    const workers: i64 = @intCast(team.workers);
    const shared: Shared = .{
        .step = step,
        .workers = team.workers,
        .workspaces = workspaces,
        .rows = .of(step.rows, workers, step.rows.len(), d.mr),
        // Together their blocks of B are no larger than one thread's, in case they share an L2 too.
        .columns = .of(step.columns, workers * p.tuning.unit_tasks_each, matrix.roundDown(@divFloor(step.nest.blocks.nc, if (d.on_matrix_unit) workers else 1), d.nr), d.nr),
    };
    try call.parallel(.{ .workers = team.workers, .tasks = shared.rows.count, .is_brief = team.is_brief }, &shared, Shared.pack);
    step.noteAIsPacked();
    try call.parallel(.{ .workers = team.workers, .tasks = shared.columns.count, .is_brief = team.is_brief }, &shared, Shared.multiply);
}

/// A range cut into equal parts of whole tiles.
const Parts = struct {
    whole: Range,
    size: i64,
    count: usize,

    fn of(whole: Range, wanted: i64, largest: i64, tile: i64) Parts {
        const size = @min(matrix.roundUp(@divCeil(whole.len(), wanted), tile), matrix.evenBlock(whole.len(), largest, tile));
        return .{ .whole = whole, .size = size, .count = @intCast(@divCeil(whole.len(), size)) };
    }

    /// Empty past the last.
    fn part(parts: Parts, index: usize) Range {
        const start = @min(parts.whole.start + parts.size * @as(i64, @intCast(index)), parts.whole.end);
        return .{ .start = start, .end = @min(start + parts.size, parts.whole.end) };
    }
};

const Shared = struct {
    step: *const Step,
    workers: usize,
    workspaces: usize,
    rows: Parts,
    columns: Parts,

    fn pack(shared: *const Shared, task: ?usize, _: usize) void {
        shared.step.prepare(if (task) |index| shared.rows.part(index) else shared.step.rows);
    }

    fn multiply(shared: *const Shared, task: ?usize, worker: usize) void {
        const workspace = shared.workspaces + worker * @as(usize, @intCast(shared.step.nest.workspace.bytes));
        if (task) |index| return shared.multiplyPart(index, shared.workers, workspace);
        for (0..shared.columns.count) |index| shared.multiplyPart(index, 1, workspace);
    }

    /// Workers of one speed take the parts in turn, so each can guess which will be its next.
    fn multiplyPart(shared: *const Shared, index: usize, workers: usize, workspace: usize) void {
        const next: Step.Next = if (index + workers < shared.columns.count)
            .{ .columns = shared.columns.part(index + workers) }
        else
            .{ .step = .{ .rows = shared.rows.part(index % workers), .columns = shared.columns.part(index % workers) } };
        shared.step.multiply(shared.columns.part(index), next, workspace);
    }
};
