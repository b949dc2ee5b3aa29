//! What the block loops need to know: how each operand reaches the kernel, how large the blocks
//! are, where the sums are kept, and the scratch memory that all this takes.
const Nest = @This();
const std = @import("std");
const kernel = @import("../kernel.zig");
const matrix = @import("../matrix.zig");
const Layout = @import("../runtime/scratch.zig").Layout;
const Problem = @import("Problem.zig");
const Terms = @import("Terms.zig");
const blocking = @import("blocking.zig");
const runs = @import("runs.zig");
const staging = @import("staging.zig");
const Matrix = matrix.Matrix;
const assert = std.debug.assert;

/// The function of the descriptor that multiplies a block.
pub const Entry = enum { block, gemv_by_rows, gemv_by_dots, tiny };

/// MOST_LANE_SIDE in chains.h: in-order dot products with no longer side put each item in a lane.
pub const most_lane_side = 4;

pub const Access = struct {
    state: kernel.State = .to_pack,
    /// How each block is first copied, if the kernel cannot take the operand as it lies.
    staged: ?staging.Order = null,
    /// Its next block is fetched while the present one is multiplied.
    prefetched: bool = false,

    pub fn copies(access: Access) bool {
        return access.state == .to_pack or access.staged != null;
    }
};

/// Offsets into one worker's scratch memory.
pub const Workspace = struct {
    a_panels: usize = 0,
    b_panels: usize = 0,
    a_stage: usize = 0,
    b_stage: usize = 0,
    sums: usize = 0,
    totals: usize = 0,
    bytes: i64 = 0,
};

entry: Entry,
a: Access = .{},
b: Access = .{},
blocks: blocking.Blocks = undefined,
/// How many columns are summed over the whole depth before the next are begun.
span: i64 = undefined,
/// How many items of a stack go into one call of the kernel.
items_at_once: i64 = 1,
/// How a block's sums start when they are to be added to what C holds.
adding: kernel.Start,
any_order: bool,
/// Narrow weights go straight into the sums of a few rows, and never into memory.
widens_in_registers: bool = false,
/// Where the kernel cannot sum into C itself.
sums_in_scratch: bool,
/// How far ahead of itself a tile prefetches B.
b_lead: i64 = 0,
/// How many rows of a tall block of A are packed at a time.
a_band: i64 = 0,
workspace: Workspace = .{},

/// `whole_depth` is more than k if the problem is a piece of a longer one.
pub fn make(p: *const Problem, entry: Entry, whole_depth: i64) Nest {
    const depth = p.k;
    // A unit, and a gemv by rows, save a pass over the sums by continuing them. A core's tile does
    // not, and rounds better without.
    const continues = if (p.kernel.onUnit()) entry != .gemv_by_dots and depth <= runs.depth else entry == .gemv_by_rows and depth <= p.tuning.chain_depth;
    const takes_factors = (entry == .block and p.narrow() == null) or p.hasNoFactors() or (p.alpha[0] == 1 and p.beta[0] == 1 and !p.reproducible);
    var nest: Nest = .{
        .entry = entry,
        .adding = if (continues or p.reproducible) .from_c else .from_zero,
        .any_order = if (entry == .block) p.maySpread() else !p.reproducible,
        .sums_in_scratch = !(p.cHoldsSums() and takes_factors and (entry == .block or p.region() == .full)),
    };
    const shape: blocking.Shape = .of(&p.kernel.descriptor, p.m, p.n, depth);
    nest.chooseAccess(p, whole_depth);
    nest.chooseBlocks(p, shape);
    if (p.reproducible or (p.kernel.onUnit() and entry != .gemv_by_dots)) nest.keepWithinRuns(p);
    // A sum must be whole before a factor touches it.
    if (p.reproducible and nest.blocks.kc < depth and (p.hasRuns() or !p.hasNoFactors())) nest.sums_in_scratch = true;
    if (nest.sums_in_scratch) nest.boundSums(p, shape);
    if (p.batch > 1) nest.groupItems(p, shape);
    nest.layOutWorkspace(p);

    const d = &p.kernel.descriptor;
    assert(nest.blocks.mc >= 1 and nest.blocks.nc >= 1 and nest.blocks.kc >= 1 and nest.span >= 1);
    assert(entry != .block or nest.blocks.nc >= p.n or @mod(nest.blocks.nc, d.nr) == 0);
    assert(entry != .block or nest.blocks.kc >= depth or @mod(nest.blocks.kc, d.kr) == 0);
    assert(entry != .gemv_by_rows or p.m == 1);
    return nest;
}

/// Both operands are summed into their stages, and the products pass through a strip of scratch memory.
pub fn forTerms(p: *const Problem) Nest {
    const d = &p.kernel.descriptor;
    const shape: blocking.Shape = .of(d, p.m, p.n, p.k);
    var nest: Nest = .{ .entry = .block, .adding = .from_zero, .any_order = false, .sums_in_scratch = false, .span = p.n };
    nest.a.staged = if (p.a.isRowMajor()) .by_rows else .by_columns;
    nest.b.staged = if (p.b.isRowMajor()) .by_rows else .by_columns;
    if (d.a_in_place and nest.readsAInPlace(p)) nest.a.state = .in_place;
    nest.blocks = blocking.forTerms(p.tuning, shape, d.on_matrix_unit);
    if (!d.on_matrix_unit) nest.chooseLead(p, shape);
    nest.layOutWorkspace(p);
    return nest;
}

fn chooseAccess(nest: *Nest, p: *const Problem, whole_depth: i64) void {
    const d = &p.kernel.descriptor;
    nest.a.staged = staging.orderIfNeeded(p.kernel, p.a, p.m, p.k);
    if (p.narrow()) |w| {
        nest.widens_in_registers = d.narrow_block != null and p.reproducible and p.m <= p.tuning.narrow_rows;
        if (d.pack_narrow == null or (d.on_matrix_unit and !w.suits_unit)) nest.b.staged = .by_rows;
    } else if (p.prepacked != null) nest.b.state = .@"packed" else nest.b.staged = staging.orderIfNeeded(p.kernel, p.b, p.k, p.n);
    if (nest.entry != .block or nest.widens_in_registers) {
        nest.a.state = .in_place;
        nest.b.state = .in_place;
        if (nest.entry == .tiny or (d.gemv_takes_any_strides and p.b.type == d.b_type)) nest.b.staged = null;
        if (nest.entry == .tiny) nest.a.staged = null;
        // A gemv reads a copy in its own order, whichever the source had.
        if (nest.entry != .block and nest.b.staged != null and p.narrow() == null) nest.b.staged = if (nest.entry == .gemv_by_rows) .by_rows else .by_columns;
        if (nest.entry == .gemv_by_rows and p.batch > 1 and p.b.batch_stride == 0 and !p.b.isRowMajor()) nest.b.staged = .by_rows;
        const aligns_rows = p.m >= p.tuning.aligned_dots_rows and p.n >= p.tuning.aligned_dots_columns;
        if (if (nest.entry == .gemv_by_dots) !p.a.isRowMajor() or aligns_rows else p.a.conjugate) nest.a.staged = .by_rows;
        return;
    }
    // Even the last piece must end on a whole group.
    if (d.a_in_place and whole_depth & (d.kr - 1) == 0 and nest.readsAInPlace(p)) nest.a.state = .in_place;
    if (d.b_in_place and p.prepacked == null and nest.readsBInPlace(p)) nest.b.state = .in_place;
    const b_is_far = whole_depth *| p.n *| d.packedElementBytes(.b) > p.tuning.far_b_bytes;
    nest.b.prefetched = p.b.structure == .general and (d.on_matrix_unit or (b_is_far and p.m <= p.tuning.few_rows and !nest.leavesBToHardware(p, whole_depth)));
}

fn leavesBToHardware(nest: *const Nest, p: *const Problem, whole_depth: i64) bool {
    const t = p.tuning;
    if (p.m > t.unaided_b_rows or nest.b.state != .in_place or nest.b.staged != null) return false;
    const row_bytes = p.n *| p.b.type.bytes();
    return row_bytes >= t.unaided_row_bytes or whole_depth *| row_bytes <= t.stream_bytes;
}

fn readsAInPlace(nest: *const Nest, p: *const Problem) bool {
    const d = &p.kernel.descriptor;
    const t = p.tuning;
    if (p.a.conjugate and nest.a.staged == null) return false;
    if (p.n > t.a_in_place_tiles * d.nr) return false;
    const by_rows = if (nest.a.staged) |order| order == .by_rows else p.a.isRowMajor();
    const are_columns_close = p.n <= t.close_a_tiles * d.nr and @abs(p.a.column_stride) < t.close_a_bytes;
    const bytes = p.m *| p.k *| p.a.type.bytes();
    const is_near = p.n <= t.near_a_tiles * d.nr and bytes <= t.near_a_bytes and p.a.column_stride & (t.crowding_stride_bytes - 1) != 0;
    return by_rows or (d.b_in_place and (p.n <= t.thin_side or are_columns_close or is_near or bytes <= t.small_a_bytes));
}

/// B is left in place if one tile passes over it, or if it is small and is not crowded in L1.
fn readsBInPlace(nest: *const Nest, p: *const Problem) bool {
    const d = &p.kernel.descriptor;
    const t = p.tuning;
    const by_rows = if (nest.b.staged) |order| order == .by_rows else p.b.isRowMajor();
    if (!by_rows and p.n > 1) return false;
    if (d.on_matrix_unit) return p.m <= t.thin_side or @abs(p.b.row_stride) < t.unit_b_stride_bytes;
    const is_crowded = p.b.row_stride & (t.crowding_stride_bytes - 1) == 0 and p.k > t.crowding_rows;
    const bytes = p.k *| p.n *| p.b.type.bytes();
    if (!is_crowded and bytes <= if (p.k <= t.stream_depth) t.shallow_b_bytes else t.small_b_bytes) return p.m <= t.small_b_rows;
    if (p.n <= @max(d.nr, t.thin_side)) return p.m <= t.thin_side;
    const keeps_up = t.in_place_b_lead_bytes > 0 or (!is_crowded and bytes <= t.in_place_b_bytes);
    return p.m <= if (keeps_up) t.in_place_b_rows else d.mr;
}

fn chooseBlocks(nest: *Nest, p: *const Problem, shape: blocking.Shape) void {
    const t = p.tuning;
    const streams_b = nest.b.state == .in_place and !p.widens and p.n > shape.nr;
    const streams_a = !nest.a.copies() and !p.a.isRowMajor() and p.n <= t.thin_side;
    const wanted: blocking.Blocks = if (@max(p.m, p.n, shape.k) <= t.whole_side or nest.entry == .tiny)
        shape.whole()
    else if (nest.widens_in_registers)
        blocking.forStreamingPanels(t, shape)
    else if (nest.entry == .gemv_by_dots and p.m > 1)
        blocking.forDots(t, shape)
    else if (nest.entry == .gemv_by_rows and p.batch > 1 and p.b.batch_stride == 0 and shape.k <= t.streamed_depth)
        shape.even(.{ .mc = 1, .nc = @divFloor(t.gemv_stage_bytes, shape.k * p.b.type.bytes()), .kc = shape.k })
    else if (nest.entry != .block)
        blocking.forVector(t, shape, if (nest.b.staged == null) null else if (p.widens and nest.entry == .gemv_by_rows) t.widening_bytes else t.gemv_stage_bytes, nest.entry == .gemv_by_dots)
    else if (nest.b.state == .in_place and nest.b.staged != null and p.widens and !p.kernel.onUnit() and p.n > shape.nr)
        blocking.forWidening(t, shape)
    else if (p.kernel.onUnit() and nest.b.state == .in_place and @abs(p.b.row_stride) >= t.unit_b_stride_bytes)
        blocking.forUnitStreaming(t, shape)
    else if (p.kernel.onUnit())
        blocking.forMatrixUnit(t, shape)
    else if ((streams_a or streams_b) and @max(p.m, p.n) *| p.k *| shape.a_bytes > t.stream_bytes)
        blocking.forStreaming(t, shape)
    else
        blocking.forCore(t, shape, .{ .a_in_place = !nest.a.copies(), .prefetches_b = nest.b.prefetched and (p.narrow() == null or p.m <= t.thin_side) });
    nest.blocks = blocking.bounded(t, shape, wanted);
    if (p.c.type == .bool and nest.entry != .tiny) nest.blocks.kc = @min(nest.blocks.kc, t.truth_depth);
    if (p.panels()) |panels| {
        // A core streams the panels past a single row, and prefetches them itself.
        const streams = p.m == 1 and !p.kernel.onUnit();
        if (streams) nest.blocks = blocking.bounded(t, shape, blocking.forStreamingPanels(t, shape));
        nest.blocks = blocking.withDepth(t, shape, nest.blocks, panels.kc);
        nest.b.prefetched = nest.b.prefetched and !streams;
    }

    if ((nest.entry == .block or nest.entry == .gemv_by_rows) and !p.kernel.onUnit()) nest.chooseLead(p, shape);
    if (p.kernel.onUnit() and nest.blocks.kc *| nest.blocks.nc *| shape.b_bytes > t.unit_b_prefetch_bytes) nest.b.prefetched = false;
    const a_room = if (p.kernel.onUnit()) t.unit_a_prefetch_bytes else t.a_prefetch_bytes;
    nest.a.prefetched = nest.b.prefetched and p.a.structure == .general and nest.blocks.mc * nest.blocks.kc * shape.a_bytes <= a_room;
    if (nest.a.state == .to_pack and !nest.b.prefetched and !p.kernel.onUnit() and nest.blocks.mc * nest.blocks.kc * shape.a_bytes > 2 * t.a_band_bytes)
        nest.a_band = matrix.roundUp(@divCeil(t.a_band_bytes, nest.blocks.kc * shape.a_bytes), shape.mr);
    // A block of A that has been copied should serve as many columns as it can. Otherwise it is
    // better to finish with some of C while it is in the cache.
    nest.span = if (nest.a.copies() or p.m > t.few_rows) p.n else nest.blocks.nc;
}

/// No chain is longer than a run. The blocks of prepacked panels divide a run already.
fn keepWithinRuns(nest: *Nest, p: *const Problem) void {
    if (p.k <= runs.depth or p.panels() != null or !p.kernel.descriptor.sum_type.isFloat()) return;
    if (p.hasRuns() or nest.blocks.kc > runs.depth) nest.blocks.kc = matrix.evenBlock(runs.depth, nest.blocks.kc, blocking.Shape.k_multiple);
}

fn chooseLead(nest: *Nest, p: *const Problem, shape: blocking.Shape) void {
    const t = p.tuning;
    if (nest.b.state != .in_place) {
        if (nest.blocks.kc * nest.blocks.nc * shape.b_bytes > t.small_b_bytes) nest.b_lead = t.packed_b_lead_bytes;
    } else if (t.in_place_b_lead_bytes > 0 and nest.b.staged == null) {
        nest.b.prefetched = false;
        const are_rows_long = p.n * p.b.type.bytes() >= 4 * t.in_place_b_lead_bytes;
        const rows_at_once = if (nest.entry == .block) @min(nest.blocks.kc, t.stream_depth) else t.gemv_lines;
        const is_far = p.k *| p.n *| p.b.type.bytes() > t.far_b_bytes and p.k > t.streamed_depth;
        if (is_far) nest.b_lead = if (are_rows_long) t.in_place_b_lead_bytes else rows_at_once *% p.b.row_stride;
    }
}

fn boundSums(nest: *Nest, p: *const Problem, shape: blocking.Shape) void {
    const t = p.tuning;
    const blocks = &nest.blocks;
    const are_passing = blocks.kc >= shape.k and blocks.kc < t.passing_sums_depth;
    const elements = @divFloor(if (are_passing) t.passing_sums_bytes else t.sums_bytes, shape.c_bytes);
    if (blocks.mc *| blocks.nc > elements) {
        const nc = @min(blocks.nc, t.sums_columns);
        const smaller = shape.even(.{ .mc = @min(blocks.mc, @divFloor(elements, nc)), .nc = nc, .kc = shape.k });
        blocks.mc = smaller.mc;
        blocks.nc = smaller.nc;
    }
    const widest = if (nest.a.copies()) @divFloor(elements, blocks.mc) else 0;
    nest.span = @min(shape.n, matrix.roundDown(widest, blocks.nc));
}

fn groupItems(nest: *Nest, p: *const Problem, shape: blocking.Shape) void {
    const t = p.tuning;
    const blocks = nest.blocks;
    // Panels hold one item, so A must be finished with after one block of B, unless it is shared.
    const repacks_a = nest.a.state == .to_pack and p.a.batch_stride != 0 and blocks.nc < p.n;
    if (p.a.structure != .general or p.b.structure != .general or (p.narrow() != null and nest.b.staged != null) or repacks_a) return;
    const padding = t.item_padding_side;
    const by_time = @min(@divFloor(t.block_macs, (blocks.mc + padding) * (blocks.nc + padding) * (blocks.kc + padding)), @divFloor(t.block_outputs, blocks.mc * blocks.nc));
    const sums_bytes = if (nest.sums_in_scratch) blocks.mc * nest.span * shape.c_bytes else 0;
    const staged_bytes = (if (nest.a.staged != null) blocks.mc * shape.a_bytes else 0) + (if (nest.b.staged != null and p.b.batch_stride != 0) blocks.nc * shape.b_bytes else 0);
    const item_bytes = sums_bytes + staged_bytes * blocks.kc;
    const by_room = if (item_bytes > 0) @divFloor(t.passing_items_bytes, item_bytes) else p.batch;
    nest.items_at_once = std.math.clamp(@min(by_time, by_room), 1, p.batch);
}

fn layOutWorkspace(nest: *Nest, p: *const Problem) void {
    const d = &p.kernel.descriptor;
    const blocks = nest.blocks;
    const w = &nest.workspace;
    var layout: Layout = .{};
    if (nest.a.state == .to_pack) w.a_panels = layout.add(d.packed_bytes(.a, blocks.mc, blocks.kc));
    if (nest.b.state == .to_pack) w.b_panels = layout.add(d.packed_bytes(.b, blocks.nc, blocks.kc));
    if (nest.a.staged != null) w.a_stage = layout.add(nest.items_at_once * staging.bytes(p.kernel.receives(p.a.type), blocks.mc, blocks.kc));
    if (nest.b.staged != null) w.b_stage = layout.add(if (p.narrow() != null) staging.narrowBlock(d.b_type, blocks.kc, blocks.nc, 0).batch_stride else (if (p.b.batch_stride == 0) 1 else nest.items_at_once) * staging.bytes(p.kernel.receives(p.b.type), blocks.kc, blocks.nc));
    if (nest.sums_in_scratch) w.sums = layout.add(nest.items_at_once * blocks.mc * Matrix.denseStride(d.sum_type, nest.span));
    if (p.hasRuns()) w.totals = layout.add(nest.items_at_once * runs.totalsAt(0, d.sum_type, blocks.mc, nest.span).batch_stride);
    if (p.terms != null) w.sums = layout.add(Terms.stripRows(p.tuning, d) * Matrix.denseStride(d.sum_type, blocks.nc));
    w.bytes = layout.bytes;
}

/// A matrix unit adds a bias as one more outer product.
pub fn kernelBias(nest: *const Nest, p: *const Problem) ?Matrix {
    if (!p.kernel.descriptor.adds_bias or nest.entry != .block or p.hasRuns()) return null;
    const bias = p.bias() orelse return null;
    return if (bias.type == p.kernel.descriptor.sum_type and bias.isRowMajor()) bias else null;
}

/// The fewest equal blocks of at most `limit` columns. A gemv has no tiles to keep whole.
pub fn evenWidth(nest: *const Nest, p: *const Problem, columns: i64, limit: i64) i64 {
    return if (nest.entry == .block) matrix.evenBlock(columns, limit, p.kernel.descriptor.nr) else limit;
}
