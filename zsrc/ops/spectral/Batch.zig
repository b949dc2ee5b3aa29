//! Runs a stack of decompositions. Threads share out its items, or else the work of each large one.
const Batch = @This();
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const countItems = @import("../../runtime/axes.zig").items;
const FloatState = @import("../../runtime/cpu.zig").FloatState;
const scratch = @import("../../runtime/scratch.zig");
const Stack = @import("../linalg/Stack.zig");
const Tools = @import("../linalg/Tools.zig");
const items = @import("../linalg/items.zig");
const SystemAxis = @import("../linalg/types.zig").SystemAxis;
const Shares = @import("../sharing/Shares.zig");
const Arena = @import("../Arena.zig");
const Square = @import("Square.zig");
const small = @import("small.zig");
const types = @import("types.zig");
const Range = matrix.Range;

/// With the calling thread's worker.
tools: Tools,
engines: Square.Engines,
/// The first item.
first: types.Decomposition,
axes: []const SystemAxis,
failed_item: std.atomic.Value(i64) = .init(none),
/// What a lone item has found.
count: i64 = 0,

const none = std.math.maxInt(i64);

fn Solver(comptime goal: types.Decomposition.Goal) type {
    return switch (goal) {
        .eigenvalues => @import("Eigen.zig"),
        .singular_values => @import("Singular.zig"),
        .least_squares => @import("Fit.zig"),
    };
}

/// Nothing is written before all the scratch memory has been reserved.
pub fn run(batch: *Batch) Worker.Error!types.Findings {
    const given, const count, const worker = .{ &batch.first, countItems(batch.axes), batch.tools.worker };
    if (count == 0 or given.rows == 0 or given.columns == 0) return .{};
    const core, const ns = .{ batch.tools.engine.core, matrix.real(count) * batch.itemNs() };
    if (small.suits(given)) {
        const shares: Shares = .make(worker, core, count, small.at_once / 4, ns);
        const bytes = scratch.aligned(small.scratchBytes(given));
        try shares.run(try worker.reserve(shares.workers() * bytes), bytes, batch, runSmall);
        batch.count = @min(given.rows, given.columns);
    } else switch (given.goal) {
        inline else => |goal| {
            if (batch.tools.engine.kind == .units) FloatState.useDefaultNan();
            const grain = if (Stack.sharesEach(worker, count, batch.itemNs())) count else 1;
            const shares: Shares = .make(worker, core, count, grain, ns);
            const bytes = batch.scratchBytes(Solver(goal), if (shares.workers() == 1) worker.ceiling() else 1);
            try shares.run(try worker.reserve(shares.workers() * bytes), bytes, batch, Each(Solver(goal)).run);
        },
    }
    const failed = batch.failed_item.raw;
    return .{ .failed_item = if (failed == none) 0 else failed + 1, .count = batch.count };
}

/// Roughly. Rotations and reductions take about the same in the sizes where they meet.
fn itemNs(batch: *const Batch) f64 {
    const given = &batch.first;
    const long, const short = .{ @max(given.rows, given.columns), @min(given.rows, given.columns) };
    const passes: i64 = if (given.hasVectors()) 2 else 1;
    const core = batch.tools.engine.core;
    const lone = core.arithmeticNs(passes * (long + 4 * short) *| short *| (short + 400));
    return if (small.suits(given)) lone / matrix.real(core.multiply.lanes) else lone;
}

noinline fn scratchBytes(batch: *const Batch, comptime Own: type, threads: i64) i64 {
    const given, const t = .{ &batch.first, &batch.tools };
    var arena: Arena = .measuring;
    const solver: Own = .make(&arena, t, given);
    const order = @min(given.rows, given.columns);
    const products = @max(
        Tools.mostScratchBytes(t.engine, order, @max(order, given.sides)),
        Tools.mostScratchBytes(batch.engines.real, order, order),
    );
    return arena.layout.bytes + solver.nestedBytes(t, given, threads) + threads * products;
}

noinline fn runSmall(batch: *Batch, given: Worker, share: Range, _: usize) Worker.Error!void {
    var worker, var left = .{ given, share };
    const room, const item_ns = .{ worker.take(scratch.aligned(small.scratchBytes(&batch.first))), batch.itemNs() };
    while (left.take(small.at_once)) |some| {
        try worker.pollBefore(matrix.real(some.len()) * item_ns);
        const failed = small.run(batch.tools.engine, &batch.first, batch.axes, some, room) orelse continue;
        _ = batch.failed_item.fetchMin(failed, .monotonic);
    }
}

fn Each(comptime Own: type) type {
    return struct {
        noinline fn run(batch: *Batch, worker: Worker, share: Range, _: usize) Worker.Error!void {
            var t = batch.tools;
            var arena: Arena = .{ .address = worker.free };
            var solver: Own = .make(&arena, &t, &batch.first);
            t.worker = worker;
            _ = t.worker.take(arena.layout.bytes);
            var item = share.start;
            while (item < share.end) : (item += 1) {
                try worker.pollBefore(batch.itemNs());
                const found = try solver.run(&t, batch.engines, &items.at(&batch.first, batch.axes, item));
                if (found == null) _ = batch.failed_item.fetchMin(item, .monotonic);
                if (item == 0) batch.count = found orelse 0;
            }
        }
    };
}
