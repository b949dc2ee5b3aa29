//! Where a product runs, for one pair of types: on the cores' vectors, or on the matrix units.
//! It holds a kernel, and answers every question whose answer depends on that hardware.
const Engine = @This();
const contract = @import("../contract/kernel.zig");
const matrix = @import("../matrix.zig");
const Worker = @import("../runtime/Worker.zig");
const Cut = @import("Cut.zig");
const Shape = @import("Shape.zig");
const cores = @import("cores.zig");
const units = @import("units.zig");
const Entry = contract.multiply.Entry;

pub const Kind = enum(u8) { cores, units };

/// What the operations need to know of an engine, beside its kernel.
pub const Traits = struct {
    /// How many threads can use it at once.
    count: i64,
    /// How many of those are outside the efficiency clusters.
    fast_count: i64,
    /// The time of one multiply-add when nothing else is in the way.
    mac_ns: f64,
    /// The work that repays one more worker.
    worker_ns: f64,
    /// The share of the remaining work that one round of tasks takes.
    round_percent: i64,
    /// With no side longer than this, planning blocks would rival the arithmetic.
    direct_side: i64,
    /// How much of an operand stays in the cache from which it multiplies.
    cache_bytes: i64,
    /// With fewer multiply-adds, the cores are done before this engine has begun.
    least_macs: i64 = 0,
    /// With fewer multiply-adds, the cores would have only one thread to set against this engine.
    unrivalled_macs: i64 = 0,
};

kind: Kind,
backend: [:0]const u8,
name: [:0]const u8,
/// The engine itself, unless it is the units. Then it is the cores beside them.
core: *const Engine,
traits: Traits,
multiply: contract.multiply.Multiplier,
move: contract.move.Mover,
finish: contract.finish.Finisher,
factor: contract.factor.Factorer,
decompose: contract.decompose.Decomposer,
search: contract.search.Searcher,

fn Rules(comptime kind: Kind) type {
    return if (kind == .cores) cores else units;
}

pub fn takes(e: *const Engine, a: matrix.Type, b: matrix.Type) bool {
    return e.multiply.a_type == a.withSign() and e.multiply.b_type == b.withSign();
}

/// The type in which an operand of the given one reaches the kernel.
pub fn receives(e: *const Engine, operand: matrix.Type) matrix.Type {
    return if (operand.withSign() == e.multiply.a_type) operand else e.multiply.a_type;
}

/// Whether an operand must change its type on the way to the kernel.
pub inline fn converts(e: *const Engine, s: *const Shape) bool {
    return !e.takes(s.a.type, s.b.type);
}

/// Whether the kernel makes the panels of a B of this form itself.
pub fn packsNarrow(e: *const Engine, form: Shape.Form) bool {
    return e.move.pack_narrow != null and (form == .narrow or e.kind == .cores);
}

/// Must come before a thread calls the kernel.
pub inline fn enter(e: *const Engine, worker: Worker) void {
    if (e.kind == .units) worker.holdSignals();
}

/// The time of bare arithmetic.
pub fn arithmeticNs(e: *const Engine, macs: i64) f64 {
    return matrix.real(macs) * e.traits.mac_ns;
}

/// The time that a core takes to move elements that are not in its L1.
pub fn movingNs(e: *const Engine, elements: i64) f64 {
    return cores.time.moving(e.core, matrix.real(elements));
}

/// The cost model: an estimate of the time that one thread takes over the whole stack.
pub fn ns(e: *const Engine, s: *const Shape, entry: Entry) f64 {
    return switch (e.kind) {
        inline else => |kind| Rules(kind).time.ns(e, s, entry),
    };
}

/// Threads cut the result on multiples of so many rows and columns.
pub fn grain(e: *const Engine, s: *const Shape, entry: Entry) [2]i64 {
    const columns = if (!s.allowance.cuts_rows) s.n else switch (entry) {
        .gemv_by_rows => Cut.tuning.gemv_grain_columns,
        .gemv_by_dots => if (e.kind == .units) e.multiply.nr else cores.cutting.gemv_lines,
        else => e.multiply.nr,
    };
    return .{ if (entry == .gemv_by_dots) s.m else e.multiply.mr, columns };
}

/// How many threads can usefully share work of `total_ns`. While one finishes its sums on its core, another can
/// have its unit.
pub fn usefulThreads(e: *const Engine, s: *const Shape, total_ns: f64) i64 {
    if (e.kind == .cores) return e.traits.count;
    const on_unit = @max(total_ns - matrix.real(s.items()) * cores.time.finishing(e.core, s), 1);
    const threads = @min(matrix.real(e.traits.count) * total_ns / on_unit + 0.5, matrix.real(e.core.traits.fast_count));
    return @max(@as(i64, @intFromFloat(threads)), e.traits.count);
}

/// Returns the entry that is to multiply, and rewrites the shape into the form that it wants.
pub fn arrange(e: *const Engine, s: *Shape) Entry {
    const usual = @import("usual.zig").arrange(e, s);
    return if (e.kind == .cores) cores.time.improve(e, s, usual) else usual;
}

/// `whole_depth` is more than k if the shape is a piece of a longer one.
pub fn cut(e: *const Engine, s: *const Shape, entry: Entry, whole_depth: i64) Cut {
    return switch (e.kind) {
        inline else => |kind| Rules(kind).cut(e, s, entry, whole_depth),
    };
}

/// Decides the order of work and the prefetching, once the blocks and the items to a call are final.
pub fn setPace(e: *const Engine, s: *const Shape, made: *Cut, items: i64) void {
    switch (e.kind) {
        inline else => |kind| Rules(kind).setPace(e, s, made, items),
    }
}

/// The blocks of a product whose operands are both packed.
pub fn packedBlocks(e: *const Engine, m: i64, n: i64, k: i64) Cut.Blocks {
    const sizes: Cut.Sizes = .of(&e.multiply, m, n, k);
    return sizes.bounded(switch (e.kind) {
        inline else => |kind| Rules(kind).packedBlocks(sizes),
    });
}
