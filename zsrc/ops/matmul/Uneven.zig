//! Workers that are not alike: some are on units and some on cores, or the caller joins late because it first has an
//! errand. They claim boxes from a pile, each by its own speed.
const Uneven = @This();
const choice = @import("../../engine/choice.zig");
const real = @import("../../matrix.zig").real;
const Plan = @import("../../product/Plan.zig");
const Place = @import("../../runtime/Seats.zig").Place;
const Worker = @import("../../runtime/Worker.zig");
const pool = @import("../../runtime/pool.zig");
const Pile = @import("../sharing/Pile.zig");
const Space = @import("../sharing/Space.zig");

/// Its time is that of all the workers together.
space: Space,
workers: usize,
is_brief: bool,
/// Null if all the workers use the job's own plan.
together: ?choice.Together,
/// The plan of a worker that has no unit, if both engines work together.
on_cores: Plan = undefined,

/// In place, since it is large. The space has the time of one worker.
pub fn make(uneven: *Uneven, plan: *const Plan, space: Space, workers: usize, together: ?choice.Together) void {
    uneven.space, uneven.workers, uneven.together = .{ space, workers, together };
    uneven.is_brief = Worker.findsBrief(space.ns);
    uneven.space.ns *= uneven.claimant(plan, .fast_unit).share;
    if (together == null) return;
    var p = plan.problem;
    p.engine = p.engine.core;
    uneven.on_cores.make(&p, plan.cut.entry, p.shape.k);
}

pub fn demand(uneven: *const Uneven) pool.Demand {
    return .{
        .workers = uneven.workers,
        .tasks = pool.endless,
        .is_brief = uneven.is_brief,
        .offers_units = uneven.together != null,
    };
}

pub fn planFor(uneven: *const Uneven, usual: *const Plan, place: Place) *const Plan {
    return if (uneven.together != null and place.isCore()) &uneven.on_cores else usual;
}

pub fn claimant(uneven: *const Uneven, plan: *const Plan, place: Place) Pile.Claimant {
    const e = plan.problem.engine;
    const careful = e.traits.round_percent;
    const together = uneven.together orelse return .{
        .share = 1 / real(@min(@as(i64, @intCast(uneven.workers)), e.traits.count)),
        .round_percent = careful,
    };
    return switch (place) {
        // Its speed is known, and small boxes cost it the most.
        .fast_unit => .{ .share = together.unit_share, .round_percent = 2 * careful },
        .slow_unit => .{ .share = together.unit_share * choice.slow_speed, .round_percent = careful },
        .core, .efficiency_core => .{
            .share = together.core_share * if (place == .core) 1 else @as(f64, choice.slow_speed),
            .round_percent = careful,
            .may_refuse = true,
        },
    };
}
