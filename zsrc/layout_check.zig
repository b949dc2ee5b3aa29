//! Prints a C file that compiles only if the Zig structs and enums agree with the C headers, field
//! by field. `zig build test` compiles it.
const std = @import("std");
const api = @import("api/types.zig");
const kernel = @import("contract/kernel.zig");
const matrix = @import("matrix.zig");
const Axis = @import("runtime/axes.zig").Axis;

const structs = .{
    .{ matrix.Matrix, "pysme_matrix" },
    .{ Axis(3), "_pysme_axis" },
    .{ api.Product, "pysme_product" },
    .{ api.Options, "pysme_options" },
    .{ api.Plan, "pysme_plan" },
    .{ api.Layer, "pysme_layer" },
    .{ api.Weights, "pysme_weights" },
    .{ api.Quantisation, "pysme_quantisation" },
    .{ api.Layout, "_pysme_layout" },
    .{ api.Search, "pysme_search" },
    .{ api.System, "_pysme_system" },
    .{ api.Decomposition, "_pysme_decomposition" },
    .{ api.Wanted, "_pysme_wanted" },
    .{ api.Findings, "_pysme_findings" },
    .{ api.SystemAxis, "_pysme_system_axis" },
    .{ api.Failure, "_pysme_failure" },
    .{ api.Explanation, "_pysme_explanation" },
    .{ api.FortranRoutine, "_pysme_routine" },
    .{ api.Arguments, "_pysme_arguments" },
    .{ @import("runtime/pool.zig").Host, "_pysme_host" },
    .{ kernel.Kernel, "kernel" },
    .{ kernel.multiply.Operand, "kernel_operand" },
    .{ kernel.multiply.Ahead, "kernel_ahead" },
    .{ kernel.multiply.Pace, "kernel_pace" },
    .{ kernel.multiply.Block, "kernel_block" },
    .{ kernel.multiply.Multiplier, "kernel_multiplier" },
    .{ kernel.move.View, "kernel_view" },
    .{ kernel.move.Copy, "kernel_copy" },
    .{ kernel.move.Parts, "kernel_parts" },
    .{ kernel.move.Narrow, "kernel_narrow" },
    .{ kernel.move.Mover, "kernel_mover" },
    .{ kernel.finish.Store, "kernel_store" },
    .{ kernel.finish.Layer, "kernel_layer" },
    .{ kernel.finish.Finisher, "kernel_finisher" },
    .{ kernel.factor.Triangle, "kernel_triangle" },
    .{ kernel.factor.Panel, "kernel_panel" },
    .{ kernel.factor.Substitution, "kernel_substitution" },
    .{ kernel.factor.Swaps, "kernel_swaps" },
    .{ kernel.factor.Items, "kernel_items" },
    .{ kernel.factor.Systems, "kernel_systems" },
    .{ kernel.factor.Factorer, "kernel_factorer" },
    .{ kernel.decompose.Chase, "kernel_chase" },
    .{ kernel.decompose.Secular, "kernel_secular" },
    .{ kernel.decompose.Spectra, "kernel_spectra" },
    .{ kernel.decompose.Decomposer, "kernel_decomposer" },
    .{ kernel.search.Sketch, "kernel_sketch" },
    .{ kernel.search.Measure, "kernel_measure" },
    .{ kernel.search.Searcher, "kernel_searcher" },
};

/// Each with the prefix of its names in C.
const enums = .{
    .{ matrix.Type, "PYSME_" },
    .{ matrix.Structure, "PYSME_" },
    .{ matrix.Storage, "PYSME_STORE_" },
    .{ matrix.Activation, "PYSME_" },
    .{ matrix.Metric, "PYSME_" },
    .{ api.Status, "PYSME_" },
    .{ api.Goal, "PYSME_GOAL_" },
    .{ api.Decomposition.Goal, "_PYSME_FIND_" },
    .{ api.Decomposition.Pencil, "_PYSME_PENCIL_" },
    .{ api.Mode, "_PYSME_" },
    .{ api.Scrutiny, "_PYSME_SCRUTINY_" },
    .{ api.Verdict, "_PYSME_" },
    .{ api.Routine, "_PYSME_" },
    .{ api.Depth, "_PYSME_DEPTH_" },
    .{ kernel.multiply.Side, "SIDE_" },
    .{ kernel.multiply.State, "OPERAND_" },
    .{ kernel.multiply.Region, "REGION_" },
    .{ kernel.multiply.Start, "START_" },
    .{ kernel.factor.Method, "METHOD_" },
    .{ kernel.decompose.SecularStep, "SECULAR_" },
};

pub fn main(init: std.process.Init) !void {
    var buffer: [4096]u8 = undefined;
    var file: std.Io.File.Writer = .initStreaming(.stdout(), init.io, &buffer);
    const out = &file.interface;
    try out.writeAll("#include <stddef.h>\n#include \"../kernels/contract/kernel.h\"\n");
    try out.writeAll("#include \"pysme_private.h\"\n");
    try out.print("static_assert(_PYSME_FORTRAN_ROUTINES == {d});\n", .{@import("fortran/table.zig").routines.len});
    inline for (structs) |pair| {
        const T, const name = pair;
        try out.print("static_assert(sizeof({s}) == {d});\n", .{ name, @sizeOf(T) });
        inline for (comptime std.meta.fieldNames(T)) |field| {
            try out.print("static_assert(offsetof({s}, {s}) == {d});\n", .{ name, field, @offsetOf(T, field) });
            try out.print(
                "static_assert(sizeof((({s} *)0)->{s}) == {d});\n",
                .{ name, field, @sizeOf(@FieldType(T, field)) },
            );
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
