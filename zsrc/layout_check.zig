//! Prints a C file that compiles only if the Zig structs and enums agree with the C headers, field
//! by field. `zig build test` compiles it.
const std = @import("std");
const Tuning = @import("Tuning.zig");
const api = @import("api.zig");
const kernel = @import("kernel.zig");
const matrix = @import("matrix.zig");

const structs = .{
    .{ matrix.Matrix, "pysme_matrix" },        .{ matrix.Axis, "_pysme_axis" },                 .{ api.Product, "pysme_product" },
    .{ api.Options, "pysme_options" },         .{ api.Plan, "pysme_plan" },                     .{ kernel.Operand, "kernel_operand" },
    .{ kernel.Ahead, "kernel_ahead" },         .{ kernel.Block, "kernel_block" },               .{ kernel.View, "kernel_view" },
    .{ kernel.Copy, "kernel_copy" },           .{ kernel.Store, "kernel_store" },               .{ kernel.Triangle, "kernel_triangle" },
    .{ Tuning.Kernel, "kernel_tuning" },       .{ kernel.Descriptor, "kernel_descriptor" },     .{ kernel.Narrow, "kernel_narrow" },
    .{ kernel.Layer, "kernel_layer" },         .{ api.Layer, "pysme_layer" },                   .{ api.Weights, "pysme_weights" },
    .{ kernel.Panel, "kernel_panel" },         .{ kernel.Substitution, "kernel_substitution" }, .{ kernel.Swaps, "kernel_swaps" },
    .{ kernel.Items, "kernel_items" },         .{ kernel.Systems, "kernel_systems" },           .{ api.System, "_pysme_system" },
    .{ api.SystemAxis, "_pysme_system_axis" }, .{ api.Failure, "_pysme_failure" },              .{ kernel.Term, "kernel_term" },
    .{ kernel.Terms, "kernel_terms" },
};

/// Each with the prefix of its names in C.
const enums = .{
    .{ matrix.Type, "PYSME_" },            .{ matrix.Structure, "PYSME_" }, .{ api.Status, "PYSME_" },    .{ kernel.Side, "SIDE_" },
    .{ kernel.State, "OPERAND_" },         .{ kernel.Region, "REGION_" },   .{ kernel.Start, "START_" },  .{ matrix.Storage, "PYSME_STORE_" },
    .{ matrix.Activation, "PYSME_" },      .{ kernel.Method, "METHOD_" },   .{ api.Goal, "PYSME_GOAL_" }, .{ api.Mode, "_PYSME_" },
    .{ api.Scrutiny, "_PYSME_SCRUTINY_" }, .{ api.Verdict, "_PYSME_" },
};

pub fn main(init: std.process.Init) !void {
    var buffer: [4096]u8 = undefined;
    var file: std.Io.File.Writer = .initStreaming(.stdout(), init.io, &buffer);
    const out = &file.interface;
    try out.writeAll("#include <stddef.h>\n#include \"kernel.h\"\n#include \"pysme_private.h\"\n");
    inline for (structs) |pair| {
        const T, const name = pair;
        try out.print("static_assert(sizeof({s}) == {d});\n", .{ name, @sizeOf(T) });
        inline for (comptime std.meta.fieldNames(T)) |field| {
            try out.print("static_assert(offsetof({s}, {s}) == {d});\n", .{ name, field, @offsetOf(T, field) });
            try out.print("static_assert(sizeof((({s} *)0)->{s}) == {d});\n", .{ name, field, @sizeOf(@FieldType(T, field)) });
        }
    }
    inline for (enums) |pair| {
        const info = @typeInfo(pair[0]).@"enum";
        inline for (info.field_names, info.field_values) |name, value| {
            var upper: [name.len]u8 = undefined;
            try out.print("static_assert({s}{s} == {d});\n", .{ pair[1], std.ascii.upperString(&upper, name), value });
        }
    }
    try out.flush();
}
