//! Apple's fast cores issue four multiply-adds a cycle, each of which takes three. They have a large L1,
//! no L3, and one L2 for a whole cluster. These values follow from published figures of the M4, and
//! have not been timed on one.
const profile = @import("../profile.zig");

pub fn of(hardware: profile.Hardware) profile.Tuning {
    const caches = hardware.topology.caches;
    // The other cores of the cluster use the rest of L2.
    const own_l2 = @max(caches.l2, 2 << 20);
    return .{
        .slot_ps = 61,
        .latency_slots = 12,
        // The chores include it.
        .gather_slots = 0,
        .fetch_slots = 1,
        .chore_percent = 100,
        .a_in_place_tiles = 4,
        .small_b_rows = 32,
        .in_place_b_rows = 24,
        .far_bytes = 256 << 10,
        .far_shallow_bytes = @divFloor(own_l2, 2),
        .far_stack_bytes = own_l2,
        .unaided_rows = 1,
        .stream_bytes = own_l2,
        .stream_depth = 16,
        .lone_stream_depth = 8,
    };
}
