//! Intel's cores follow 32 streams into L2, but are slow to fill L1 unless they are asked to.
//! These values were measured on Skylake and Emerald Rapids.
const profile = @import("../profile.zig");

pub fn of(hardware: profile.Hardware) profile.Tuning {
    const caches, const is_short = .{ hardware.topology.caches, hardware.has_short_vectors };
    return .{
        .slot_ps = 170,
        .latency_slots = 8,
        .gather_slots = 5,
        .a_in_place_tiles = if (is_short) 8 else profile.unlimited,
        .small_b_rows = 64,
        .in_place_b_rows = if (is_short) 12 else 18,
        .late_packing_rows = if (is_short) 96 else 256,
        .row_by_row_bytes = if (is_short) 0 else @divFloor(caches.l2, 2),
        .far_bytes = @divFloor(3 * caches.l2, 4),
        .far_shallow_bytes = caches.l1,
        .far_stack_bytes = @divFloor(hardware.lastLevel(), 4),
        .b_lead_bytes = 512,
        .unaided_rows = 0,
        .prefetched_depth_percent = 50,
        .stream_bytes = @divFloor(caches.l2, 2),
        .stream_depth = 32,
        .lone_stream_depth = 32,
    };
}
