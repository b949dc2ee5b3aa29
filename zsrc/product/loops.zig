//! The loops of a plan over one box of the result. From the outside in: items of a stack, rows (mc),
//! a span of columns, runs, depth (kc), and columns (nc). docs/architecture.md draws them.
const std = @import("std");
const Shape = @import("../engine/Shape.zig");
const matrix = @import("../matrix.zig");
const Worker = @import("../runtime/Worker.zig");
const Pass = @import("Pass.zig");
const Plan = @import("Plan.zig");
const Range = matrix.Range;
const Error = Worker.Error;

pub const Box = struct {
    items: Range,
    rows: Range,
    columns: Range,

    pub fn all(s: *const Shape) Box {
        return .{ .items = .{ .end = s.items() }, .rows = .{ .end = s.m }, .columns = .{ .end = s.n } };
    }
};

/// Runs on the worker's own thread, in `plan.workspace.bytes` of its scratch memory. The shape is the plan's
/// own, or one like it with other addresses, fewer items or less depth.
pub fn run(plan: *const Plan, worker: Worker, s: *const Shape, box: Box) Error!void {
    return runWith(Alone{}, plan, worker, s, box, plan.items_at_once);
}

/// The same, but `innermost.run(worker, pass)` takes the place of the loop over the columns of a pass.
pub fn runWith(
    innermost: anytype,
    plan: *const Plan,
    worker: Worker,
    s: *const Shape,
    box: Box,
    items: i64,
) Error!void {
    std.debug.assert(worker.free_bytes >= plan.workspace.bytes and s.k <= plan.problem.shape.k);
    plan.problem.engine.enter(worker);
    if (s.outer.len == 0 and box.items.len() == s.batch and s.batch <= items) {
        return overSections(innermost, plan, worker, s, box);
    }
    var items_left = box.items;
    while (s.takeItems(&items_left, items)) |some| try overSections(innermost, plan, worker, &some, box);
}

fn overSections(innermost: anytype, plan: *const Plan, worker: Worker, s: *const Shape, box: Box) Error!void {
    const d = &plan.problem.engine.multiply;
    const mc = matrix.evenBlock(box.rows.len(), plan.cut.blocks.mc, d.mr);
    var rows_left = box.rows;
    while (rows_left.take(mc)) |rows| {
        var columns_left = s.columnsInRegion(rows, box.columns);
        const span = plan.evenWidth(columns_left.len(), plan.span);
        while (columns_left.take(span)) |columns| {
            var pass: Pass = .{
                .plan = plan,
                .shape = s,
                .rows = rows,
                .columns = columns,
                .columns_beyond = columns_left.peek(plan.cut.blocks.nc),
                .sums = if (plan.sums_in_scratch)
                    .dense(worker.free + plan.workspace.sums, d.sum_type, rows.len(), columns.len())
                else
                    s.c.at(rows.start, columns.start),
                .totals = worker.free + plan.workspace.totals,
            };
            try overDepth(innermost, worker, &pass);
        }
    }
}

fn overDepth(innermost: anytype, worker: Worker, pass: *Pass) Error!void {
    const s = pass.shape;
    var runs_left: Range = .{ .end = s.k };
    while (runs_left.take(if (s.hasRuns()) Shape.run_depth else s.k)) |steps| {
        pass.run = steps;
        var depth_left = steps;
        while (depth_left.take(pass.plan.cut.blocks.kc)) |depth| {
            if (s.allowance.check_depth != 0 and depth.start > 0 and pass.finishIfDecided()) return;
            pass.begin(depth, worker.free);
            try innermost.run(worker, pass);
        }
    }
}

const Alone = struct {
    inline fn run(_: Alone, worker: Worker, pass: *Pass) Error!void {
        const nc = pass.plan.evenWidth(pass.columns.len(), pass.plan.cut.blocks.nc);
        const next_pass: Pass.Next = .{ .pass = .{ .rows = pass.rows, .columns = pass.columns.peek(nc).? } };
        var columns_left = pass.columns;
        while (columns_left.take(nc)) |columns| {
            try worker.pollBefore(pass.ns(columns));
            pass.multiply(columns, if (columns_left.peek(nc)) |more| .{ .columns = more } else next_pass, worker.free);
            pass.noteAIsPacked();
        }
    }
};
