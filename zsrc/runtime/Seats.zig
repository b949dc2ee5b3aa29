//! Gives each matrix unit to one thread at a time, wherever the system has put the threads.
//!
//! macOS cannot pin a thread, and a thread can use only the unit of the cluster that it is on. So before each task it
//! asks for that unit's seat, and works on its own core if the seat is taken. A wrong answer costs only time.
const Seats = @This();
const std = @import("std");
const Topology = @import("topology.zig").Topology;

/// What a thread has got.
pub const Place = enum(u8) {
    core,
    slow_unit,
    fast_unit,
    efficiency_core,

    pub fn isCore(place: Place) bool {
        return place == .core or place == .efficiency_core;
    }
};

taken: std.atomic.Value(u64) = .init(0),

/// Where the thread's own cluster is not known, any free seat will do.
pub fn take(seats: *Seats, topology: *const Topology, own: ?i64) ?u6 {
    var seat = own orelse 0;
    while (seat < @min(if (own) |cluster| cluster + 1 else topology.units, 64)) : (seat += 1) {
        if (seats.taken.bitSet(@intCast(seat), .acquire) == 0) return @intCast(seat);
    }
    return null;
}

pub fn leave(seats: *Seats, seat: ?u6) void {
    _ = seats.taken.bitReset(seat orelse return, .release);
}

pub fn placeOf(topology: *const Topology, cluster: ?i64, seat: ?u6) Place {
    if (seat) |unit| return if (unit < topology.fast_units) .fast_unit else .slow_unit;
    return if ((cluster orelse 0) < topology.units) .core else .efficiency_core;
}

test "threads on one cluster do not share its unit" {
    var pro: Topology = .{};
    pro.levels[0..2].* = .{ .{ .cores = 10, .cores_per_l2 = 5 }, .{ .cores = 4, .cores_per_l2 = 4 } };
    pro.levels[1].is_efficiency = true;
    pro.countUnits();
    var seats: Seats = .{};
    const places = [_]Place{ .fast_unit, .core, .fast_unit, .core, .slow_unit, .efficiency_core };
    for ([_]i64{ 4, 5, 13, 12, 0, 3 }, places) |cpu, place| {
        const cluster = pro.clusterOf(cpu);
        try std.testing.expectEqual(place, placeOf(&pro, cluster, seats.take(&pro, cluster)));
    }
    seats.leave(1);
    try std.testing.expectEqual(null, seats.take(&pro, pro.clusterOf(8)));
    try std.testing.expectEqual(1, seats.take(&pro, null));
    try std.testing.expectEqual(null, seats.take(&pro, null));
}
