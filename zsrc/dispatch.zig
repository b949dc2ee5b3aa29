//! From a CPU's features, and a pair of element types, to a kernel of the catalog.
const std = @import("std");
const builtin = @import("builtin");
const options = @import("options");
const catalog = @import("catalog.zig");
const kernel = @import("kernel.zig");
const Type = @import("matrix.zig").Type;
const Features = @import("runtime/features.zig").Features;
const Kernel = kernel.Kernel;

pub const Backend = catalog.Backend;
pub const selection: catalog.Selection = .{ .arch = builtin.cpu.arch, .backends = options.backends, .types = options.types };

pub fn runs(backend: Backend, features: Features) bool {
    return selection.hasBackend(backend) and features.supersetOf(backend.needs());
}

/// One kernel that was compiled.
const Entry = struct {
    row: catalog.Row,
    name: [:0]const u8,
    describe: *const fn (*kernel.Descriptor) callconv(.c) void,
};

pub const entries: []const Entry = list: {
    @setEvalBranchQuota(1_000_000);
    var list: []const Entry = &.{};
    for (catalog.rows) |row| for (row.variants) |variant| {
        if (!selection.hasBackend(row.backend) or !selection.hasVariant(variant)) continue;
        const extension = if (row.extension) |e| "_" ++ e.name else "";
        const name = @tagName(row.backend) ++ extension ++ "_" ++ @tagName(variant);
        const describe = @extern(@FieldType(Entry, "describe"), .{ .name = "pysme_kernel_" ++ name });
        list = list ++ [_]Entry{.{ .row = row, .name = name, .describe = describe }};
    };
    break :list list;
};

/// By entry. A kernel never moves, so a packed matrix can point to its own.
var kernels: [entries.len]Kernel = undefined;

/// Null if the CPU cannot run it.
pub fn load(index: usize, features: Features) ?*Kernel {
    const entry = &entries[index];
    if (!runs(entry.row.backend, features)) return null;
    if (entry.row.extension) |extension| if (extension.needs) |feature| if (!features.contains(feature)) return null;
    const loaded = &kernels[index];
    loaded.* = .{ .backend = @tagName(entry.row.backend), .name = entry.name, .descriptor = undefined, .core = loaded };
    entry.describe(&loaded.descriptor);
    return loaded;
}

/// How a caller wants floats to be summed.
pub const Sums = enum { usual, in_f16_if_faster, reproducible };

/// The kernels of one backend, and of the core beside it for the types that a matrix unit lacks.
pub const Table = struct {
    by_types: std.EnumArray(Type, std.EnumArray(Type, ?*const Kernel)) = .initFill(.initFill(null)),
    /// Of a floating type, the fastest whose sums are chains.
    chains: std.EnumArray(Type, ?*const Kernel) = .initFill(null),
    /// Never the core's beside a unit, which is faster at float32 sums than the core is at these.
    f16_sums: ?*const Kernel = null,

    pub inline fn find(table: *const Table, a: Type, b: Type, sums: Sums) ?*const Kernel {
        if (sums == .reproducible and a == b and a.isFloat()) return table.chains.getPtrConst(a).*;
        if (sums == .in_f16_if_faster and a == .f16 and b == .f16 and table.f16_sums != null) return table.f16_sums;
        return table.by_types.getPtrConst(a).getPtrConst(b).*;
    }

    pub fn fill(table: *Table, backend: Backend, features: Features) void {
        table.* = .{};
        table.add(backend.onCore(), features);
        if (backend == backend.onCore()) return;
        const core_f16_sums = table.f16_sums;
        table.add(backend, features);
        if (core_f16_sums == null or table.f16_sums == core_f16_sums) table.f16_sums = null;
    }

    /// Last row first, so that earlier rows replace later ones.
    fn add(table: *Table, backend: Backend, features: Features) void {
        var index = entries.len;
        while (index > 0) {
            index -= 1;
            if (entries[index].row.backend != backend) continue;
            const added = load(index, features) orelse continue;
            const d = &added.descriptor;
            const sums_in_f16 = d.sum_type == .f16;
            if (d.on_matrix_unit) added.core = (table.find(d.a_type, d.b_type, if (sums_in_f16) .in_f16_if_faster else .usual) orelse continue).core;
            if (sums_in_f16) table.f16_sums = added else table.put(added);
            if (d.is_chain) table.chains.set(d.a_type, added);
        }
    }

    fn put(table: *Table, added: *const Kernel) void {
        for (std.enums.values(Type)) |a| for (std.enums.values(Type)) |b| {
            if (added.takes(a, b)) table.by_types.getPtr(a).set(b, added);
        };
    }
};
