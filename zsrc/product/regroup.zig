//! Regroups a stack into products that are as few and as large as its strides allow.
const std = @import("std");
const Shape = @import("../engine/Shape.zig");
const axes = @import("../runtime/axes.zig");
const Axis = Shape.Axis;
const assert = std.debug.assert;

pub const Tuning = struct {
    /// A call of the kernel should have this many multiply-adds to do, or else takes a longer axis.
    call_macs: i64 = 1 << 12,
    /// A shared operand that outgrows L1 is worth meeting with many rows at once, however far apart they lie.
    regroup_bytes: i64,

    pub fn of(hardware: @import("../engine/profile.zig").Hardware) Tuning {
        return .{ .regroup_bytes = hardware.topology.caches.l1 };
    }
};
pub var tuning: Tuning = undefined;

/// The places of the three matrices among an axis's strides.
const a = 0;
const b = 1;
const c = 2;

/// Leaves the axis that kernels are to walk in `batch`, and the others in `outer`.
pub fn run(s: *Shape) void {
    assert(s.batch == 1 or s.outer.len == 0);
    var only = [_]Axis{s.innerAxis()};
    if (s.outer.len == 0) s.outer = &only;
    s.batch = 1;
    const outputs = s.items() * s.m * s.n;

    if (s.outer.len > 1) std.sort.insertion(Axis, s.outer, {}, liesOutside);
    s.outer = axes.join(s.outer);
    if (s.allowance.rewriting != .none) foldIntoRows(s);
    if (s.b_form == .plain and s.allowance.rewriting == .any and sharesA(s)) {
        // An axis along which A is shared becomes more columns in the same way.
        s.transpose();
        foldIntoRows(s);
        s.transpose();
    }
    if (s.outer.len > 0) {
        const inner = remove(s, innerAxis(s));
        s.batch = inner.size;
        s.a.batch_stride, s.b.batch_stride, s.c.batch_stride = inner.strides;
    }
    if (s.outer.len == 0) s.outer = &.{};
    assert(s.items() * s.m * s.n == outputs);
}

fn sharesA(s: *const Shape) bool {
    for (s.outer) |axis| if (axis.strides[a] == 0) return true;
    return false;
}

fn remove(s: *Shape, index: usize) Axis {
    const axis = s.outer[index];
    std.mem.copyForwards(Axis, s.outer[index..], s.outer[index + 1 ..]);
    s.outer.len -= 1;
    return axis;
}

/// In the memory of C.
fn liesOutside(_: void, x: Axis, y: Axis) bool {
    return @abs(x.strides[c]) > @abs(y.strides[c]);
}

/// The rows of A and C are themselves an axis along which B is shared. Any other such axis joins
/// them if it continues them, and else may take their place.
fn foldIntoRows(s: *Shape) void {
    if (s.a.structure != .general or s.c.structure != .general) return;
    const b_is_large = s.k *| s.n *| s.b.type.bytes() >= tuning.regroup_bytes;
    var index = s.outer.len;
    while (index > 0) {
        index -= 1;
        const axis = s.outer[index];
        if (axis.strides[b] != 0) continue;
        const rows: Axis = .{ .size = s.m, .strides = .{ s.a.row_stride, 0, s.c.row_stride } };
        if (s.m == 1 or rows.continues(axis)) {
            setRows(s, remove(s, index), s.m * axis.size);
        } else if (axis.continues(rows)) {
            s.m *= remove(s, index).size;
        } else if (b_is_large and s.m < @min(axis.size, Shape.tuning.thin_side)) {
            s.outer[index] = rows;
            setRows(s, axis, axis.size);
        } else continue;
        // The rows have changed, so an axis that was passed over may now fit.
        index = s.outer.len;
    }
}

fn setRows(s: *Shape, along: Axis, count: i64) void {
    s.m = count;
    s.a.row_stride = along.strides[a];
    s.c.row_stride = along.strides[c];
}

/// The innermost axis that is long enough to repay a call of the kernel, or else the longest.
fn innerAxis(s: *const Shape) usize {
    var longest = s.outer.len - 1;
    var index = s.outer.len;
    while (index > 0) {
        index -= 1;
        if (s.outer[index].size *| s.macs() >= tuning.call_macs) return index;
        if (s.outer[index].size > s.outer[longest].size) longest = index;
    }
    return longest;
}
