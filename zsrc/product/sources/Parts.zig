//! A real operand that is a combination of the real and imaginary parts of a complex view.
const Parts = @This();
const std = @import("std");
const Operand = @import("../../contract/multiply.zig").Operand;
const Engine = @import("../../engine/Engine.zig");
const staging = @import("../../engine/staging.zig");
const matrix = @import("../../matrix.zig");
const Request = @import("../source.zig").Request;

/// An engine of the view's own, complex type.
mover: *const Engine,
/// For the real parts, and for the imaginary ones.
factors: matrix.Factor,

pub fn read(parts: *const Parts, r: *const Request) Operand {
    std.debug.assert(r.view.isContiguous() and !r.view.conjugate and r.access.staged != null);
    const rows, const columns = .{ r.rows.len(), r.columns.len() };
    const block = staging.block(r.view.type.realPart(), rows, columns, r.access.staged.?, r.stage);
    var item: i64 = 0;
    while (item < r.items) : (item += 1) {
        parts.mover.move.take_parts.?(&.of(rows, columns, r.corner().item(item), block.item(item), parts.factors));
    }
    return .of(r.side, block, r.access.state, r.panels);
}
