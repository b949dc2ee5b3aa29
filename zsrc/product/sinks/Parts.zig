//! Spreads real sums over the real and imaginary parts of one complex, row-major C.
const Parts = @This();
const std = @import("std");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const matrix = @import("../../matrix.zig");
const Section = @import("../sink.zig").Section;

/// An engine of C's own, complex type.
finisher: *const Engine,
/// For the real parts, and for the imaginary ones.
factors: matrix.Factor,
/// Whether they are added to what C holds, which is otherwise never read.
adds: bool,

pub fn allowance(_: *const Parts) Shape.Allowance {
    return .{ .cuts_rows = true };
}

pub fn finish(parts: *const Parts, section: *const Section) void {
    std.debug.assert(section.shape.batch == 1 and section.shape.c.isRowMajor());
    const rows, const columns = .{ section.rows.len(), section.columns.len() };
    parts.finisher.finish.put_parts.?(&.of(rows, columns, section.corner(), section.sums.?, parts.factors), parts.adds);
}
