//! A source hands the kernel one block of an operand at a time. Each kind is a struct in sources/.
const contract = @import("../contract/multiply.zig");
const Engine = @import("../engine/Engine.zig");
const Access = @import("../engine/Cut.zig").Access;
const Shape = @import("../engine/Shape.zig");
const staging = @import("../engine/staging.zig");
const matrix = @import("../matrix.zig");
const Range = matrix.Range;

/// One block of an operand.
pub const Request = struct {
    engine: *const Engine,
    side: contract.Side,
    access: Access,
    /// The whole operand, as the shape has it.
    view: *const matrix.Matrix,
    items: i64,
    rows: Range,
    columns: Range,
    /// Room for `stageBytes` for each item, if the operand is staged.
    stage: usize = 0,
    /// Room for the block's panels, if it is to be packed.
    panels: usize = 0,
    /// Lasts until the kernel returns, for anything that the operand must point to.
    note: *align(8) [128]u8 = undefined,

    pub fn corner(request: *const Request) matrix.Matrix {
        return request.view.at(request.rows.start, request.columns.start);
    }
};

pub const Source = union(enum) {
    plain: @import("sources/Plain.zig"),
    panels: @import("sources/Panels.zig"),
    narrow: @import("sources/Narrow.zig"),
    parts: @import("sources/Parts.zig"),

    /// Says in the shape how B reaches a kernel, if that is not from its view.
    pub fn describe(source: *const Source, shape: *Shape) void {
        switch (source.*) {
            inline else => |*own| if (@hasDecl(@TypeOf(own.*), "describe")) own.describe(shape),
        }
    }

    /// Makes the block ready, as its access says.
    pub inline fn read(source: *const Source, request: *const Request) contract.Operand {
        return switch (source.*) {
            inline else => |*own| own.read(request),
        };
    }

    /// The memory that `read` would touch, for the kernel to prefetch.
    pub fn ahead(source: *const Source, request: *const Request) contract.Ahead {
        switch (source.*) {
            inline else => |*own| if (@hasDecl(@TypeOf(own.*), "ahead")) return own.ahead(request),
        }
        return .of(request.corner(), request.rows.len(), request.columns.len());
    }

    /// For one item of a staged block, whose elements then have the given type.
    pub fn stageBytes(source: *const Source, element: matrix.Type, rows: i64, columns: i64) i64 {
        switch (source.*) {
            inline else => |own| if (@hasDecl(@TypeOf(own), "stageBytes")) {
                return @TypeOf(own).stageBytes(element, rows, columns);
            },
        }
        return staging.bytes(element, rows, columns);
    }
};
