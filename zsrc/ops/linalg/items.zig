//! Where the items of a stack of systems or decompositions lie. They are numbered with the last axis fastest.
const types = @import("types.zig");
const matrix = @import("../../matrix.zig");
const offsets = @import("../../runtime/axes.zig").offsets;
const Range = matrix.Range;

/// An absent matrix has no strides, and so stays absent.
pub fn at(first: anytype, axes: []const types.SystemAxis, item: i64) @TypeOf(first.*) {
    var result = first.*;
    inline for (@TypeOf(first.*).matrices, offsets(axes, item)) |name, offset| {
        @field(result, name).data = matrix.offset(@field(result, name).data, offset);
    }
    return result;
}

/// Fills a table of addresses for each matrix that is present.
pub fn list(first: anytype, axes: []const types.SystemAxis, some: Range, tables: anytype) void {
    const last: types.SystemAxis = if (axes.len > 0) axes[axes.len - 1] else .{ .size = 1, .strides = @splat(0) };
    var left = some;
    while (left.take(last.size - if (left.start < last.size) left.start else @mod(left.start, last.size))) |run| {
        const start = at(first, axes, run.start);
        inline for (@TypeOf(first.*).matrices, last.strides, tables) |name, stride, *table| {
            var address = @field(start, name).data;
            if (address != 0) for (table[@intCast(run.start - some.start)..][0..@intCast(run.len())]) |*entry| {
                entry.* = address;
                address = matrix.offset(address, stride);
            };
        }
    }
}
