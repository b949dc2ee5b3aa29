//! A product of bools. The sums count true terms, and an element is true if it has any.
const Truth = @This();
const std = @import("std");
const Shape = @import("../../engine/Shape.zig");
const Section = @import("../sink.zig").Section;
const Store = @import("Store.zig");

pub const Tuning = struct {
    /// How many steps are taken between looks at whether a whole section is true, and so finished.
    truth_depth: i64 = 256,
};
pub var tuning: Tuning = .{};

pub fn allowance(_: *const Truth) Shape.Allowance {
    return .{ .cuts_rows = true, .rewriting = .any, .check_depth = std.math.lossyCast(i32, tuning.truth_depth) };
}

pub fn finish(_: *const Truth, section: *const Section) void {
    Store.finish(&.{}, section);
}

pub fn isDecided(_: *const Truth, section: *const Section) bool {
    for (0..@intCast(section.shape.batch)) |item| for (0..@intCast(section.rows.len())) |row| {
        const counts: [*]const u32 = @ptrFromInt(section.sums.?.item(@intCast(item)).at(@intCast(row), 0).data);
        if (std.mem.findScalar(u32, counts[0..@intCast(section.columns.len())], 0) != null) return false;
    };
    return true;
}
