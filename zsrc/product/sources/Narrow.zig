//! A B of narrow weights. They are widened in registers, or into panels, or by a core into a staged block.
//! All three make the same values.
const Narrow = @This();
const std = @import("std");
const Weights = @import("../../contract/move.zig").Narrow;
const contract = @import("../../contract/multiply.zig");
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const matrix = @import("../../matrix.zig");
const Request = @import("../source.zig").Request;

weights: *const Weights,
/// Whether they meet a rounding kernel, which widens nothing, and takes a whole run as one block.
is_for_rounding: bool = false,

pub fn describe(b: *const Narrow, shape: *Shape) void {
    shape.b_form = if (b.weights.suits_unit or b.is_for_rounding) .narrow else .awkward_narrow;
    if (b.is_for_rounding) shape.b_depth = @min(shape.k, Shape.run_depth);
    shape.b_bits = @intCast(b.weights.storage.bits());
    // This gives a row the same bits in any batch, whichever way is taken, and on either engine.
    shape.order = .runs;
}

pub fn read(b: *const Narrow, r: *const Request) contract.Operand {
    std.debug.assert(r.side == .b);
    if (r.access.staged != null) {
        return .of(.b, staging.expand(r.engine, b.weights, r.rows, r.columns, r.stage), .to_pack, r.panels);
    }
    const corner: *Weights = @ptrCast(r.note);
    corner.* = b.weights.at(r.rows.start, r.columns.start);
    if (r.access.state == .in_place) return .of(.b, .dense(@intFromPtr(corner), r.view.type, 0, 0), .in_place, 0);
    r.engine.move.pack_narrow.?(corner, r.columns.len(), r.rows.len(), r.panels);
    return .of(.b, r.view.*, .@"packed", r.panels);
}

pub fn ahead(b: *const Narrow, r: *const Request) contract.Ahead {
    return .{
        .data = b.weights.address(r.rows.start, r.columns.start),
        .stride = b.weights.panel_bytes,
        .lines = @divCeil(r.columns.len(), Weights.lanes),
        .bytes = Weights.rowOffset(b.weights.storage, r.rows.len()),
    };
}

pub fn stageBytes(element: matrix.Type, rows: i64, columns: i64) i64 {
    return staging.expandedBlock(element, rows, columns, 0).batch_stride;
}
