//! The rules of the cores, as Engine.zig asks for them.
const contract = @import("../contract/multiply.zig");
const real = @import("../matrix.zig").real;
const pool = @import("../runtime/pool.zig");
const Direct = @import("Direct.zig");
const Engine = @import("Engine.zig");
const Shape = @import("Shape.zig");
const profile = @import("profile.zig");

pub const time = @import("cores/time.zig");
pub const cutting = @import("cores/cut.zig");
pub const pacing = @import("cores/pace.zig");
pub const cut = cutting.cut;
pub const packedBlocks = cutting.packedBlocks;
pub const setPace = pacing.set;

pub const Tuning = struct {
    /// The work that repays one more core.
    worker_ns: i64 = 4500,
    /// Cores keep a quarter of the work back in each round, since any of them may be interrupted.
    round_percent: i64 = 75,
    /// With no side longer than this, a product is one block, and mostly needs no plan.
    direct_side: i64,
    /// A product of up to this many steps of a tile needs no plan, whatever its sides.
    direct_steps: i64 = 400,
    /// Up to this many rows, widening narrow weights anew for each tile beats storing them as panels.
    narrow_rows: i64,

    pub fn of(hardware: profile.Hardware) Tuning {
        const scale: i64 = if (hardware.has_short_vectors) 1 else 2;
        return .{ .direct_side = 32 * scale, .narrow_rows = 8 * scale };
    }
};
pub var tuning: Tuning = undefined;

pub fn traits(d: *const contract.Multiplier, fast_count: i64) Engine.Traits {
    return .{
        .count = pool.max_workers,
        .fast_count = fast_count,
        .mac_ns = time.slotNs() * d.steps(1) / real(d.lanes),
        .worker_ns = real(tuning.worker_ns),
        .round_percent = tuning.round_percent,
        .direct_side = tuning.direct_side,
        .cache_bytes = cutting.tuning.b_block_bytes,
    };
}

/// Whether narrow weights should go straight into the sums of a few rows, and never into memory.
pub fn widensInRegisters(e: *const Engine, s: *const Shape) bool {
    return s.b_form.isNarrow() and e.multiply.narrow_block != null and s.m <= tuning.narrow_rows;
}

pub inline fn hasFewSteps(e: *const Engine, s: *const Shape) bool {
    // Beginning and ending a tile take about this many steps.
    const edge_steps = 8;
    if (@max(s.m, s.n, s.k) > tuning.direct_steps) return false;
    // Packing B counts as one more row of tiles.
    const passes = @divCeil(s.m, e.multiply.mr) + @intFromBool(!s.b.isRowMajor());
    return passes * @divCeil(s.n, e.multiply.nr) * (s.k + edge_steps) <= tuning.direct_steps;
}

/// A is read in place. A column-major B is packed, but only if it is very small.
pub inline fn direct(e: *const Engine, s: *const Shape) ?Direct {
    if (!e.multiply.b_in_place) return null;
    const pace: *const contract.Pace = if (pacing.isWide(e, s.n)) &.{ .walks_across = true } else &.{};
    if (s.b.isRowMajor()) return .{ .pace = pace };
    if (s.m == 1 or !hasFewSteps(e, s)) return null;
    return .{ .b = .to_pack, .scratch_bytes = e.multiply.packed_bytes(.b, s.n, s.k), .pace = pace };
}
