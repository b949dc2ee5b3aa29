//! One block of A against the columns of a section, a block of B at a time. This is where the driver
//! reads the sources, calls the kernel, and feeds the sink.
const Pass = @This();
const std = @import("std");
const contract = @import("../contract/multiply.zig");
const Shape = @import("../engine/Shape.zig");
const matrix = @import("../matrix.zig");
const Plan = @import("Plan.zig");
const runs = @import("runs.zig");
const Section = @import("sink.zig").Section;
const Request = @import("source.zig").Request;
const Matrix = matrix.Matrix;
const Range = matrix.Range;
const assert = std.debug.assert;

plan: *const Plan,
/// With as many items as go into one call.
shape: *const Shape,
rows: Range,
columns: Range,
/// The first columns of the next section.
columns_beyond: ?Range,
/// The section's sums: part of C, or scratch memory.
sums: Matrix,
/// The address of their totals, if the sums have several runs.
totals: usize,
/// The steps that are summed from zero together: one run, or else all of k.
run: Range = undefined,
depth: Range = undefined,
a: contract.Operand = undefined,

/// What a worker will multiply after the present block, and so what the kernel should prefetch.
pub const Next = union(enum) {
    columns: Range,
    /// It has no more in this pass. In the next it will pack these rows, and begin with these columns.
    pass: struct { rows: Range, columns: Range },
};

inline fn request(pass: *const Pass, comptime side: contract.Side, rows: Range, columns: Range) Request {
    return .{
        .engine = pass.plan.problem.engine,
        .side = side,
        .access = @field(pass.plan.cut, @tagName(side)),
        .view = &@field(pass.shape, @tagName(side)),
        .items = pass.shape.batch,
        .rows = rows,
        .columns = columns,
    };
}

/// Moves on to a block of depth. Its block of A is packed by the first kernel call that meets it.
pub fn begin(pass: *Pass, depth: Range, scratch: usize) void {
    const plan = pass.plan;
    assert(pass.rows.len() <= plan.cut.blocks.mc and depth.len() <= plan.cut.blocks.kc);
    var a = pass.request(.a, pass.rows, depth);
    a.stage, a.panels = .{ scratch + plan.workspace.a_stage, scratch + plan.workspace.a_panels };
    pass.depth = depth;
    pass.a = plan.problem.source(.a).read(&a);
}

/// Packs some rows of A beforehand, so that several threads can share that work.
pub fn packRows(pass: *const Pass, rows: Range) void {
    assert(pass.a.state == .to_pack and pass.shape.batch == 1);
    const d = &pass.plan.problem.engine.multiply;
    const skipped = rows.start - pass.rows.start;
    var a = pass.a;
    a.data = matrix.offset(a.data, skipped * a.lane_stride);
    a.panels = matrix.offset(a.panels, d.packed_bytes(.a, skipped, pass.depth.len()));
    d.pack.?(.a, &a, rows.len(), pass.depth.len());
}

pub fn noteAIsPacked(pass: *Pass) void {
    if (pass.a.state == .to_pack) pass.a.state = .@"packed";
}

/// The rough time of multiplying these columns.
pub fn ns(pass: *const Pass, columns: Range) f64 {
    const macs = Shape.paddedMacs(pass.rows.len(), columns.len(), pass.depth.len());
    return pass.plan.problem.engine.arithmeticNs(pass.shape.batch *| macs);
}

pub fn multiply(pass: *const Pass, columns: Range, next: Next, scratch: usize) void {
    const plan, const s = .{ pass.plan, pass.shape };
    assert(columns.len() >= 1 and columns.len() <= plan.cut.blocks.nc and s.batch <= plan.items_at_once);
    var note: [128]u8 align(8) = undefined;
    var b = pass.request(.b, pass.depth, columns);
    b.stage, b.panels, b.note = .{ scratch + plan.workspace.b_stage, scratch + plan.workspace.b_panels, &note };

    const sums = pass.sums.at(0, columns.start - pass.columns.start);
    const is_first, const is_last = .{ pass.depth.start == pass.run.start, pass.depth.end == s.k };
    const alpha = if (plan.sums_in_scratch) 1 else s.alpha[0];
    const beta = if (!is_first) 1 else if (plan.sums_in_scratch) 0 else s.beta[0];
    // A reproducible chain starts from zero, whatever C holds, and then never starts again within its run.
    const continues = if (s.order == .runs) !is_first else plan.cut.continues and beta == 1 and @abs(alpha) == 1;
    const bias = if (is_last) pass.kernelBias() else null;
    plan.problem.engine.multiply.function(plan.cut.entry).?(&.{
        .m = pass.rows.len(),
        .n = columns.len(),
        .k = pass.depth.len(),
        .batch = s.batch,
        .a = pass.a,
        .b = plan.problem.source(.b).read(&b),
        .c = sums.data,
        .c_stride = sums.row_stride,
        .c_batch_stride = sums.batch_stride,
        .alpha = alpha,
        .beta = beta,
        .start = if (continues) .from_c else .from_zero,
        .any_order = plan.cut.any_order,
        .region = s.region(),
        .diagonal = pass.rows.start - columns.start,
        .bias = if (bias) |row| row.at(0, columns.start).data else 0,
        .pace = &plan.cut.pace,
        .is_last_use_of_a = columns.end == pass.columns.end,
        .ahead = if (plan.cut.b.prefetched) pass.ahead(next) else .{ .{}, .{} },
    });
    if (s.hasRuns() and pass.depth.end == pass.run.end) pass.addRun(sums, columns);
    if (is_last) plan.problem.sink.finish(&pass.section(columns, bias != null));
}

fn section(pass: *const Pass, columns: Range, has_bias: bool) Section {
    return .{
        .engine = pass.plan.problem.engine,
        .shape = pass.shape,
        .rows = pass.rows,
        .columns = columns,
        .sums = pass.sums.at(0, columns.start - pass.columns.start),
        .is_in_c = !pass.plan.sums_in_scratch,
        .has_bias = has_bias,
    };
}

/// The sink's bias, if the kernel can add it as one more step.
inline fn kernelBias(pass: *const Pass) ?Matrix {
    const p = &pass.plan.problem;
    if (!p.engine.multiply.adds_bias or pass.plan.cut.entry != .block or pass.shape.hasRuns()) return null;
    const bias = p.sink.bias(pass.shape) orelse return null;
    return if (bias.type == p.engine.multiply.sum_type and bias.isRowMajor()) bias else null;
}

fn addRun(pass: *const Pass, sums: Matrix, columns: Range) void {
    const rows = pass.rows.len();
    const totals = runs.totalsAt(pass.totals, sums.type, rows, pass.columns.len());
    const own = totals.at(0, columns.start - pass.columns.start);
    // The items lie one below the other in both.
    runs.add(own, sums, pass.shape.batch * rows, columns.len(), pass.run, pass.shape.k);
}

/// Finishes the section early if the sink needs no more terms, and says whether it did.
pub fn finishIfDecided(pass: *const Pass) bool {
    const whole, const sink = .{ pass.section(pass.columns, false), &pass.plan.problem.sink };
    if (!sink.isDecided(&whole)) return false;
    sink.finish(&whole);
    return true;
}

fn ahead(pass: *const Pass, next: Next) [2]contract.Ahead {
    const kc, const k = .{ pass.plan.cut.blocks.kc, pass.shape.k };
    const own = switch (next) {
        .columns => |columns| return .{ .{}, pass.aheadOf(.b, pass.depth, columns) },
        .pass => |own| own,
    };
    const depth_left: Range = .{ .start = pass.depth.end, .end = k };
    const depth = depth_left.peek(kc) orelse {
        const columns = pass.columns_beyond orelse return .{ .{}, .{} };
        return .{ .{}, pass.aheadOf(.b, .{ .end = @min(kc, k) }, columns) };
    };
    const a: contract.Ahead = if (pass.plan.cut.a.prefetched) pass.aheadOf(.a, own.rows, depth) else .{};
    return .{ a, pass.aheadOf(.b, depth, own.columns) };
}

fn aheadOf(pass: *const Pass, comptime side: contract.Side, rows: Range, columns: Range) contract.Ahead {
    return pass.plan.problem.source(side).ahead(&pass.request(side, rows, columns));
}
