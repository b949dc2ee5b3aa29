//! One worker's loops over one box of the result. From the outside in: items of a stack, rows (mc),
//! a span of columns, runs, depth (kc), and columns (nc). docs/architecture.md draws them.
const Loops = @This();
const Call = @import("../Call.zig");
const matrix = @import("../matrix.zig");
const Nest = @import("Nest.zig");
const Problem = @import("Problem.zig");
const Step = @import("Step.zig");
const Team = @import("Team.zig");
const runs = @import("runs.zig");
const Range = matrix.Range;

call: *Call,
nest: *const Nest,
worker: usize,
workspace: usize,
/// If set, this worker is the caller, and shares the innermost loop with others.
team: ?Team = null,

pub const Error = error{Cancelled};

pub fn run(loops: *Loops, stack: *const Problem, items: Range, rows: Range, columns: Range) Error!void {
    const at_once = if (loops.team == null) loops.nest.items_at_once else 1;
    if (stack.outer.len == 0 and items.len() == stack.batch and stack.batch <= at_once) return loops.overRows(stack, rows, columns);
    var items_left = items;
    while (stack.takeItems(&items_left, at_once)) |some| try loops.overRows(&some, rows, columns);
}

fn overRows(loops: *Loops, p: *const Problem, all_rows: Range, all_columns: Range) Error!void {
    const nest = loops.nest;
    const d = &p.kernel.descriptor;
    const mc = matrix.evenBlock(all_rows.len(), nest.blocks.mc, d.mr);
    var rows_left = all_rows;
    while (rows_left.take(mc)) |rows| {
        var columns_left = p.columnsInRegion(rows, all_columns);
        const span = nest.evenWidth(p, columns_left.len(), nest.span);
        while (columns_left.take(span)) |columns| {
            var step: Step = .{
                .nest = nest,
                .problem = p,
                .rows = rows,
                .columns = columns,
                .columns_beyond = columns_left.peek(nest.blocks.nc),
                .sums = if (nest.sums_in_scratch)
                    .dense(loops.workspace + nest.workspace.sums, d.sum_type, rows.len(), columns.len())
                else
                    p.c.at(rows.start, columns.start),
                .totals = loops.workspace + nest.workspace.totals,
            };
            var steps_left: Range = .{ .end = p.k };
            while (steps_left.take(if (p.hasRuns()) runs.depth else p.k)) |steps| {
                step.run = steps;
                try loops.overDepth(&step);
            }
        }
    }
}

fn overDepth(loops: *Loops, step: *Step) Error!void {
    const nest = loops.nest;
    const nc = nest.evenWidth(step.problem, step.columns.len(), nest.blocks.nc);
    var depth_left = step.run;
    while (depth_left.take(nest.blocks.kc)) |depth| {
        if (step.problem.c.type == .bool and depth.start > 0 and step.finishIfAllTrue()) return;
        step.begin(depth, loops.workspace);
        if (loops.team) |team| {
            try loops.poll(step, step.columns);
            try team.run(loops.call, step, loops.workspace);
            continue;
        }
        if (step.problem.terms != null) {
            step.prepare(step.rows);
            step.noteAIsPacked();
        }
        var columns_left = step.columns;
        while (columns_left.take(nc)) |columns| {
            try loops.poll(step, columns);
            const next: Step.Next = if (columns_left.peek(nc)) |more| .{ .columns = more } else .{ .step = .{ .rows = step.rows, .columns = step.columns.peek(nc).? } };
            step.multiply(columns, next, loops.workspace);
            step.noteAIsPacked();
        }
    }
}

/// Between blocks only, so that a product of one block never pays for it.
fn poll(loops: *Loops, step: *const Step, columns: Range) Error!void {
    const p = step.problem;
    const padding = p.tuning.item_padding_side;
    try loops.call.pollBefore(loops.worker, p.batch *| (step.rows.len() + padding) *| (columns.len() + padding) *| (step.depth.len() + padding));
}
