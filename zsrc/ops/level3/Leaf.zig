//! One diagonal block of trmm or trsm, whose right-hand sides are shared between workers.
//!
//! Each core packs the triangle for itself: that is sooner done than waiting for another core's
//! copy. Matrix units may turn out to be one and the same, so the caller packs it once for them all.
const Leaf = @This();
const std = @import("std");
const Triangle = @import("../../contract/factor.zig").Triangle;
const Operand = @import("../../contract/multiply.zig").Operand;
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const pool = @import("../../runtime/pool.zig");
const Layout = @import("../../runtime/scratch.zig").Layout;
const Shares = @import("../sharing/Shares.zig");
const diagonal = @import("diagonal.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Tuning = struct {
    /// A triangle is halved down to this order, and further until it fits in the engine's cache.
    leaf_order: i64 = 256,
    /// In a solve, or on a unit, the steps on the diagonal cost as much as this many more rows.
    leaf_overhead_rows: i64 = 128,
    /// Entering a unit is worth this many tiles of right-hand sides.
    unit_leaf_tiles: i64 = 4,
};
pub var tuning: Tuning = .{};

/// Where a triangle is halved decides the bits of a result, so this is the same in every release.
const reproducible_order = 128;

engine: *const Engine,
triangle: Matrix,
sides: Matrix,
order: i64,
solve: bool,
has_ones: bool,
workspace: Workspace,
/// The triangle that the caller has packed for everyone, if it has.
shared: ?Triangle = null,
/// By worker: whether it has packed its own, and if so whether the diagonal needed scales.
own: [pool.max_workers]enum(u8) { none, plain, scaled } = @splat(.none),

/// Offsets into one worker's scratch memory.
const Workspace = struct {
    panels: usize,
    diagonal: usize,
    triangle_stage: usize,
    work: usize,
    sides_stage: usize,
    bytes: i64,

    fn of(e: *const Engine, order: i64) Workspace {
        const d = &e.multiply;
        var layout: Layout = .{};
        return .{
            .panels = layout.add(d.packed_bytes(.a, order, order)),
            .diagonal = layout.add(diagonal.bytes(d.sum_type, order)),
            .work = layout.add(d.packed_bytes(.b, d.nr, order)),
            .sides_stage = layout.add(staging.bytes(d.sum_type, order, width(e))),
            .triangle_stage = layout.add(staging.bytes(d.sum_type, order, order)),
            .bytes = layout.bytes,
        };
    }
};

/// The right-hand sides to a call of the kernel.
fn width(e: *const Engine) i64 {
    return e.multiply.nr * if (e.kind == .units) tuning.unit_leaf_tiles else 1;
}

pub fn largestOrder(e: *const Engine, sums: Shape.Order) i64 {
    if (sums == .runs) return reproducible_order;
    var order = tuning.leaf_order;
    while (order * order * e.multiply.sum_type.bytes() > e.traits.cache_bytes) order = @divFloor(order, 2);
    return @max(order, 4);
}

/// For one thread, and any leaf of a triangle of this order.
pub fn mostScratchBytes(e: *const Engine, order: i64) i64 {
    return Workspace.of(e, @min(order, @max(largestOrder(e, .free), reproducible_order))).bytes;
}

/// Not inlined, so that each level of the recursion takes little stack.
pub noinline fn apply(given: Worker, e: *const Engine, s: *const Shape, rows: Range, solve: bool) Worker.Error!void {
    const order = rows.len();
    std.debug.assert(order >= 1 and order <= largestOrder(e, s.order));
    var leaf: Leaf = .{
        .engine = e,
        .triangle = s.a.at(rows.start, rows.start),
        .sides = s.c.at(rows.start, 0),
        .order = order,
        .solve = solve,
        .has_ones = s.a.structure == .unit_triangular,
        .workspace = .of(e, order),
    };
    // Kernels sum a row of an upper triangle in an order that depends on their tile. Back to front,
    // it is a lower one, whose rows they all sum from left to right.
    if (s.order == .runs and s.a.upper) {
        leaf.triangle = leaf.triangle.upsideDown(order).transposed().upsideDown(order).transposed();
        leaf.triangle.upper = false;
        leaf.sides = leaf.sides.upsideDown(order);
    }
    const shares: Shares = .make(given, e, s.n, e.multiply.nr, leaf.ns(s.n));
    const worker = try given.reserve(shares.workers() * leaf.workspace.bytes);
    e.enter(worker);
    if (e.kind == .units and shares.workers() > 1) {
        var shared = leaf.triangleFor(0, worker.free);
        e.multiply.pack.?(.a, &shared.a, order, order);
        shared.a.state = .@"packed";
        leaf.shared = shared;
    }
    try shares.run(worker, leaf.workspace.bytes, &leaf, applyTo);
}

fn ns(leaf: *const Leaf, sides: i64) f64 {
    const overhead = if (leaf.solve or leaf.engine.kind == .units) tuning.leaf_overhead_rows else 0;
    return leaf.engine.arithmeticNs(leaf.order * (leaf.order + overhead) *| sides) / 2;
}

/// All of a kernel's arguments but the right-hand sides. The first time, a worker also gets its
/// own copy of the diagonal, and the kernel is to pack the triangle.
fn triangleFor(leaf: *Leaf, index: usize, scratch: usize) Triangle {
    const w = &leaf.workspace;
    var a: Operand = .of(.a, leaf.triangle, .@"packed", scratch + w.panels);
    if (leaf.own[index] == .none) {
        const is_scaled = diagonal.write(leaf.triangle, leaf.order, leaf.has_ones, leaf.solve, scratch + w.diagonal);
        leaf.own[index] = if (is_scaled) .scaled else .plain;
        const all: Range = .{ .end = leaf.order };
        const source = if (leaf.triangle.isContiguous())
            leaf.triangle
        else
            staging.stage(leaf.engine, leaf.triangle, 1, .{ all, all }, .by_rows, scratch + w.triangle_stage);
        a = .of(.a, source, .to_pack, scratch + w.panels);
    }
    const scales = matrix.offset(scratch + w.diagonal, leaf.order * leaf.triangle.type.bytes());
    return .{
        .order = leaf.order,
        .a = a,
        .diagonal = scratch + w.diagonal,
        .scales = if (leaf.own[index] == .scaled) scales else 0,
        .upper = leaf.triangle.upper,
        .solve = leaf.solve,
        .has_ones = leaf.has_ones,
        .n = 0,
        .b = 0,
        .b_stride = 0,
        .work = 0,
    };
}

fn applyTo(leaf: *Leaf, worker: Worker, share: Range, index: usize) Worker.Error!void {
    const e, const is_staged = .{ leaf.engine, !leaf.sides.isRowMajor() };
    const rows: Range, const stage = .{ .{ .end = leaf.order }, worker.free + leaf.workspace.sides_stage };
    var arguments = leaf.shared orelse leaf.triangleFor(index, worker.free);
    arguments.work = worker.free + leaf.workspace.work;
    var columns_left = share;
    while (columns_left.take(width(e))) |columns| {
        try worker.pollBefore(leaf.ns(columns.len()));
        const original = leaf.sides.at(0, columns.start);
        const strip = if (is_staged) staging.stage(e, leaf.sides, 1, .{ rows, columns }, .by_rows, stage) else original;
        arguments.n, arguments.b, arguments.b_stride = .{ columns.len(), strip.data, strip.row_stride };
        e.factor.triangle.?(&arguments);
        arguments.a.state = .@"packed";
        if (is_staged) staging.copy(e, leaf.order, columns.len(), strip, original);
    }
}
