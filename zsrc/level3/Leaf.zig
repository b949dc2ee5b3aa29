//! One diagonal block of trmm or trsm, whose right-hand sides are shared between workers.
//!
//! Each core packs the triangle for itself: that is sooner done than waiting for another core's
//! copy. Matrix units may turn out to be one and the same, so the caller packs it once for them all.
const Leaf = @This();
const std = @import("std");
const Call = @import("../Call.zig");
const Problem = @import("../gemm/Problem.zig");
const Schedule = @import("../gemm/Schedule.zig");
const sharing = @import("../gemm/sharing.zig");
const staging = @import("../gemm/staging.zig");
const kernel = @import("../kernel.zig");
const matrix = @import("../matrix.zig");
const pool = @import("../runtime/pool.zig");
const Layout = @import("../runtime/scratch.zig").Layout;
const diagonal = @import("diagonal.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;
const real = matrix.real;

call: *Call,
problem: *const Problem,
triangle: Matrix,
sides: Matrix,
order: i64,
solve: bool,
/// Right-hand sides to a call of the kernel.
width: i64,
schedule: Schedule,
/// Offsets into one worker's scratch memory.
workspace: struct { panels: usize, diagonal: usize, triangle_stage: usize, work: usize, sides_stage: usize, bytes: i64 },
scratch: usize = 0,
/// The triangle that the caller has packed for everyone, if it has.
shared: ?kernel.Triangle = null,
/// By worker: whether it has packed its own, and if so whether the diagonal needed scales.
own: [pool.max_workers]enum(u8) { none, plain, scaled } = @splat(.none),

/// Where a triangle is halved decides the bits of a result, so this is the same in every release.
const reproducible_order = 128;

pub fn largestOrder(p: *const Problem) i64 {
    if (p.reproducible) return reproducible_order;
    const t = p.tuning;
    const room = if (p.kernel.onUnit()) t.unit_leaf_bytes else t.leaf_bytes;
    var order = t.leaf_order;
    while (order > t.leaf_least_order and order * order * p.c.type.bytes() > room) order = @divFloor(order, 2);
    return @max(order, 4);
}

pub noinline fn scratchBytesFor(call: *Call, p: *const Problem, rows: Range) i64 {
    const leaf: Leaf = .init(call, p, rows, false);
    return leaf.workspaceBytes(leaf.schedule.workers);
}

pub noinline fn apply(call: *Call, p: *const Problem, rows: Range, solve: bool) Call.Error!void {
    var leaf: Leaf = .init(call, p, rows, solve);
    leaf.scratch = try call.lease.reserve(leaf.workspaceBytes(leaf.schedule.workers));
    call.prepareFor(p.kernel);
    if (p.kernel.onUnit() and leaf.schedule.workers > 1) {
        var shared = leaf.triangleFor(0);
        p.kernel.descriptor.pack(.a, &shared.a, leaf.order, leaf.order);
        shared.a.state = .@"packed";
        leaf.shared = shared;
    }
    try call.parallel(leaf.schedule.demand(), &leaf, applyTo);
}

fn init(call: *Call, p: *const Problem, rows: Range, solve: bool) Leaf {
    const t = p.tuning;
    const d = &p.kernel.descriptor;
    const element = p.c.type;
    const order = rows.len();
    std.debug.assert(order >= 1 and order <= largestOrder(p));
    const width = if (d.on_matrix_unit) t.unit_leaf_tiles * d.nr else d.nr;
    const work = real(order * (order + if (solve or d.on_matrix_unit) t.leaf_overhead_rows else 0)) * real(p.n) * sharing.weight(d) / 2;
    var crew: Schedule.Crew = .{ .threads = call.ceiling, .on_unit = d.on_matrix_unit, .tuning = t };
    if (crew.workersFor(work) > 1) crew.threads = call.threadsFor(p.kernel, crew.findsBrief(work));
    var triangle = p.a.at(rows.start, rows.start);
    var sides = p.c.at(rows.start, 0);
    // Kernels sum a row of an upper triangle in an order that depends on their tile. Back to front,
    // it is a lower one, whose rows they all sum from left to right.
    if (p.reproducible and triangle.upper) {
        triangle = triangle.upsideDown(order).transposed().upsideDown(order).transposed();
        triangle.upper = false;
        sides = sides.upsideDown(order);
    }
    var layout: Layout = .{};
    return .{
        .call = call,
        .problem = p,
        .triangle = triangle,
        .sides = sides,
        .order = order,
        .solve = solve,
        .width = width,
        .schedule = .make(.{
            .size = .init(.{ .items = 1, .rows = 1, .columns = p.n }),
            .grain = .init(.{ .items = 1, .rows = 1, .columns = d.nr }),
            .work = work,
        }, crew),
        .workspace = .{
            .panels = layout.add(d.packed_bytes(.a, order, order)),
            .diagonal = layout.add(diagonal.bytes(p.a, order)),
            .triangle_stage = layout.add(if (triangle.hasUnitStride()) 0 else staging.bytes(element, order, order)),
            .work = layout.add(d.packed_bytes(.b, d.nr, order)),
            .sides_stage = layout.add(if (p.c.isRowMajor()) 0 else staging.bytes(element, order, width)),
            .bytes = layout.bytes,
        },
    };
}

fn workspaceBytes(leaf: *const Leaf, workers: usize) i64 {
    return leaf.workspace.bytes * @as(i64, @intCast(workers));
}

/// All of a kernel's arguments but the right-hand sides. The first time, a worker also gets its
/// own copy of the diagonal, and the kernel is to pack the triangle.
fn triangleFor(leaf: *Leaf, worker: usize) kernel.Triangle {
    const w = &leaf.workspace;
    const own = matrix.offset(leaf.scratch, leaf.workspaceBytes(worker));
    const unit = leaf.problem.a.structure == .unit_triangular;
    var a: kernel.Operand = .of(.a, leaf.triangle, .@"packed", own + w.panels);
    if (leaf.own[worker] == .none) {
        leaf.own[worker] = if (diagonal.write(leaf.triangle, leaf.order, unit, leaf.solve, own + w.diagonal)) .scaled else .plain;
        const all: Range = .{ .end = leaf.order };
        const source = if (leaf.triangle.hasUnitStride()) leaf.triangle else staging.stage(.of(leaf.problem), leaf.triangle, 1, all, all, .by_rows, own + w.triangle_stage);
        a = .of(.a, source, .to_pack, own + w.panels);
    }
    return .{
        .order = leaf.order,
        .a = a,
        .diagonal = own + w.diagonal,
        .scales = if (leaf.own[worker] == .scaled) matrix.offset(own + w.diagonal, leaf.order * leaf.triangle.type.bytes()) else 0,
        .upper = leaf.triangle.upper,
        .solve = leaf.solve,
        .unit = unit,
        .n = 0,
        .b = 0,
        .b_stride = 0,
        .work = 0,
    };
}

fn applyTo(leaf: *Leaf, task: ?usize, worker: usize) void {
    const box = leaf.schedule.box(task);
    if (leaf.schedule.area(box) == 0) return;
    const copier: staging.Copier = .of(leaf.problem);
    const own = matrix.offset(leaf.scratch, leaf.workspaceBytes(worker));
    const staged = !leaf.sides.isRowMajor();
    var arguments = leaf.shared orelse leaf.triangleFor(worker);
    arguments.work = own + leaf.workspace.work;
    var columns_left = box.get(.columns);
    while (columns_left.take(leaf.width)) |columns| {
        if (leaf.problem.kernel.onUnit()) leaf.call.pollBefore(worker, leaf.order * leaf.order * columns.len()) catch return;
        const original = leaf.sides.at(0, columns.start);
        const strip = if (staged) staging.stage(copier, leaf.sides, 1, .{ .end = leaf.order }, columns, .by_rows, own + leaf.workspace.sides_stage) else original;
        arguments.n = columns.len();
        arguments.b = strip.data;
        arguments.b_stride = strip.row_stride;
        leaf.problem.kernel.descriptor.triangle.?(&arguments);
        arguments.a.state = .@"packed";
        if (staged) copier.copy(leaf.order, columns.len(), strip, original);
        if (columns_left.len() > 0 and !leaf.problem.kernel.onUnit()) leaf.call.poll(worker) catch return;
    }
}
