//! The register of tuning numbers: those that trade one cost against another. None can make a result wrong.
//!
//! Each lies beside its reader, in a struct `Tuning` with a variable `tuning`. A name ends in what it counts,
//! and one that begins with `unit_` is for the matrix units. A struct with a function `of` follows from the
//! hardware. To try other values without building, set for example _PYSME_TUNING="thin_side=16,few_rows=64".
const std = @import("std");
const Hardware = @import("../engine/profile.zig").Hardware;

const owners = .{
    @import("../runtime/Worker.zig"),
    @import("../engine/profile.zig"),
    @import("../engine/Shape.zig"),
    @import("../engine/Cut.zig"),
    @import("../engine/staging.zig"),
    @import("../engine/choice.zig"),
    @import("../engine/cores.zig"),
    @import("../engine/cores/time.zig"),
    @import("../engine/cores/cut.zig"),
    @import("../engine/cores/pace.zig"),
    @import("../engine/units.zig"),
    @import("../engine/units/time.zig"),
    @import("../engine/units/blocks.zig"),
    @import("../product/Plan.zig"),
    @import("../product/regroup.zig"),
    @import("../product/sinks/Truth.zig"),
    @import("../ops/sharing/Schedule.zig"),
    @import("../ops/matmul/sharing.zig"),
    @import("../ops/matmul/Team.zig"),
    @import("../ops/matmul/Split.zig"),
    @import("../ops/matmul/gram.zig"),
    @import("../ops/matmul/three_products.zig"),
    @import("../ops/matmul/real_by_complex.zig"),
    @import("../ops/level3/triangular.zig"),
    @import("../ops/level3/Leaf.zig"),
    @import("../ops/linalg/Tools.zig"),
    @import("../ops/linalg/Stack.zig"),
    @import("../ops/spectral/Method.zig"),
};

pub const Number = struct { name: []const u8, value: *i64 };

pub const all: []const Number = list: {
    var list: []const Number = &.{};
    for (owners) |owner| for (std.meta.fieldNames(owner.Tuning)) |name| {
        list = list ++ [_]Number{.{ .name = name, .value = &@field(owner.tuning, name) }};
    };
    break :list list;
};

pub fn reset(hardware: Hardware) void {
    inline for (owners) |owner| owner.tuning = if (@hasDecl(owner.Tuning, "of")) .of(hardware) else .{};
}

pub fn find(name: []const u8) ?*i64 {
    for (all) |number| if (std.ascii.eqlIgnoreCase(name, number.name)) return number.value;
    return null;
}

test "no two numbers share a name" {
    for (all) |number| try std.testing.expectEqual(number.value, find(number.name));
}
