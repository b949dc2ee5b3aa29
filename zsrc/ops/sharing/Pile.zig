//! The work that is left, for workers of different speeds. Each cuts off a box in proportion to its own speed, so
//! boxes shrink toward the end and all workers finish together, whoever joins and whenever.
const Pile = @This();
const std = @import("std");
const real = @import("../../matrix.zig").real;
const Schedule = @import("Schedule.zig");
const Space = @import("Space.zig");
const Box = Space.Box;

/// A box that is too large by no more than this factor is taken whole, since cutting leaves scraps.
const leeway = 1.5;
/// As the cost of missing a size, this outweighs any repacking.
const urgent = 16;

space: *const Space,
/// The boxes that nobody has claimed, and their areas.
boxes: [24]Box = undefined,
areas: [24]f64 = undefined,
count: usize = 1,
whole_area: f64,
is_locked: std.atomic.Value(bool) = .init(false),

pub const Claimant = struct {
    /// Its own speed over that of all the workers together.
    share: f64,
    /// How much of that share of the remaining work it takes at once. The rest is for the case that it is held up.
    round_percent: i64,
    /// Whether it may leave work that it would not finish in time, because a faster worker is sure to stay.
    may_refuse: bool = false,
};

/// The space's time is that of all the workers together.
pub fn of(space: *const Space) Pile {
    var pile: Pile = .{ .space = space, .whole_area = space.area(space.whole()) };
    pile.boxes[0], pile.areas[0] = .{ space.whole(), pile.whole_area };
    return pile;
}

/// Null if nothing is left for this worker.
pub fn claim(pile: *Pile, who: Claimant) ?Box {
    while (pile.is_locked.swap(true, .acquire)) std.atomic.spinLoopHint();
    defer pile.is_locked.store(false, .release);
    if (pile.count == 0) return null;
    var left: f64 = 0;
    for (pile.areas[0..pile.count]) |area| left += area;
    const least_by_time = real(Schedule.tuning.least_task_ns) / pile.space.ns;
    const least = pile.whole_area * @max(least_by_time, real(Schedule.tuning.last_task_percent) / 100);
    const wanted = who.share * @max(left * real(who.round_percent) / 100, least);
    if (who.may_refuse and wanted > who.share * left) return null;

    const index = pile.closestTo(wanted);
    while (pile.areas[index] > leeway * wanted and pile.count < pile.boxes.len) {
        // A third at a time keeps both parts nearly square.
        const share = @max(wanted / pile.areas[index], 1.0 / 3.0);
        // Nobody waits for a box that is somewhat too large, unless it would outlast all the rest.
        if (!pile.cut(index, share, if (pile.areas[index] > who.share * left) urgent else 1)) break;
    }
    if (who.may_refuse and pile.areas[index] > who.share * left) return null;
    const box = pile.boxes[index];
    pile.count -= 1;
    pile.boxes[index], pile.areas[index] = .{ pile.boxes[pile.count], pile.areas[pile.count] };
    return box;
}

/// The smallest box that is large enough, or else the largest.
fn closestTo(pile: *const Pile, wanted: f64) usize {
    var best = std.mem.findMax(f64, pile.areas[0..pile.count]);
    for (pile.areas[0..pile.count], 0..) |area, index| {
        if (area * leeway >= wanted and area < pile.areas[best]) best = index;
    }
    return best;
}

/// Leaves `share` of a box in its place, and adds the rest to the pile. False if no cut is worth its cost.
fn cut(pile: *Pile, index: usize, share: f64, miss_cost: f64) bool {
    var first, var rest = .{ pile.boxes[index], pile.boxes[index] };
    const best = pile.space.bestCut(first, share, miss_cost);
    first.getPtr(best.axis).end, rest.getPtr(best.axis).start = .{ best.at, best.at };
    const first_area, const rest_area = .{ pile.space.area(first), pile.space.area(rest) };
    if (first_area == 0 or rest_area == 0) return false;
    pile.boxes[index], pile.areas[index] = .{ first, first_area };
    pile.boxes[pile.count], pile.areas[pile.count] = .{ rest, rest_area };
    pile.count += 1;
    return true;
}
