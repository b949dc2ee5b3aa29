//! Who computes what: the result is cut into boxes, which workers claim in order.
//!
//! Tasks come in rounds, one for each worker, and each round takes a fixed share of what is left, so
//! the last tasks are small and a slow or late worker cannot hold up the end. A task finds its own
//! box by halving the list of tasks and cutting the space in the same proportion, along whichever
//! axis repeats the least packing: rows when they are many, columns when rows are few.
const Schedule = @This();
const std = @import("std");
const Engine = @import("../../engine/Engine.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const pool = @import("../../runtime/pool.zig");
const Space = @import("Space.zig");
const real = matrix.real;

pub const Tuning = struct {
    /// In a shorter task, set-up outweighs the balance that it buys.
    least_task_ns: i64 = 3000,
    /// A smaller share of one worker's part adds no balance worth having.
    last_task_percent: i64 = 2,
};
pub var tuning: Tuning = .{};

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
        var crew: Crew = .{
            .threads = threads,
            .worker_ns = e.traits.worker_ns,
            .round_percent = e.traits.round_percent,
        };
        if (threads <= e.traits.fast_count) return crew;
        // An efficiency core takes three times as long, so it needs smaller tasks, and time for several.
        if (Worker.findsBrief(ns / real(threads))) crew.threads = e.traits.fast_count else crew.round_percent >>= 1;
        return crew;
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
    const grains = space.grains();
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
pub fn box(schedule: *const Schedule, which: ?usize) Space.Box {
    var result = schedule.space.whole();
    const task = which orelse return result;
    std.debug.assert(task < schedule.tasks());
    var first: usize = 0;
    var end = schedule.tasks();
    while (end - first > 1) {
        // Whole rounds are parted first, so that the tasks of one round are alike.
        const rounds = (end - first) / schedule.workers;
        const middle = first + if (rounds > 1) schedule.workers else (end - first) / 2;
        const ahead = schedule.remaining(first);
        const share = (ahead - schedule.remaining(middle)) / (ahead - schedule.remaining(end));
        // A cut that misses its mark lengthens one worker's share, while repacking is spread over all.
        const cut = schedule.space.bestCut(result, share, @max(2, @sqrt(real(schedule.workers))));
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
