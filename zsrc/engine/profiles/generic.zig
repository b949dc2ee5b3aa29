//! For cores of any other design, such as Arm's own. These values are cautious guesses: they pack early,
//! prefetch in software, and ask the hardware to follow few streams.
const profile = @import("../profile.zig");

pub fn of(hardware: profile.Hardware) profile.Tuning {
    const caches = hardware.topology.caches;
    return .{
        .slot_ps = 100,
        .latency_slots = 12,
        .gather_slots = 16,
        .a_in_place_tiles = 4,
        .small_b_rows = 32,
        .in_place_b_rows = 24,
        .far_bytes = @divFloor(caches.l2, 2),
        .far_shallow_bytes = @divFloor(hardware.lastLevel(), 8),
        .far_stack_bytes = 2 << 20,
        .unaided_rows = 0,
        .stream_bytes = @max(@divFloor(caches.l2, 2), @divFloor(hardware.lastLevel(), 4)),
        .stream_depth = 16,
        .lone_stream_depth = 8,
    };
}
