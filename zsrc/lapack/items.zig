//! Where the items of a stack of systems lie. They are numbered with the last axis fastest.
const api = @import("../api.zig");
const matrix = @import("../matrix.zig");
const Range = matrix.Range;

pub fn count(axes: []const api.SystemAxis) i64 {
    var total: i64 = 1;
    for (axes) |axis| total *= axis.size;
    return total;
}

/// An absent matrix has no strides, and so stays absent.
pub fn at(first: *const api.System, axes: []const api.SystemAxis, item: i64) api.System {
    var result = first.*;
    var rest: u64 = @intCast(item);
    var index = axes.len;
    while (rest > 0) : (index -= 1) {
        const axis = &axes[index - 1];
        const size: u64 = @intCast(axis.size);
        const steps: i64 = @intCast(if (rest < size) rest else rest % size);
        rest = if (rest < size) 0 else rest / size;
        inline for (api.System.matrices, axis.strides) |name, stride| @field(result, name).data = matrix.offset(@field(result, name).data, steps * stride);
    }
    return result;
}

/// Fills a table of addresses for each matrix that is present.
pub fn list(first: *const api.System, axes: []const api.SystemAxis, some: Range, tables: anytype) void {
    const last: api.SystemAxis = if (axes.len > 0) axes[axes.len - 1] else .{ .size = 1, .strides = @splat(0) };
    var left = some;
    while (left.take(last.size - if (left.start < last.size) left.start else @mod(left.start, last.size))) |run| {
        const start = at(first, axes, run.start);
        inline for (api.System.matrices, last.strides, tables) |name, stride, *table| {
            var address = @field(start, name).data;
            if (address != 0) for (table[@intCast(run.start - some.start)..][0..@intCast(run.len())]) |*entry| {
                entry.* = address;
                address = matrix.offset(address, stride);
            };
        }
    }
}
