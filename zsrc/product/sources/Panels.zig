//! A B that was packed ahead of time: for each chunk of `kc` rows, the panels of all the columns.
const Panels = @This();
const std = @import("std");
const contract = @import("../../contract/multiply.zig");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const matrix = @import("../../matrix.zig");
const Request = @import("../source.zig").Request;

/// The only one that can read them.
engine: *const Engine,
data: usize,
kc: i64,
chunk_bytes: i64,

pub fn describe(b: *const Panels, shape: *Shape) void {
    shape.b_form = .panels;
    shape.b_depth = b.kc;
    if (shape.order == .free) shape.order = .by_depth;
}

pub fn address(b: *const Panels, depth: matrix.Range, column: i64) usize {
    const d = &b.engine.multiply;
    std.debug.assert(depth.len() <= b.kc and @mod(column, d.nr) == 0);
    const chunk = @divExact(depth.start, b.kc) * b.chunk_bytes;
    return matrix.offset(b.data, chunk + d.packed_bytes(.b, column, depth.len()));
}

pub fn read(b: *const Panels, r: *const Request) contract.Operand {
    std.debug.assert(r.engine == b.engine and r.side == .b);
    return .of(.b, r.view.*, .@"packed", b.address(r.rows, r.columns.start));
}

pub fn ahead(b: *const Panels, r: *const Request) contract.Ahead {
    const bytes = b.engine.multiply.packed_bytes(.b, r.columns.len(), r.rows.len());
    return .{ .data = b.address(r.rows, r.columns.start), .lines = 1, .bytes = bytes };
}
