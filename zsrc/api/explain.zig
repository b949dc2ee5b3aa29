//! What a product would do, from the very job that it would run.
const Cut = @import("../engine/Cut.zig");
const Axis = @import("../engine/Shape.zig").Axis;
const Job = @import("../ops/matmul/Job.zig");
const matmul = @import("../ops/matmul/matmul.zig");
const Problem = @import("../product/Problem.zig");
const Worker = @import("../runtime/Worker.zig");
const Entry = @import("Entry.zig");
const products = @import("products.zig");
const api = @import("types.zig");
const validate = @import("validate.zig");

const Describer = struct {
    result: *api.Explanation,

    /// The first job stands for them all.
    pub fn take(describer: Describer, _: Worker, job: *const Job) Worker.Error!bool {
        const p, const cut = .{ job.problem, cutOf(job) };
        const d = &p.engine.multiply;
        // The operands are named as the caller gave them.
        const a, const b = if (p.shape.is_transposed) .{ cut.b, cut.a } else .{ cut.a, cut.b };
        describer.result.* = .{
            .plan = .{
                .backend = p.engine.backend,
                .kernel = p.engine.name,
                .route = if (p.sink == .parts) "strassen" else @tagName(job.route),
                .threads = @intCast(job.sharing.workers()),
                .mc = cut.blocks.mc,
                .nc = cut.blocks.nc,
                .kc = cut.blocks.kc,
                .mr = d.mr,
                .nr = d.nr,
                .scratch_bytes = job.scratchBytes(),
                .sum_type = d.sum_type,
            },
            .entry = if (job.route == .scale) "" else @tagName(cut.entry),
            .sources = .{ @tagName(p.sources[0]), @tagName(p.sources[1]) },
            .accesses = .{ @tagName(a.state), @tagName(b.state) },
            .is_staged = .{ a.staged != null, b.staged != null },
            .sink = @tagName(p.sink),
            .uses_both_engines = job.sharing.usesBothEngines(),
            .estimated_ns = if (job.route == .scale) 0 else p.engine.ns(&p.shape, cut.entry),
        };
        return false;
    }
};

fn cutOf(job: *const Job) Cut {
    const s = &job.problem.shape;
    return switch (job.route) {
        .scale => .{ .entry = .block, .a = .{}, .b = .{}, .blocks = .{ .mc = 0, .nc = 0, .kc = 0 } },
        .direct => |direct| .{
            .entry = .block,
            .a = .{ .state = direct.a },
            .b = .{ .state = direct.b },
            .blocks = .{ .mc = s.m, .nc = s.n, .kc = s.k },
        },
        .blocked, .split_k => job.plan.cut,
    };
}

fn explain(
    given: ?*const api.Product,
    axes: []Axis,
    options: ?*const api.Options,
    mode: api.Mode,
    to: *api.Explanation,
) Entry.Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, mode);
    defer entry.end();
    var p: Problem = undefined;
    try validate.product(&p, &entry, given, .gemm);
    try validate.stack(&p.shape, axes);
    try matmul.eachJob(entry.worker(), &p, products.algorithm(mode), Describer{ .result = to });
}

export fn pysme_explain(product: ?*const api.Product, options: ?*const api.Options, result: ?*api.Plan) api.Status {
    var whole: api.Explanation = undefined;
    const status = Entry.status(explain(product, &.{}, options, .as_set, &whole));
    if (status == .ok) (result orelse return .null_pointer).* = whole.plan;
    return status;
}

export fn _pysme_explain_stack(
    product: ?*const api.Product,
    axes: [*]Axis,
    count: usize,
    options: ?*const api.Options,
    mode: api.Mode,
    result: *api.Explanation,
) api.Status {
    return Entry.status(explain(product, axes[0..count], options, mode, result));
}
