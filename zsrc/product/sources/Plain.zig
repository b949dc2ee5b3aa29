//! The elements that the view shows. A block that the kernel cannot take as it lies is staged.
const Plain = @This();
const Operand = @import("../../contract/multiply.zig").Operand;
const staging = @import("../../engine/staging.zig");
const Request = @import("../source.zig").Request;

pub inline fn read(_: *const Plain, r: *const Request) Operand {
    const block = if (r.access.staged) |order|
        staging.stage(r.engine, r.view.*, r.items, .{ r.rows, r.columns }, order, r.stage)
    else
        r.corner();
    return .of(r.side, block, r.access.state, r.panels);
}
