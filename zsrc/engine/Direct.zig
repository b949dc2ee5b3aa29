//! A product so small that a plan would rival its arithmetic: one call of the kernel, on the caller's
//! thread, straight into C. Everything here is inline, so that a small shape can stay in registers.
const Direct = @This();
const contract = @import("../contract/multiply.zig");
const Worker = @import("../runtime/Worker.zig");
const Engine = @import("Engine.zig");
const Shape = @import("Shape.zig");
const cores = @import("cores.zig");
const units = @import("units.zig");

a: contract.State = .in_place,
b: contract.State = .in_place,
/// Where the panels of B begin in the scratch memory. Those of A come first.
b_panels: usize = 0,
scratch_bytes: i64 = 0,
/// Whether sums that are to be added to C begin as C.
continues: bool = false,
any_order: bool = false,
pace: *const contract.Pace = &.{},

/// Null unless the shape suits. It may be transposed.
pub inline fn of(e: *const Engine, s: *Shape) ?Direct {
    const is_small = @max(s.m, s.n, s.k) <= e.traits.direct_side or (e.kind == .cores and cores.hasFewSteps(e, s));
    if (!is_small or s.isStack() or !s.isPlain() or !s.allowance.only_stores or e.converts(s)) return null;
    const are_columns = s.a.isColumnMajor() and s.b.isColumnMajor() and s.c.isColumnMajor();
    if (!s.c.isRowMajor() and are_columns and s.mayTranspose()) s.transpose();
    if (!s.c.isRowMajor() or !s.cHolds(e.multiply.sum_type) or !s.a.isContiguous() or !s.b.isContiguous()) return null;
    return if (e.kind == .cores) cores.direct(e, s) else units.direct(e, s);
}

pub inline fn run(direct: Direct, worker: Worker, e: *const Engine, s: *const Shape) Worker.Error!void {
    const scratch = (try worker.reserve(direct.scratch_bytes)).free;
    e.enter(worker);
    e.multiply.block.?(&.{
        .m = s.m,
        .n = s.n,
        .k = s.k,
        .a = .of(.a, s.a, direct.a, scratch),
        .b = .of(.b, s.b, direct.b, scratch + direct.b_panels),
        .c = s.c.data,
        .c_stride = s.c.row_stride,
        .alpha = s.alpha[0],
        .beta = s.beta[0],
        .start = if (direct.continues and s.beta[0] == 1 and @abs(s.alpha[0]) == 1) .from_c else .from_zero,
        .any_order = direct.any_order,
        .pace = direct.pace,
    });
}
