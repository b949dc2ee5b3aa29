//! Stores one triangle of a symmetric product, and copies it to the other.
const Mirror = @This();
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const Section = @import("../sink.zig").Section;
const Store = @import("Store.zig");

pub fn allowance(_: *const Mirror) Shape.Allowance {
    return .{ .sums_in_c = true, .cuts_rows = true, .rewriting = .any };
}

pub fn finish(_: *const Mirror, section: *const Section) void {
    Store.finish(&.{}, section);
    var item: i64 = 0;
    while (item < section.shape.batch) : (item += 1) {
        staging.mirror(section.engine, section.shape.c.item(item), section.rows, section.columns);
    }
}
