//! Who computes what: the result is cut into boxes, which workers claim in order.
//!
//! Tasks come in rounds, one for each worker, and each round takes a fixed share of what is left, so
//! the last tasks are small and a slow or late worker cannot hold up the end. A task finds its own
//! box by halving the list of tasks and cutting the space in the same proportion, along whichever
//! axis repeats the least packing: rows when they are many, columns when rows are few.
const Schedule = @This();
const std = @import("std");
const Region = @import("../../contract/multiply.zig").Region;
const Engine = @import("../../engine/Engine.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const pool = @import("../../runtime/pool.zig");
const Range = matrix.Range;
const real = matrix.real;

pub const Tuning = struct {
    /// In a shorter task, set-up outweighs the balance that it buys.
    least_task_ns: i64 = 3000,
    /// A smaller share of one worker's part adds no balance worth having.
    last_task_percent: i64 = 2,
};
pub var tuning: Tuning = .{};

pub const Axis = enum(u2) { items, rows, columns };
pub const Box = std.EnumArray(Axis, Range);

pub const Space = struct {
    size: std.EnumArray(Axis, i64),
    /// Cuts fall on multiples of these.
    grain: std.EnumArray(Axis, i64),
    region: Region = .full,
    /// What it costs to pack a row of A or a column of B again, in elements of C.
    repack_cost: f64 = 0,
    /// The time that one worker would take over it all.
    ns: f64,

    /// Independent items, rows or columns, which are cut on multiples of `grain`.
    pub fn line(count: i64, grain: i64, ns: f64) Space {
        return .{
            .size = .init(.{ .items = count, .rows = 1, .columns = 1 }),
            .grain = .init(.{ .items = grain, .rows = 1, .columns = 1 }),
            .ns = ns,
        };
    }
};

/// The workers on offer.
pub const Crew = struct {
    threads: i64,
    /// The work that repays one more of them.
    worker_ns: f64,
    /// The share of the remaining work that one round of tasks takes.
    round_percent: i64,

    /// Those that can use an engine for work of `ns`.
    pub fn of(worker: Worker, e: *const Engine, ns: f64) Crew {
        const is_shared = ns >= 2 * e.traits.worker_ns and worker.ceiling() > 1;
        const threads = if (is_shared) @min(worker.threadsFor(ns), e.traits.count) else 1;
        return .{ .threads = threads, .worker_ns = e.traits.worker_ns, .round_percent = e.traits.round_percent };
    }

    pub fn workersFor(crew: Crew, ns: f64) usize {
        return @intFromFloat(@max(@min(real(crew.threads), ns / crew.worker_ns), 1));
    }
};

space: Space,
is_brief: bool,
workers: usize,
rounds: usize = 1,
/// The share of the remaining work that each round but the last leaves to later ones.
leaves: f64 = 0,

pub fn make(space: Space, crew: Crew) Schedule {
    var grains: f64 = 1;
    for (std.enums.values(Axis)) |axis| grains *= real(@divCeil(space.size.get(axis), space.grain.get(axis)));
    const workers = @min(real(crew.workersFor(space.ns)), grains);
    std.debug.assert(workers >= 1);
    var schedule: Schedule = .{
        .space = space,
        .is_brief = Worker.findsBrief(space.ns),
        .workers = @intFromFloat(workers),
    };
    if (schedule.workers == 1) return schedule;

    schedule.leaves = 1 - real(std.math.clamp(crew.round_percent, 1, 100)) / 100;
    var left = space.ns / workers;
    const least_ns = @min(crew.worker_ns, real(tuning.least_task_ns));
    const last_task = @max(space.ns / grains, least_ns, left * real(tuning.last_task_percent) / 100);
    while (left * schedule.leaves >= last_task) : (left *= schedule.leaves) schedule.rounds += 1;
    return schedule;
}

pub fn tasks(schedule: *const Schedule) usize {
    return schedule.workers * schedule.rounds;
}

pub fn demand(schedule: *const Schedule) pool.Demand {
    return .{ .workers = schedule.workers, .tasks = schedule.tasks(), .is_brief = schedule.is_brief };
}

/// The share of the work that lies in `task` and those after it.
fn remaining(schedule: *const Schedule, task: usize) f64 {
    if (task == schedule.tasks()) return 0;
    const round = task / schedule.workers;
    var share: f64 = 1;
    for (0..round) |_| share *= schedule.leaves;
    const taken = if (round + 1 == schedule.rounds) 1 else 1 - schedule.leaves;
    return share * (1 - taken * real(task % schedule.workers) / real(schedule.workers));
}

/// May be empty. A null task has the whole space.
pub fn box(schedule: *const Schedule, which: ?usize) Box {
    var result: Box = .initUndefined();
    for (std.enums.values(Axis)) |axis| result.set(axis, .{ .end = schedule.space.size.get(axis) });
    const task = which orelse return result;
    std.debug.assert(task < schedule.tasks());
    var first: usize = 0;
    var end = schedule.tasks();
    while (end - first > 1) {
        // Whole rounds are parted first, so that the tasks of one round are alike.
        const rounds = (end - first) / schedule.workers;
        const middle = first + if (rounds > 1) schedule.workers else (end - first) / 2;
        const ahead = schedule.remaining(first);
        const cut = schedule.bestCut(result, (ahead - schedule.remaining(middle)) / (ahead - schedule.remaining(end)));
        if (task < middle) {
            result.getPtr(cut.axis).end = cut.at;
            end = middle;
        } else {
            result.getPtr(cut.axis).start = cut.at;
            first = middle;
        }
    }
    return result;
}

const Cut = struct { axis: Axis, at: i64, cost: f64 };

fn bestCut(schedule: *const Schedule, whole: Box, share: f64) Cut {
    const space = &schedule.space;
    const items = real(whole.get(.items).len());
    var best: Cut = .{ .axis = .items, .at = 0, .cost = std.math.inf(f64) };
    for (std.enums.values(Axis)) |axis| {
        var cut = schedule.nearestCut(whole, axis, share * schedule.area(whole));
        const range = whole.get(axis);
        // A cut that misses its mark lengthens one worker's share, while repacking is spread over all.
        cut.cost *= @max(2, @sqrt(real(schedule.workers)));
        if (cut.at > range.start and cut.at < range.end) cut.cost += items * switch (axis) {
            .items => 0,
            .rows => space.repack_cost * real(whole.get(.columns).len()),
            .columns => space.repack_cost * real(whole.get(.rows).len()),
        };
        if (cut.cost < best.cost) best = cut;
    }
    return best;
}

/// The cut that leaves most nearly `wanted` elements before it; its cost is by how many it misses.
fn nearestCut(schedule: *const Schedule, whole: Box, axis: Axis, wanted: f64) Cut {
    const range = whole.get(axis);
    const grain = schedule.space.grain.get(axis);
    var below: Cut = .{ .axis = axis, .at = range.start, .cost = wanted };
    var above: Cut = .{ .axis = axis, .at = range.end, .cost = schedule.area(whole) - wanted };
    while (above.at - below.at > grain) {
        var part = whole;
        const at = below.at + @divFloor(@divCeil(above.at - below.at, grain), 2) * grain;
        part.getPtr(axis).end = at;
        const excess = schedule.area(part) - wanted;
        (if (excess < 0) &below else &above).* = .{ .axis = axis, .at = at, .cost = @abs(excess) };
    }
    return if (below.cost < above.cost) below else above;
}

/// The elements of a box that lie in the region.
pub fn area(schedule: *const Schedule, b: Box) f64 {
    const rows = b.get(.rows);
    const columns = b.get(.columns);
    return real(b.get(.items).len()) * switch (schedule.space.region) {
        .full => real(rows.len()) * real(columns.len()),
        .lower => belowDiagonal(rows, columns),
        .upper => belowDiagonal(columns, rows),
    };
}

fn belowDiagonal(rows: Range, columns: Range) f64 {
    return triangle(rows.end - columns.start) - triangle(rows.start - columns.start) -
        triangle(rows.end - columns.end) + triangle(rows.start - columns.end);
}

fn triangle(side: i64) f64 {
    const x = real(@max(side, 0));
    return x * (x + 1) / 2;
}
