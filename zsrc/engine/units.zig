//! The rules of SME's matrix units, as Engine.zig asks for them.
const contract = @import("../contract/multiply.zig");
const real = @import("../matrix.zig").real;
const scratch = @import("../runtime/scratch.zig");
const Cut = @import("Cut.zig");
const Direct = @import("Direct.zig");
const Engine = @import("Engine.zig");
const Shape = @import("Shape.zig");
const profile = @import("profile.zig");

pub const time = @import("units/time.zig");
pub const blocking = @import("units/blocks.zig");
pub const packedBlocks = blocking.forPanels;

pub const Tuning = struct {
    /// The work that repays one more unit.
    unit_worker_ns: i64 = 2300,
    /// A unit may turn out to be a slow one, so each round of tasks takes only this share of the work.
    unit_round_percent: i64 = 30,
    /// With no side longer than this, planning blocks would rival the arithmetic.
    unit_direct_side: i64 = 128,
    /// B is read in place if its rows lie closer than this, and so share pages and cache sets well.
    unit_b_stride_bytes: i64 = 2048,
    /// Rows that lie a multiple of this apart crowd into so few sets of L2 that what was prefetched is gone
    /// again before its use.
    unit_crowding_stride_bytes: i64 = 8192,
};
pub var tuning: Tuning = .{};

pub fn traits(d: *const contract.Multiplier, count: i64) Engine.Traits {
    return .{
        .count = count,
        .fast_count = count,
        .mac_ns = time.macNs(d),
        .worker_ns = real(tuning.unit_worker_ns),
        .round_percent = tuning.unit_round_percent,
        .direct_side = tuning.unit_direct_side,
        .cache_bytes = blocking.tuning.unit_blocks_bytes,
    };
}

/// Whether the kernel has this entry for the shape. What it lacks goes to the cores.
pub fn suits(e: *const Engine, s: *const Shape, entry: contract.Entry) bool {
    if (entry == .block) return true;
    const keeps_order = entry == .gemv_by_rows or s.order != .runs;
    return e.multiply.function(entry) != null and s.b.isContiguous() and !e.converts(s) and keeps_order;
}

/// The order of a spread sum depends on the size of C, so that must be one that threads never cut.
inline fn spreads(e: *const Engine, s: *const Shape) bool {
    const d = &e.multiply;
    if (s.m > d.mr or s.n > d.nr or s.order != .free) return false;
    return s.k << @intFromBool(d.a_type.isComplex()) >= Shape.tuning.spread_steps * d.kr;
}

inline fn isCrowded(s: *const Shape) bool {
    return s.b.row_stride & (tuning.unit_crowding_stride_bytes - 1) == 0;
}

/// A is packed, and so is B unless its rows can be read as they lie.
pub inline fn direct(e: *const Engine, s: *const Shape) ?Direct {
    if (@min(s.m, s.n) == 1) return null;
    var made: Direct = .{ .a = .to_pack, .continues = s.order != .runs, .any_order = spreads(e, s) };
    if (isCrowded(s)) made.pace = &.{ .b_is_crowded = true };
    made.scratch_bytes = scratch.aligned(e.multiply.packed_bytes(.a, s.m, s.k));
    if (e.multiply.b_in_place and s.b.isRowMajor()) return made;
    made.b, made.b_panels = .{ .to_pack, @intCast(made.scratch_bytes) };
    made.scratch_bytes += e.multiply.packed_bytes(.b, s.n, s.k);
    return made;
}

pub fn cut(e: *const Engine, s: *const Shape, entry: contract.Entry, _: i64) Cut {
    const z: Cut.Sizes = .of(&e.multiply, s.m, s.n, s.k);
    var made: Cut = .required(e, s, entry);
    // Continuing the sums saves a pass over ZA, but one chain over a long k would round badly.
    made.continues = entry != .gemv_by_dots and s.k <= Shape.run_depth;
    if (entry != .block) {
        made.blocks = @import("cores/cut.zig").forVector(z, null, entry == .gemv_by_dots);
        return made;
    }
    made.any_order = spreads(e, s);
    made.b.prefetched = s.b.structure == .general;
    const are_rows_close = @abs(s.b.row_stride) < tuning.unit_b_stride_bytes;
    const may_stay = e.multiply.b_in_place and s.b_form == .plain and (made.b.isByRows(s.b) or s.n == 1);
    if (may_stay and (are_rows_close or s.m <= Shape.tuning.thin_side)) made.b.state = .in_place;
    made.blocks = if (made.b.state == .in_place and !are_rows_close)
        blocking.forStreaming(z)
    else
        blocking.forPanels(z);
    return made;
}

pub fn setPace(e: *const Engine, s: *const Shape, made: *Cut, items: i64) void {
    const z: Cut.Sizes = .of(&e.multiply, made.blocks.mc, made.blocks.nc, made.blocks.kc);
    const room = blocking.tuning.unit_blocks_bytes;
    // The next block is prefetched only if it would evict nothing that is in use.
    if (z.k *| z.n *| z.b_bytes > room) made.b.prefetched = false;
    made.a.prefetched = made.b.prefetched and s.a.structure == .general and 2 * z.m * z.k * z.a_bytes <= room;
    made.pace.b_is_crowded = made.b.staged == null and isCrowded(s);
    made.pace.c_is_far = z.m * z.n * z.c_bytes > profile.tuning.far_bytes;
    const item_bytes = (z.m + z.n) * z.k * z.a_bytes;
    if ((items - 1) * item_bytes > profile.tuning.far_stack_bytes) made.pace.far_item_bytes = item_bytes;
}
