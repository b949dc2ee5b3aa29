//! A plan is a value: two sources, a sink and an engine, with every size worked out. It runs on one thread,
//! in scratch memory that it is given. It never sees the thread count, so no bit can depend on that.
const Plan = @This();
const std = @import("std");
const contract = @import("../contract/multiply.zig");
const Cut = @import("../engine/Cut.zig");
const Shape = @import("../engine/Shape.zig");
const matrix = @import("../matrix.zig");
const Layout = @import("../runtime/scratch.zig").Layout;
const Problem = @import("Problem.zig");
const runs = @import("runs.zig");
const Sizes = Cut.Sizes;
const assert = std.debug.assert;

pub const Tuning = struct {
    /// Sums that cannot be kept in C take no more scratch memory than this.
    sums_bytes: i64 = 4 << 20,
    /// The staged operands and the sums of items that go into one call take no more than this, so that they
    /// stay in L1.
    items_bytes: i64,

    pub fn of(hardware: @import("../engine/profile.zig").Hardware) Tuning {
        return .{ .items_bytes = @divFloor(hardware.topology.caches.l1, 2) };
    }
};
pub var tuning: Tuning = undefined;

/// No plan needs more scratch memory, whatever its matrices.
pub const most_scratch_bytes = 32 << 20;

/// Offsets into the scratch memory.
pub const Workspace = struct {
    a_panels: usize,
    b_panels: usize,
    a_stage: usize,
    b_stage: usize,
    sums: usize,
    totals: usize,
    bytes: i64,
};

problem: Problem,
cut: Cut,
/// How many columns are summed over the whole depth before the next are begun.
span: i64,
/// How many items of a stack go into one call of the kernel.
items_at_once: i64,
/// True where the kernel cannot sum into C itself.
sums_in_scratch: bool,
workspace: Workspace,

/// In place, since it is large. The problem's engine must have arranged its shape for this entry.
/// `whole_depth` is more than k if the problem is a piece of a longer one.
pub fn make(plan: *Plan, p: *const Problem, entry: contract.Entry, whole_depth: i64) void {
    const s, const d = .{ &p.shape, &p.engine.multiply };
    assert(!s.hasNoProduct() and whole_depth >= s.k and d.function(entry) != null);
    const sizes: Sizes = .of(d, s.m, s.n, s.k);
    plan.problem = p.*;
    plan.cut = p.engine.cut(s, entry, whole_depth);
    plan.limitBlocks(sizes);
    const blocks = &plan.cut.blocks;
    // A block of A that has been copied should serve as many columns as it can. Otherwise it is better to
    // finish with some of C while that is in the cache.
    plan.span = if (plan.cut.a.copies() or s.m > Shape.tuning.few_rows) s.n else blocks.nc;
    plan.sums_in_scratch = !plan.canSumInC();
    if (plan.sums_in_scratch) plan.limitSums(sizes);
    plan.items_at_once = if (s.batch > 1) plan.itemsAtOnce() else 1;
    plan.layOut();
    while (plan.workspace.bytes > most_scratch_bytes) plan.halve(sizes);
    p.engine.setPace(s, &plan.cut, plan.items_at_once);

    assert(blocks.mc >= 1 and blocks.nc >= 1 and blocks.kc >= 1 and plan.span >= 1);
    assert(entry != .block or blocks.nc >= s.n or @mod(blocks.nc, d.nr) == 0);
    assert(entry != .block or blocks.kc >= s.k or @mod(blocks.kc, d.kr) == 0);
    assert(entry != .gemv_by_rows or s.m == 1);
}

fn limitBlocks(plan: *Plan, sizes: Sizes) void {
    const s, const blocks = .{ &plan.problem.shape, &plan.cut.blocks };
    blocks.* = sizes.bounded(blocks.*);
    // Dots sum a lone row in another order, so cutting one off would make `a @ a.T` lose its symmetry.
    if (plan.cut.entry == .gemv_by_dots) blocks.mc = sizes.m;
    if (s.allowance.check_depth != 0 and plan.cut.entry != .tiny) blocks.kc = @min(blocks.kc, s.allowance.check_depth);
    if (s.b_depth != 0) {
        // The other two sizes shrink by as much as the depth grows. A few rows stay together, since each
        // block of them reads all of B.
        const mc, const nc, const kc = .{ blocks.mc, blocks.nc, blocks.kc };
        if (s.b_depth > kc) blocks.* = sizes.even(@divFloor(mc * kc, s.b_depth), @divFloor(nc * kc, s.b_depth), kc);
        if (s.m <= Shape.tuning.few_rows) blocks.mc = mc;
        blocks.kc = s.b_depth;
        assert(!s.hasRuns() or @mod(Shape.run_depth, s.b_depth) == 0);
        return;
    }
    // A chain is no longer than a run, and blocks of a reproducible sum end where its runs do.
    const is_chain = plan.problem.engine.multiply.sum_type.isFloat() and plan.cut.entry != .gemv_by_dots;
    if (s.hasRuns() or (is_chain and blocks.kc > Shape.run_depth))
        blocks.kc = matrix.evenBlock(Shape.run_depth, blocks.kc, Sizes.k_multiple);
}

fn canSumInC(plan: *const Plan) bool {
    const s = &plan.problem.shape;
    if (!s.cHolds(plan.problem.engine.multiply.sum_type)) return false;
    // A reproducible sum must be whole before a factor touches it.
    if (s.order == .runs and plan.cut.blocks.kc < s.k and (s.hasRuns() or !s.hasNoFactors())) return false;
    if (plan.cut.entry == .block) return true;
    // The other entries take no region, and no factors but for plain adding.
    return s.region() == .full and (s.hasNoFactors() or (s.alpha[0] == 1 and s.beta[0] == 1 and s.order != .runs));
}

fn limitSums(plan: *Plan, sizes: Sizes) void {
    const blocks = &plan.cut.blocks;
    // If k is one block, nothing comes back to the sums, and they should stay in the cache for the sink.
    const passing_bytes = @min(@divFloor(plan.problem.engine.core.traits.cache_bytes, 2), tuning.sums_bytes);
    const is_shallow = blocks.kc >= sizes.k and sizes.k < Shape.tuning.few_rows;
    const elements = @max(@divFloor(if (is_shallow) passing_bytes else tuning.sums_bytes, sizes.c_bytes), 1);
    if (blocks.mc *| blocks.nc > elements) {
        const square_side: i64 = std.math.sqrt(@as(u64, @intCast(@divFloor(tuning.sums_bytes, sizes.c_bytes) + 1)));
        const nc = @min(blocks.nc, square_side);
        const smaller = sizes.even(@min(blocks.mc, @divFloor(elements, nc)), nc, sizes.k);
        blocks.mc, blocks.nc = .{ smaller.mc, smaller.nc };
    }
    const widest = if (plan.cut.a.copies()) @divFloor(elements, blocks.mc) else 0;
    plan.span = @min(sizes.n, matrix.roundDown(widest, blocks.nc));
}

/// The bytes of one item's staged block of A or B.
fn stageBytes(plan: *const Plan, side: contract.Side) i64 {
    const p, const blocks = .{ &plan.problem, plan.cut.blocks };
    if ((if (side == .a) plan.cut.a else plan.cut.b).staged == null) return 0;
    if (side == .a) return p.source(.a).stageBytes(p.engine.receives(p.shape.a.type), blocks.mc, blocks.kc);
    return p.source(.b).stageBytes(p.engine.receives(p.shape.b.type), blocks.kc, blocks.nc);
}

/// The bytes of one item's sums.
fn sumsBytes(plan: *const Plan) i64 {
    if (!plan.sums_in_scratch) return 0;
    return plan.cut.blocks.mc * matrix.Matrix.denseStride(plan.problem.engine.multiply.sum_type, plan.span);
}

fn itemsAtOnce(plan: *const Plan) i64 {
    const s, const blocks = .{ &plan.problem.shape, plan.cut.blocks };
    // Panels hold one item, so A must be finished with after one block of B, unless it is shared.
    const repacks_a = plan.cut.a.state == .to_pack and s.a.batch_stride != 0 and blocks.nc < s.n;
    if (s.a.structure != .general or s.b.structure != .general or repacks_a) return 1;
    const by_macs = @divFloor(Cut.tuning.block_macs, Shape.paddedMacs(blocks.mc, blocks.nc, blocks.kc));
    const by_outputs = @divFloor(Cut.tuning.block_outputs, blocks.mc * blocks.nc);
    const item_bytes = plan.sumsBytes() + plan.stageBytes(.a) + if (s.b.batch_stride != 0) plan.stageBytes(.b) else 0;
    const by_room = if (item_bytes > 0) @divFloor(tuning.items_bytes, item_bytes) else s.batch;
    return std.math.clamp(@min(by_macs, by_outputs, by_room), 1, s.batch);
}

fn layOut(plan: *Plan) void {
    const s, const d = .{ &plan.problem.shape, &plan.problem.engine.multiply };
    const blocks, const items = .{ plan.cut.blocks, plan.items_at_once };
    const totals_bytes = if (s.hasRuns()) runs.totalsAt(0, d.sum_type, blocks.mc, plan.span).batch_stride else 0;
    var layout: Layout = .{};
    plan.workspace = .{
        .a_panels = layout.add(if (plan.cut.a.state == .to_pack) d.packed_bytes(.a, blocks.mc, blocks.kc) else 0),
        .b_panels = layout.add(if (plan.cut.b.state == .to_pack) d.packed_bytes(.b, blocks.nc, blocks.kc) else 0),
        .a_stage = layout.add(items * plan.stageBytes(.a)),
        .b_stage = layout.add((if (s.b.batch_stride == 0) 1 else items) * plan.stageBytes(.b)),
        .sums = layout.add(items * plan.sumsBytes()),
        .totals = layout.add(items * totals_bytes),
        .bytes = layout.bytes,
    };
}

/// Makes the workspace smaller. The depth stays, since it decides bits.
fn halve(plan: *Plan, sizes: Sizes) void {
    const blocks = &plan.cut.blocks;
    assert(blocks.mc > sizes.mr or blocks.nc > sizes.nr);
    if (blocks.mc > sizes.mr and (blocks.mc >= blocks.nc or blocks.nc <= sizes.nr))
        blocks.mc = matrix.roundDown(@divFloor(blocks.mc, 2), sizes.mr)
    else
        blocks.nc = matrix.roundDown(@divFloor(blocks.nc, 2), sizes.nr);
    plan.span, plan.items_at_once = .{ blocks.nc, 1 };
    plan.layOut();
}

/// The most scratch memory of any plan for plain matrices of a BLAS type, if each of A, B and C, or its
/// transpose, fits in `rows` x `columns`.
pub fn mostScratchBytes(d: *const contract.Multiplier, rows: i64, columns: i64) i64 {
    // Panels end on a whole tile, and panels and stages have some spare lines.
    const padding = @max(d.mr, d.nr) + 64;
    const matrix_bytes = (rows + padding) *| (columns + padding) *| d.sum_type.bytes();
    // One each for the panels and the stage of A, the stage of B and the sums. Two each for the panels of
    // a complex B, and for the totals of float32.
    return @min(8 *| matrix_bytes +| 4 * tuning.items_bytes, most_scratch_bytes);
}

/// The fewest equal blocks of at most `limit` columns. Only `block` has tiles to keep whole.
pub fn evenWidth(plan: *const Plan, columns: i64, limit: i64) i64 {
    const has_tiles = plan.cut.entry == .block;
    return if (has_tiles) matrix.evenBlock(columns, limit, plan.problem.engine.multiply.nr) else limit;
}
