//! Runs a stack of systems. Threads share out its items, or else each product of a large one.
const Stack = @This();
const std = @import("std");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const cutting = @import("../../engine/cores/cut.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const countItems = @import("../../runtime/axes.zig").items;
const FloatState = @import("../../runtime/cpu.zig").FloatState;
const scratch = @import("../../runtime/scratch.zig");
const Shares = @import("../sharing/Shares.zig");
const System = @import("System.zig");
const Tools = @import("Tools.zig");
const items = @import("items.zig");
const small = @import("small.zig");
const types = @import("types.zig");
const Range = matrix.Range;

pub const Tuning = struct {
    /// Threads share each system that takes longer than this, unless the stack has several for each of them.
    shared_item_ns: i64 = 250_000,
    /// How many systems for each thread are enough to keep them all busy to the end.
    items_each: i64 = 4,
};
pub var tuning: Tuning = .{};

engine: *const Engine,
order: Shape.Order,
/// The first item.
system: types.System,
axes: []const types.SystemAxis = &.{},
/// By worker.
states: []State = &.{},

/// What a worker keeps from one of its tasks to the next.
const State = struct { system: System, failure: types.Failure align(scratch.alignment) };

fn earlier(x: types.Failure, y: types.Failure) types.Failure {
    var first = if (y.column != 0 and (x.column == 0 or y.item < x.item)) y else x;
    const has_both = x.suspect_item != 0 and y.suspect_item != 0;
    first.suspect_item = if (has_both) @min(x.suspect_item, y.suspect_item) else x.suspect_item + y.suspect_item;
    return first;
}

fn workspace(stack: *const Stack) System.Workspace {
    if (small.suits(&stack.system)) return .{ .bytes = small.Workspace.of(&stack.system).bytes };
    return .of(&stack.system, .of(stack.engine, stack.order));
}

/// What one thread needs for the products of one system.
fn productBytes(stack: *const Stack) i64 {
    const given = &stack.system;
    if (small.suits(given)) return 0;
    return Tools.mostScratchBytes(stack.engine, given.rows, @max(given.columns, given.sides));
}

/// The most scratch memory for each thread, for any number of these systems or of smaller ones like them.
pub fn mostScratchBytes(stack: *const Stack) i64 {
    return @sizeOf(State) + stack.workspace().bytes + stack.productBytes();
}

/// Nothing is written before all the scratch memory has been reserved.
pub fn run(stack: *Stack, given: Worker) Worker.Error!types.Failure {
    const first, const count = .{ &stack.system, countItems(stack.axes) };
    if (count == 0 or first.rows == 0 or (first.sides == 0 and (first.columns == 0 or first.is_factored))) return .{};
    takeAsLower(first);
    const is_small, const own = .{ small.suits(first), stack.workspace() };
    // A product may turn this on at any point, which would make an item's NaNs depend on the items before it.
    if (stack.engine.kind == .units and !is_small) FloatState.useDefaultNan();
    const grain: i64 = if (sharesEach(given, count, stack.itemNs())) count else if (is_small) small.at_once else 1;
    const shares: Shares = .make(given, stack.engine.core, count, grain, matrix.real(count) * stack.itemNs());

    // A lone worker may share out its products, and then needs room for every thread's.
    const threads = if (shares.workers() == 1) given.ceiling() else shares.workers();
    var worker = try given.reserve(shares.workers() * (@sizeOf(State) + own.bytes) + threads * stack.productBytes());
    const states: [*]State = @ptrFromInt(worker.take(shares.workers() * @sizeOf(State)));
    stack.states = states[0..@intCast(shares.workers())];
    for (stack.states) |*state| {
        const address = worker.take(own.bytes);
        state.failure = .{};
        state.system = .{ .workspace = own, .scratch = address, .tools = .{
            .worker = undefined,
            .engine = stack.engine,
            .order = stack.order,
            .sizes = .of(stack.engine, stack.order),
            .panel_work = address + own.panel,
        } };
    }
    try if (is_small)
        shares.run(worker, 0, stack, runSmall)
    else
        shares.run(worker, stack.productBytes(), stack, runEach);
    var failure: types.Failure = .{};
    for (stack.states) |*state| failure = earlier(failure, state.failure);
    return failure;
}

/// Whether threads should work on one item after another together.
pub fn sharesEach(worker: Worker, count: i64, item_ns: f64) bool {
    return item_ns >= matrix.real(tuning.shared_item_ns) and count < tuning.items_each * worker.ceiling();
}

/// The transpose of an upper triangle is the lower one of the conjugate matrix.
fn takeAsLower(given: *types.System) void {
    const method = System.methodOf(given);
    if (method == .triangle) given.is_factored = true;
    if (method != .cholesky or !given.a.upper) return;
    given.a = Tools.adjoint(given.a);
    given.factors = given.factors.transposed();
}

/// Roughly: small systems are far from the speed of a product, since they move their matrix several times.
fn itemNs(stack: *const Stack) f64 {
    const given, const core = .{ &stack.system, stack.engine.core };
    const width = given.sides + if (given.is_factored) 0 else @divFloor(given.record_count, 2);
    const elements = (given.rows + 2) *| (given.columns + 2);
    return core.arithmeticNs(elements *| width) + 2 * core.movingNs(elements);
}

/// This and `runEach` are not inlined, to keep the stack of the recursions short.
noinline fn runSmall(stack: *const Stack, worker: Worker, share: Range, index: usize) Worker.Error!void {
    const state, const item_ns = .{ &stack.states[index], stack.itemNs() };
    var left = share;
    while (left.take(small.at_once)) |some| {
        try worker.pollBefore(matrix.real(some.len()) * item_ns);
        state.failure = earlier(
            state.failure,
            small.run(stack.engine, &stack.system, stack.axes, some, state.system.scratch),
        );
    }
}

noinline fn runEach(stack: *const Stack, worker: Worker, share: Range, index: usize) Worker.Error!void {
    const state, const item_ns = .{ &stack.states[index], stack.itemNs() };
    state.system.tools.worker = worker;
    var item = share.start;
    while (item < share.end) : (item += 1) {
        try worker.pollBefore(item_ns);
        const given = items.at(&stack.system, stack.axes, item);
        if (item + 1 < share.end) stack.prefetchAfter(&given);
        const outcome = try state.system.run(&given);
        const suspect_item = if (outcome.is_suspect) item + 1 else 0;
        state.failure = earlier(state.failure, .{
            .item = item + 1,
            .column = outcome.failure,
            .suspect_item = suspect_item,
        });
    }
}

/// A panel is read and written across its rows, which the hardware's prefetcher does not follow.
fn prefetchAfter(stack: *const Stack, given: *const types.System) void {
    const line = 64;
    inline for (.{ "a", "factors", "x" }, .{ 0, 1, 4 }) |name, place| {
        comptime std.debug.assert(std.mem.eql(u8, name, types.System.matrices[place]));
        const stride = stack.axes[stack.axes.len - 1].strides[place];
        const next = matrix.offset(@field(given, name).data, stride);
        var at: i64 = if (stride <= 2 * cutting.tuning.l1_bytes) 0 else stride;
        while (at < stride) : (at += line) {
            @prefetch(@as([*]const u8, @ptrFromInt(matrix.offset(next, at))), .{ .locality = 2 });
        }
    }
}
