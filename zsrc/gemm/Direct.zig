//! The route of a product so small that planning blocks would rival its arithmetic: one call of
//! the kernel, on the caller's thread, straight into C.
const Direct = @This();
const State = @import("../kernel.zig").State;
const Layout = @import("../runtime/scratch.zig").Layout;
const Problem = @import("Problem.zig");

/// A matrix unit packs A, and a core does not. Either packs B if it must.
a: State = .in_place,
b: State = .in_place,
/// Where the panels of B begin in the scratch memory. Those of A come first.
b_panels: usize = 0,
scratch_bytes: i64 = 0,

pub inline fn of(p: *Problem) ?Direct {
    const d = &p.kernel.descriptor;
    const side = if (d.on_matrix_unit) p.tuning.unit_direct_side else p.tuning.direct_side;
    const is_small = @max(p.m, p.n, p.k) <= side;
    if (!(is_small or hasFewSteps(p)) or p.isStack() or !p.isPlain() or p.widens or p.layer != null) return null;
    if (!p.c.isRowMajor() and p.a.isColumnMajor() and p.b.isColumnMajor() and p.c.isColumnMajor() and p.mayTranspose()) p.transpose();
    if (!p.c.isRowMajor() or !p.cHoldsSums()) return null;
    if (!d.on_matrix_unit) {
        if (!d.b_in_place or !p.a.hasUnitStride()) return null;
        if (p.b.isRowMajor()) return .{};
        if (!p.b.isColumnMajor() or p.m == 1 or !hasFewSteps(p)) return null;
        return .{ .b = .to_pack, .scratch_bytes = d.packed_bytes(.b, p.n, p.k) };
    }

    if (@min(p.m, p.n) == 1 or !p.a.hasUnitStride() or !p.b.hasUnitStride()) return null;
    var layout: Layout = .{};
    _ = layout.add(d.packed_bytes(.a, p.m, p.k));
    if (d.b_in_place and p.b.isRowMajor()) return .{ .a = .to_pack, .scratch_bytes = layout.bytes };
    const b_panels = layout.add(d.packed_bytes(.b, p.n, p.k));
    return .{ .a = .to_pack, .b = .to_pack, .b_panels = b_panels, .scratch_bytes = layout.bytes };
}

/// Packing B counts as one more row of tiles. Inline, or a small problem could not stay in registers.
inline fn hasFewSteps(p: *const Problem) bool {
    const d = &p.kernel.descriptor;
    const t = p.tuning;
    if (d.on_matrix_unit or @max(p.m, p.n) > t.direct_steps or p.k > t.direct_depth) return false;
    const passes = @divCeil(p.m, d.mr) + @intFromBool(!p.b.isRowMajor());
    return passes * @divCeil(p.n, d.nr) * (p.k + t.direct_tile_steps) <= t.direct_steps;
}

pub inline fn run(direct: Direct, p: *const Problem, scratch: usize) void {
    const continues = p.kernel.onUnit() and !p.reproducible;
    p.kernel.descriptor.block(&.{
        .m = p.m,
        .n = p.n,
        .k = p.k,
        .a = .of(.a, p.a, direct.a, scratch),
        .b = .of(.b, p.b, direct.b, scratch + direct.b_panels),
        .c = p.c.data,
        .c_stride = p.c.row_stride,
        .alpha = p.alpha[0],
        .beta = p.beta[0],
        .start = if (continues and p.beta[0] == 1 and @abs(p.alpha[0]) == 1) .from_c else .from_zero,
        .any_order = p.kernel.onUnit() and p.maySpread(),
        .tuning = &p.tuning.kernel,
    });
}
