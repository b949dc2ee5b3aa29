//! One block of A against the columns of a patch of C, a block of B at a time. This is where the
//! driver calls the kernel.
const Step = @This();
const std = @import("std");
const kernel = @import("../kernel.zig");
const matrix = @import("../matrix.zig");
const Nest = @import("Nest.zig");
const Problem = @import("Problem.zig");
const finish = @import("finish.zig");
const runs = @import("runs.zig");
const staging = @import("staging.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;
const assert = std.debug.assert;

nest: *const Nest,
/// With as many items as go into one call.
problem: *const Problem,
rows: Range,
columns: Range,
/// The first columns of the next patch.
columns_beyond: ?Range,
/// The patch's sums: part of C, or scratch memory.
sums: Matrix,
/// The address of their totals, if the sums have several runs.
totals: usize,
/// The steps that are summed from zero together: one run, or else all of k.
run: Range = undefined,
depth: Range = undefined,
a: kernel.Operand = undefined,

/// What a worker will multiply after the present block, and so what the kernel should prefetch.
pub const Next = union(enum) {
    columns: Range,
    /// It has no more in this step. In the next it will pack these rows, and begin with these columns.
    step: struct { rows: Range, columns: Range },
};

/// Moves on to a block of depth. Its block of A is packed by the first kernel call that meets it.
pub fn begin(step: *Step, depth: Range, workspace: usize) void {
    const nest = step.nest;
    assert(step.rows.len() <= nest.blocks.mc and depth.len() <= nest.blocks.kc);
    const block = step.blockOf(.a, step.rows, depth, workspace + nest.workspace.a_stage);
    step.depth = depth;
    step.a = .of(.a, block, nest.a.state, workspace + nest.workspace.a_panels);
}

/// Packs some of its rows beforehand, which a team does, and a product of terms once it has added them.
pub fn prepare(step: *const Step, rows: Range) void {
    const p = step.problem;
    const d = &p.kernel.descriptor;
    const skipped = rows.start - step.rows.start;
    var a = step.a;
    a.data = matrix.offset(a.data, skipped * a.lane_stride);
    a.panels = matrix.offset(a.panels, d.packed_bytes(.a, skipped, step.depth.len()));
    if (p.terms) |terms| {
        const sum: Matrix = .{ .data = a.data, .row_stride = a.lane_stride, .column_stride = a.depth_stride, .type = a.type };
        terms.add(p.tuning, .a, p.a.at(rows.start, step.depth.start), sum, rows.len(), step.depth.len());
    }
    if (a.state == .to_pack) d.pack(.a, &a, rows.len(), step.depth.len());
}

pub fn noteAIsPacked(step: *Step) void {
    if (step.a.state == .to_pack) step.a.state = .@"packed";
}

pub fn multiply(step: *const Step, columns: Range, next: Next, workspace: usize) void {
    const p = step.problem;
    const nest = step.nest;
    const d = &p.kernel.descriptor;
    assert(columns.len() >= 1 and columns.len() <= nest.blocks.nc and p.batch <= nest.items_at_once);
    const sums = step.sums.at(0, columns.start - step.columns.start);
    const alpha = if (nest.sums_in_scratch) 1 else p.alpha[0];
    const is_first = step.depth.start == step.run.start;
    const beta = if (!is_first) 1 else if (nest.sums_in_scratch) 0 else p.beta[0];
    // A reproducible chain starts from zero, whatever C holds.
    const can_continue = beta == 1 and @abs(alpha) == 1 and !(is_first and p.reproducible);
    const is_last = step.depth.end == p.k;
    const bias = if (is_last and p.layer != null) nest.kernelBias(p) else null;
    const block: kernel.Block = .{
        .m = step.rows.len(),
        .n = columns.len(),
        .k = step.depth.len(),
        .batch = p.batch,
        .a = step.a,
        .b = step.operandB(columns, workspace),
        .c = sums.data,
        .c_stride = sums.row_stride,
        .c_batch_stride = sums.batch_stride,
        .alpha = alpha,
        .beta = beta,
        .start = if (can_continue) nest.adding else .from_zero,
        .any_order = nest.any_order,
        .region = p.region(),
        .diagonal = step.rows.start - columns.start,
        .bias = if (bias) |row| row.at(0, columns.start).data else 0,
        .tuning = &p.tuning.kernel,
        .b_lead = nest.b_lead,
        .a_band = nest.a_band,
        .is_last_use_of_a = columns.end == step.columns.end,
        .ahead = if (nest.b.prefetched) step.ahead(next) else .{ .{}, .{} },
    };
    if (p.terms) |terms| return terms.multiply(p.tuning, d, block, sums, is_first, workspace + nest.workspace.sums);
    switch (nest.entry) {
        .block => if (nest.widens_in_registers) d.narrow_block.?(&block, &p.narrow().?.at(step.depth.start, columns.start)) else d.block(&block),
        .gemv_by_rows => d.gemv_by_rows.?(&block),
        .gemv_by_dots => d.gemv_by_dots.?(&block),
        .tiny => d.tiny.?(&block),
    }
    if (p.hasRuns() and step.depth.end == step.run.end) step.addRun(sums, columns);
    if (is_last) finish.patch(p, if (nest.sums_in_scratch) .{ .scratch = sums } else .in_c, step.rows, columns, .{ .has_bias = bias != null });
}

fn addRun(step: *const Step, sums: Matrix, columns: Range) void {
    const p = step.problem;
    const rows = step.rows.len();
    const totals = runs.totalsAt(step.totals, sums.type, rows, step.columns.len());
    // The items lie one below the other in both.
    runs.add(totals.at(0, columns.start - step.columns.start), sums, p.batch * rows, columns.len(), step.run, p.k);
}

/// No more terms can change a bool that is true.
pub fn finishIfAllTrue(step: *const Step) bool {
    const p = step.problem;
    for (0..@intCast(p.batch)) |item| for (0..@intCast(step.rows.len())) |row| {
        const counts: [*]const u32 = @ptrFromInt(step.sums.item(@intCast(item)).at(@intCast(row), 0).data);
        if (std.mem.findScalar(u32, counts[0..@intCast(step.columns.len())], 0) != null) return false;
    };
    finish.patch(p, .{ .scratch = step.sums }, step.rows, step.columns, .{});
    return true;
}

fn operandB(step: *const Step, columns: Range, workspace: usize) kernel.Operand {
    const p = step.problem;
    const nest = step.nest;
    const panels = workspace + nest.workspace.b_panels;
    if (p.panels()) |b| return .of(.b, p.b, .@"packed", b.address(step.depth, columns.start));
    if (p.narrow()) |w| {
        if (nest.b.staged != null) return .of(.b, staging.stageNarrow(p.kernel, w, step.depth, columns, workspace + nest.workspace.b_stage), .to_pack, panels);
        if (!nest.widens_in_registers) p.kernel.descriptor.pack_narrow.?(&w.at(step.depth.start, columns.start), columns.len(), step.depth.len(), panels);
        return .of(.b, p.b, .@"packed", panels);
    }
    return .of(.b, step.blockOf(.b, step.depth, columns, workspace + nest.workspace.b_stage), nest.b.state, panels);
}

inline fn blockOf(step: *const Step, comptime side: kernel.Side, rows: Range, columns: Range, stage: usize) Matrix {
    const p = step.problem;
    const source = @field(p, @tagName(side));
    const order = @field(step.nest, @tagName(side)).staged orelse return source.at(rows.start, columns.start);
    const terms = p.terms orelse return staging.stage(.of(p), source, p.batch, rows, columns, order, stage);
    const sum = staging.block(source.type.realPart(), rows.len(), columns.len(), order, stage);
    if (side == .b) terms.add(p.tuning, .b, source.at(rows.start, columns.start), sum, rows.len(), columns.len());
    return sum;
}

fn ahead(step: *const Step, next: Next) [2]kernel.Ahead {
    const kc = step.nest.blocks.kc;
    const own = switch (next) {
        .columns => |columns| return .{ .{}, step.aheadB(step.depth, columns) },
        .step => |own| own,
    };
    const depth_left: Range = .{ .start = step.depth.end, .end = step.problem.k };
    const depth = depth_left.peek(kc) orelse return .{ .{}, if (step.columns_beyond) |columns| step.aheadB(.{ .end = @min(kc, step.problem.k) }, columns) else .{} };
    const a: kernel.Ahead = if (step.nest.a.prefetched) .of(step.problem.a.at(own.rows.start, depth.start), own.rows.len(), depth.len()) else .{};
    return .{ a, step.aheadB(depth, own.columns) };
}

fn aheadB(step: *const Step, depth: Range, columns: Range) kernel.Ahead {
    const p = step.problem;
    const d = &p.kernel.descriptor;
    if (p.narrow()) |w| return .{
        .data = w.address(depth.start, columns.start),
        .stride = w.panel_bytes,
        .lines = @divCeil(columns.len(), kernel.Narrow.lanes),
        .bytes = kernel.Narrow.rowOffset(w.storage, depth.len()),
    };
    if (p.panels()) |b| return .{ .data = b.address(depth, columns.start), .lines = 1, .bytes = d.packed_bytes(.b, columns.len(), depth.len()) };
    return .of(p.b.at(depth.start, columns.start), depth.len(), columns.len());
}
