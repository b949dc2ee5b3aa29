//! Regroups a stack into products that are as few and as large as its strides allow.
const std = @import("std");
const matrix = @import("../matrix.zig");
const Problem = @import("Problem.zig");
const Axis = matrix.Axis;
const assert = std.debug.assert;

/// Leaves the axis that kernels are to walk in `p.batch`, and the others in `p.outer`.
pub fn regroup(p: *Problem) void {
    assert(p.batch == 1 or p.outer.len == 0);
    var only = [_]Axis{.{ .size = p.batch, .a_stride = p.a.batch_stride, .b_stride = p.b.batch_stride, .c_stride = p.c.batch_stride }};
    if (p.outer.len == 0) p.outer = &only;
    p.batch = 1;
    const outputs = p.items() * p.m * p.n;

    mergeAxes(p);
    foldIntoRows(p);
    if (p.prepacked == null and p.layer == null and sharesA(p)) {
        // The same for the columns, where it is A that is shared.
        p.transpose();
        foldIntoRows(p);
        p.transpose();
    }
    if (p.outer.len > 0) {
        const inner = remove(p, innerAxis(p));
        p.batch = inner.size;
        p.a.batch_stride = inner.a_stride;
        p.b.batch_stride = inner.b_stride;
        p.c.batch_stride = inner.c_stride;
    }
    if (p.outer.len == 0) p.outer = &.{};
    assert(p.items() * p.m * p.n == outputs);
}

/// The opposite, for rows so short that several fit in a vector.
pub fn makeItemsOfRows(p: *Problem) void {
    assert(!p.isStack());
    p.batch = p.m;
    p.m = 1;
    p.a.batch_stride = p.a.row_stride;
    p.c.batch_stride = p.c.row_stride;
    p.forgetUnusedStrides();
}

fn sharesA(p: *const Problem) bool {
    for (p.outer) |axis| if (axis.a_stride == 0) return true;
    return false;
}

fn remove(p: *Problem, index: usize) Axis {
    const axis = p.outer[index];
    std.mem.copyForwards(Axis, p.outer[index..], p.outer[index + 1 ..]);
    p.outer.len -= 1;
    return axis;
}

fn liesOutside(_: void, x: Axis, y: Axis) bool {
    return @abs(x.c_stride) > @abs(y.c_stride);
}

/// Puts the axes in the order of C's memory, and joins each to the next where all three matrices
/// run on from one to the other.
fn mergeAxes(p: *Problem) void {
    if (p.outer.len > 1) std.sort.insertion(Axis, p.outer, {}, liesOutside);
    var kept: usize = 0;
    for (p.outer) |axis| {
        if (axis.size == 1) continue;
        const joins = kept > 0 and continues(p.outer[kept - 1], axis);
        const size = if (joins) p.outer[kept - 1].size * axis.size else axis.size;
        kept += @intFromBool(!joins);
        p.outer[kept - 1] = axis;
        p.outer[kept - 1].size = size;
    }
    p.outer.len = kept;
}

fn continues(outside: Axis, inside: Axis) bool {
    return outside.a_stride == inside.size *% inside.a_stride and outside.b_stride == inside.size *% inside.b_stride and
        outside.c_stride == inside.size *% inside.c_stride;
}

/// The rows of A and C are themselves an axis along which B is shared. Any other such axis joins
/// them if it continues them, and else may take their place.
fn foldIntoRows(p: *Problem) void {
    if (p.a.structure != .general or p.c.structure != .general) return;
    const b_is_large = p.k *| p.n *| p.b.type.bytes() >= p.tuning.regroup_bytes;
    var index = p.outer.len;
    while (index > 0) {
        index -= 1;
        const axis = p.outer[index];
        if (axis.b_stride != 0) continue;
        const rows: Axis = .{ .size = p.m, .a_stride = p.a.row_stride, .b_stride = 0, .c_stride = p.c.row_stride };
        if (p.m == 1 or continues(rows, axis)) {
            setRows(p, remove(p, index), p.m * axis.size);
        } else if (continues(axis, rows)) {
            p.m *= remove(p, index).size;
        } else if (b_is_large and p.m < @min(axis.size, p.tuning.thin_side)) {
            p.outer[index] = rows;
            setRows(p, axis, axis.size);
        } else continue;
        // The rows have changed, so an axis that was passed over may now fit.
        index = p.outer.len;
    }
}

fn setRows(p: *Problem, along: Axis, count: i64) void {
    p.m = count;
    p.a.row_stride = along.a_stride;
    p.c.row_stride = along.c_stride;
}

/// The innermost axis that is long enough to repay a call of the kernel, or else the longest.
fn innerAxis(p: *const Problem) usize {
    var longest = p.outer.len - 1;
    var index = p.outer.len;
    while (index > 0) {
        index -= 1;
        if (p.outer[index].size *| p.macs() >= p.tuning.call_macs) return index;
        if (p.outer[index].size > p.outer[longest].size) longest = index;
    }
    return longest;
}
