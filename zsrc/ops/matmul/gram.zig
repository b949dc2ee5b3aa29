//! `a @ a.T` is symmetric, so one triangle of it can be computed and then copied to the other.
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");

pub const Tuning = struct {
    /// From this depth on, the half that is saved repays the copy.
    mirror_depth: i64 = 40,
};
pub var tuning: Tuning = .{};

pub inline fn mirrorIfFaster(p: *Problem) void {
    if (!p.shape.isGram() or p.sink != .store or !repays(p)) return;
    p.shape.c.structure = .symmetric;
    p.shape.c.upper = p.shape.c.isColumnMajor();
    p.setSink(.{ .mirror = .{} });
}

fn repays(p: *const Problem) bool {
    const s, const d = .{ &p.shape, &p.engine.multiply };
    if (!s.a.type.isBlas() or !s.mayTranspose() or !s.isPlain() or !matrix.equals(s.beta, 0)) return false;
    // Two complex triangles would round differently, and the result would not be quite symmetric.
    if (s.a.type.isComplex() and s.m > 1) return true;
    // The diagonal is covered in whole vectors, or in whole tiles where a kernel has no shorter ones.
    const least_order = if (d.lanes > 0) 4 * d.lanes else 2 * d.nr;
    const is_planned = @max(s.m, s.k) > p.engine.core.traits.direct_side;
    return !s.isStack() and s.m >= least_order and s.k >= tuning.mirror_depth and is_planned;
}
