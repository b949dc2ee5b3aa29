//! From a CPU's features, and a pair of element types, to an engine with a kernel of the catalog.
const std = @import("std");
const builtin = @import("builtin");
const options = @import("options");
const catalog = @import("../catalog.zig");
const Kernel = @import("../contract/kernel.zig").Kernel;
const Type = @import("../matrix.zig").Type;
const cpu = @import("../runtime/cpu.zig");
const Topology = @import("../runtime/topology.zig").Topology;
const Engine = @import("Engine.zig");
const choice = @import("choice.zig");
const cores = @import("cores.zig");
const units = @import("units.zig");

pub const Backend = catalog.Backend;
pub const selection: catalog.Selection = .{
    .arch = builtin.cpu.arch,
    .backends = options.backends,
    .types = options.types,
};

pub fn runs(backend: Backend, features: cpu.Features) bool {
    return selection.hasBackend(backend) and features.supersetOf(backend.needs());
}

/// One kernel that was compiled.
pub const Compiled = struct {
    row: catalog.Row,
    variant: catalog.Variant,
    name: [:0]const u8,
    describe: *const fn (*Kernel) callconv(.c) void,

    pub fn runsOn(kernel: Compiled, features: cpu.Features) bool {
        const needed = if (kernel.row.extension) |extension| extension.needs else null;
        return runs(kernel.row.backend, features) and (needed == null or features.contains(needed.?));
    }
};

pub const compiled: []const Compiled = list: {
    @setEvalBranchQuota(1_000_000);
    var list: []const Compiled = &.{};
    for (catalog.rows) |row| for (row.variants) |variant| {
        if (!selection.hasBackend(row.backend) or !selection.hasVariant(variant)) continue;
        const extension = if (row.extension) |e| "_" ++ e.name else "";
        const name = @tagName(row.backend) ++ extension ++ "_" ++ @tagName(variant);
        const describe = @extern(@FieldType(Compiled, "describe"), .{ .name = "pysme_kernel_" ++ name });
        list = list ++ [_]Compiled{.{ .row = row, .variant = variant, .name = name, .describe = describe }};
    };
    break :list list;
};

/// One for each compiled kernel. An engine never moves, so a packed matrix can point to its own.
var engines: [compiled.len]Engine = undefined;

/// The engines of one backend, and of the cores beside it for the types that a matrix unit lacks.
var chosen: struct {
    by_types: std.EnumArray(Type, std.EnumArray(Type, ?*const Engine)) = .initFill(.initFill(null)),
    /// Of a floating type, the fastest whose sums are chains.
    chains: std.EnumArray(Type, ?*const Engine) = .initFill(null),
    /// Never the cores' beside a unit, which is faster at float32 sums than they are at these.
    f16_sums: ?*const Engine = null,
    /// For weights that are multiplied by rounded activations.
    rounding: ?*const Engine = null,
    /// The length of the streaming vectors for which the units' tiles were sized, or 0.
    svl_bytes: i64 = 0,
} = .{};

/// How a caller wants floats to be summed.
pub const Sums = enum { usual, in_f16_if_faster, reproducible, of_rounded };

/// A Linux thread can change the length of its streaming vectors, and can then use no unit.
pub inline fn threadCanUseUnits() bool {
    return chosen.svl_bytes == 0 or cpu.streamingVectorBytes() == chosen.svl_bytes;
}

/// The fastest for these types that the calling thread can run.
pub inline fn find(a: Type, b: Type, sums: Sums) error{BadType}!*const Engine {
    const found = lookUp(a, b, sums) orelse return error.BadType;
    return if (threadCanUseUnits()) found else found.core;
}

/// The cores' engine for a type that some engine has been found for.
pub fn coreFor(element: Type) *const Engine {
    return lookUp(element, element, .usual).?.core;
}

inline fn lookUp(a: Type, b: Type, sums: Sums) ?*const Engine {
    if (sums == .of_rounded) return chosen.rounding;
    if (sums == .reproducible and a == b and a.isFloat()) return chosen.chains.getPtrConst(a).*;
    if (sums == .in_f16_if_faster and a == .f16 and b == .f16 and chosen.f16_sums != null) return chosen.f16_sums;
    return chosen.by_types.getPtrConst(a).getPtrConst(b).*;
}

/// Call once the tuning is final.
pub fn fill(backend: Backend, features: cpu.Features, svl_bytes: i64, topology: *const Topology) void {
    chosen = .{ .svl_bytes = svl_bytes };
    add(backend.onCore(), features, topology);
    if (backend == backend.onCore()) return;
    const core_f16_sums = chosen.f16_sums;
    add(backend, features, topology);
    if (core_f16_sums == null or chosen.f16_sums == core_f16_sums) chosen.f16_sums = null;
}

/// Last row first, so that earlier rows replace later ones. Rounding kernels come after all that they may need.
fn add(backend: Backend, features: cpu.Features, topology: *const Topology) void {
    for ([_]bool{ false, true }) |rounds| for (0..compiled.len) |count| {
        const index = compiled.len - 1 - count;
        if ((compiled[index].variant == .rounding) != rounds) continue;
        if (compiled[index].row.backend != backend or !compiled[index].runsOn(features)) continue;
        const added = load(index, topology) orelse continue;
        if (rounds) {
            chosen.rounding = added;
            continue;
        }
        if (added.multiply.is_chain) chosen.chains.set(added.multiply.a_type, added);
        if (added.multiply.sum_type == .f16) chosen.f16_sums = added else {
            for (std.enums.values(Type)) |a| for (std.enums.values(Type)) |b| {
                if (added.takes(a, b)) chosen.by_types.getPtr(a).set(b, added);
            };
        }
    };
}

/// Null for a matrix unit's kernel that does not suit its vectors, or if the cores have none of its type.
fn load(index: usize, topology: *const Topology) ?*const Engine {
    const source, const engine = .{ &compiled[index], &engines[index] };
    var kernel: Kernel = .{};
    source.describe(&kernel);
    const d = &kernel.multiply;
    const is_core = source.row.backend == source.row.backend.onCore();
    if (d.block == null) return null;
    const rounds = source.variant == .rounding;
    const sums: Sums = if (rounds) .of_rounded else if (d.sum_type == .f16) .in_f16_if_faster else .usual;
    const core = if (is_core) engine else (lookUp(d.a_type, d.b_type, sums) orelse return null).core;
    if (!is_core or rounds) {
        const lender = if (is_core) coreFor(.f32) else core;
        inline for (.{ "move", "finish", "factor", "decompose", "search" }) |part| {
            @field(kernel, part) = @field(lender, part);
        }
        source.describe(&kernel);
    }
    engine.* = .{
        .kind = if (is_core) .cores else .units,
        .backend = @tagName(source.row.backend),
        .name = source.name,
        .core = core,
        .traits = if (is_core) cores.traits(d, topology.fastCpus()) else units.traits(d, topology.units),
        .multiply = kernel.multiply,
        .move = kernel.move,
        .finish = kernel.finish,
        .factor = kernel.factor,
        .decompose = kernel.decompose,
        .search = kernel.search,
    };
    if (!is_core) choice.addLimits(&engine.traits, core);
    return engine;
}
