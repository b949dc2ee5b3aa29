//! Runs a stack of systems. Threads share out its items, or else each step of a large one.
const Stack = @This();
const Call = @import("../Call.zig");
const api = @import("../api.zig");
const sharing = @import("../gemm/sharing.zig");
const Kernel = @import("../kernel.zig").Kernel;
const matrix = @import("../matrix.zig");
const pool = @import("../runtime/pool.zig");
const scratch = @import("../runtime/scratch.zig");
const Shares = @import("Shares.zig");
const Steps = @import("Steps.zig");
const System = @import("System.zig");
const items = @import("items.zig");
const small = @import("small.zig");
const Range = matrix.Range;
const real = matrix.real;

call: *Call,
kernel: *const Kernel,
reproducible: bool,
/// The first item.
system: api.System,
axes: []const api.SystemAxis,
workers: []Worker = &.{},

const Worker = struct {
    stack: *const Stack,
    number: usize,
    /// Its products run as a call of their own, on its one thread.
    call: Call,
    system: System,
    failure: api.Failure align(128),

    fn cancel(context: ?*anyopaque) callconv(.c) bool {
        const worker: *const Worker = @ptrCast(@alignCast(context));
        return worker.stack.call.caller.poll(worker.number);
    }

    fn note(worker: *Worker, failure: api.Failure) void {
        worker.failure = earlier(worker.failure, failure);
    }
};

fn earlier(x: api.Failure, y: api.Failure) api.Failure {
    var first = if (y.column != 0 and (x.column == 0 or y.item < x.item)) y else x;
    first.suspect_item = if (@min(x.suspect_item, y.suspect_item) == 0) x.suspect_item + y.suspect_item else @min(x.suspect_item, y.suspect_item);
    return first;
}

/// Nothing is written before all the scratch memory has been reserved.
pub fn run(stack: *Stack) Call.Error!api.Failure {
    const given = &stack.system;
    const t = stack.call.tuning();
    const count = items.count(stack.axes);
    if (count == 0 or given.rows == 0 or (given.sides == 0 and (given.columns == 0 or given.is_factored))) return .{};
    takeAsLower(given);
    const is_small = small.suits(given);
    const sizes: Steps.Sizes = .of(stack.call, stack.kernel, stack.reproducible);
    const workspace: System.Workspace = if (is_small) .{ .bytes = small.Workspace.of(given).bytes } else .of(given, sizes);

    const shares_each = stack.itemMacs() >= t.shared_item_macs and count < t.items_each * stack.call.ceiling;
    const work = real(count) * real(stack.itemMacs()) * sharing.weight(&stack.kernel.core.descriptor);
    const shares: Shares = if (shares_each) .{ .count = count } else .make(stack.call, stack.kernel, count, if (is_small) small.at_once else 1, work);

    var lease: scratch.Lease = .{};
    var layout: scratch.Layout = .{};
    const is_alone = shares.workers() == 1;
    _ = layout.add(@intCast(shares.workers() * @sizeOf(Worker)));
    const memory = try lease.reserve(layout.bytes + @as(i64, @intCast(shares.workers())) * workspace.bytes);
    stack.workers = @as([*]Worker, @ptrFromInt(memory))[0..shares.workers()];
    for (stack.workers, 0..) |*worker, number| {
        const own = memory + layout.add(workspace.bytes);
        worker.stack, worker.number, worker.failure = .{ stack, number, .{} };
        worker.call.begin(stack.call.machine, 1, Worker.cancel, worker);
        worker.system = .{ .workspace = workspace, .scratch = own, .steps = .{
            .call = if (is_alone) stack.call else &worker.call,
            .kernel = stack.kernel,
            .reproducible = stack.reproducible,
            .sizes = sizes,
            .panel_work = own + workspace.panel,
        } };
    }
    defer stack.release(&lease);

    // A lack of memory half way would lose a matrix that is being overwritten, and no other worker
    // than the caller could report it.
    const overwrites = given.factors.data == given.a.data or (given.x.data != 0 and given.x.data == given.b.data) or (given.goal == .qr and given.is_factored);
    if (!is_small and (overwrites or !is_alone)) for (stack.workers) |*worker| {
        var rehearsed = worker.system;
        rehearsed.steps.is_rehearsal = true;
        _ = try rehearsed.run(given);
    };
    try if (is_small) shares.run(stack.call, stack, runSmall) else shares.run(stack.call, stack, runEach);
    var failure: api.Failure = .{};
    for (stack.workers) |*worker| failure = earlier(failure, worker.failure);
    return failure;
}

/// The workers' leases lie in the stack's own memory.
/// This and the functions that run the items are not inlined, to keep the recursions' stack short.
noinline fn release(stack: *Stack, lease: *scratch.Lease) void {
    var leases: [pool.max_workers]scratch.Lease = undefined;
    for (stack.workers, leases[0..stack.workers.len]) |*worker, *own| own.* = worker.call.lease;
    lease.release();
    for (leases[0..stack.workers.len]) |*own| own.release();
}

/// The transpose of an upper triangle is the lower one of the conjugate matrix.
fn takeAsLower(given: *api.System) void {
    const method = System.methodOf(given);
    if (method == .triangle) given.is_factored = true;
    if (method != .cholesky or !given.a.upper) return;
    given.a = Steps.adjoint(given.a);
    given.factors = given.factors.transposed();
}

/// Roughly, in time: small systems are far from the speed of a product.
fn itemMacs(stack: *const Stack) i64 {
    const given = &stack.system;
    const t = stack.call.tuning();
    const width = given.sides + if (given.is_factored) 0 else @divFloor(given.step_count, 2);
    return given.rows *| given.columns *| (width + 2 * t.move_macs) +| t.item_macs;
}

noinline fn runSmall(stack: *const Stack, share: Range, number: usize) Call.Error!void {
    const worker = &stack.workers[number];
    var left = share;
    while (left.take(small.at_once)) |some| {
        try stack.call.pollBefore(number, some.len() * stack.itemMacs());
        worker.note(small.run(stack.kernel.core, &stack.system, stack.axes, some, worker.system.scratch));
    }
}

noinline fn runEach(stack: *const Stack, share: Range, number: usize) Call.Error!void {
    const worker = &stack.workers[number];
    // The caller's own polls, between tasks, know nothing of this shield.
    defer _ = worker.call.caller.shield.lower();
    var item = share.start;
    while (item < share.end) : (item += 1) {
        try worker.system.steps.call.pollBefore(0, stack.itemMacs());
        const given = items.at(&stack.system, stack.axes, item);
        if (item + 1 < share.end) stack.prefetchAfter(&given);
        const outcome = try worker.system.run(&given);
        worker.note(.{ .item = item + 1, .column = outcome.failure, .suspect_item = if (outcome.is_suspect) item + 1 else 0 });
    }
}

/// A panel is read and written across its rows, which the hardware's prefetcher does not follow.
fn prefetchAfter(stack: *const Stack, given: *const api.System) void {
    const line = 64;
    inline for (.{ "a", "factors", "x" }, .{ 0, 1, 4 }) |name, place| {
        const stride = stack.axes[stack.axes.len - 1].strides[place];
        var at: i64 = if (stride <= stack.call.tuning().kernel.small_item_bytes) 0 else stride;
        while (at < stride) : (at += line) @prefetch(@as([*]const u8, @ptrFromInt(matrix.offset(@field(given, name).data, stride + at))), .{ .locality = 2 });
    }
}
