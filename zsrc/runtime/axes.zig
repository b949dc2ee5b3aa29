//! The batch axes of a stack, outermost first.
const std = @import("std");

/// Its length, and the stride in bytes of each of so many matrices along it.
pub fn Axis(comptime matrices: usize) type {
    return extern struct {
        size: i64,
        strides: [matrices]i64,

        /// Whether every matrix runs on from the end of `inner` to the next step of `outer`.
        pub fn continues(outer: @This(), inner: @This()) bool {
            for (outer.strides, inner.strides) |long, short| if (long != inner.size *% short) return false;
            return true;
        }
    };
}

pub fn items(axes: anytype) i64 {
    var count: i64 = 1;
    for (axes) |axis| count *= axis.size;
    return count;
}

/// Drops axes of one item, and joins each to the next where it continues that. Items keep their order.
pub fn join(axes: anytype) @TypeOf(axes) {
    var kept: usize = 0;
    for (axes) |axis| {
        if (axis.size == 1) continue;
        const joins = kept > 0 and axes[kept - 1].continues(axis);
        const size = if (joins) axes[kept - 1].size * axis.size else axis.size;
        kept += @intFromBool(!joins);
        axes[kept - 1] = .{ .size = size, .strides = axis.strides };
    }
    return axes[0..kept];
}

/// How far the matrices of an item lie from those of the first. The last axis counts fastest.
pub fn offsets(axes: anytype, item: i64) @FieldType(@TypeOf(axes[0]), "strides") {
    var found: @FieldType(@TypeOf(axes[0]), "strides") = @splat(0);
    var rest: u64 = @intCast(item);
    var index = axes.len;
    while (rest > 0) : (index -= 1) {
        const size: u64 = @intCast(axes[index - 1].size);
        // A division costs more than a small item does, and the outermost axis needs none.
        const place: i64 = @intCast(if (rest < size) rest else rest % size);
        rest = if (rest < size) 0 else rest / size;
        for (&found, axes[index - 1].strides) |*offset, stride| offset.* +%= place *% stride;
    }
    return found;
}

test "joined axes hold the same items in the same order" {
    const given = [_]Axis(2){
        .{ .size = 2, .strides = .{ 7, 0 } },
        .{ .size = 3, .strides = .{ 40, 4 } },
        .{ .size = 1, .strides = .{ 5, 5 } },
        .{ .size = 4, .strides = .{ 10, 1 } },
    };
    var room = given;
    const joined = join(@as([]Axis(2), &room));
    try std.testing.expectEqual(2, joined.len);
    try std.testing.expectEqual(24, items(joined));
    for (0..24) |item| try std.testing.expectEqual(offsets(&given, @intCast(item)), offsets(joined, @intCast(item)));
}
