//! AMD's cores have a fast L3, and a prefetcher that does well by itself on a few long streams.
//! These values were measured on Zen 3, 4 and 5.
const profile = @import("../profile.zig");

pub fn of(hardware: profile.Hardware) profile.Tuning {
    const caches, const is_short = .{ hardware.topology.caches, hardware.has_short_vectors };
    const last = hardware.lastLevel();
    return .{
        .slot_ps = 140,
        .latency_slots = 8,
        .gather_slots = if (is_short) 16 else 8,
        .a_in_place_tiles = if (is_short) 4 else profile.unlimited,
        .small_b_rows = if (is_short) 32 else 128,
        .in_place_b_rows = 24,
        .row_by_row_bytes = if (is_short) @divFloor(3 * last, 4) else 0,
        .far_bytes = @min(@divFloor(caches.l2, 2), 256 << 10),
        .far_shallow_bytes = @divFloor(last, 8),
        .far_stack_bytes = @divFloor(last, 4),
        .unaided_rows = if (is_short) 6 else 4,
        .stream_bytes = @divFloor(last, 4),
        .stream_depth = 16,
        .lone_stream_depth = 8,
    };
}
