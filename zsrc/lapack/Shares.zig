//! A range of independent rows, columns or items, shared between the cores.
const Shares = @This();
const Call = @import("../Call.zig");
const Schedule = @import("../gemm/Schedule.zig");
const Kernel = @import("../kernel.zig").Kernel;
const Range = @import("../matrix.zig").Range;

count: i64,
/// Null if the caller works alone.
schedule: ?Schedule = null,

/// Cuts fall on multiples of `grain`. The work is in multiply-adds of float32.
pub inline fn make(call: *Call, kernel: *const Kernel, count: i64, grain: i64, work: f64) Shares {
    var crew: Schedule.Crew = .{ .threads = call.ceiling, .on_unit = false, .tuning = call.tuning() };
    if (count <= grain or crew.workersFor(work) == 1) return .{ .count = count };
    crew.threads = call.threadsFor(kernel.core, crew.findsBrief(work));
    if (crew.threads == 1) return .{ .count = count };
    return .{ .count = count, .schedule = .make(.{
        .size = .init(.{ .items = count, .rows = 1, .columns = 1 }),
        .grain = .init(.{ .items = grain, .rows = 1, .columns = 1 }),
        .work = work,
    }, crew) };
}

pub fn workers(shares: *const Shares) usize {
    return if (shares.schedule) |*schedule| schedule.workers else 1;
}

/// Calls `function(context, range, worker)` for each share.
pub inline fn run(shares: *const Shares, call: *Call, context: anytype, comptime function: anytype) Call.Error!void {
    const schedule = if (shares.schedule) |*made| made else return function(context, Range{ .end = shares.count }, 0);
    const Tasks = struct {
        schedule: *const Schedule,
        context: @TypeOf(context),

        /// A cancellation is recorded by the poll that meets it, and memory is reserved beforehand.
        fn run(tasks: *const @This(), task: ?usize, worker: usize) void {
            const box = tasks.schedule.box(task);
            if (tasks.schedule.area(box) > 0) function(tasks.context, box.get(.items), worker) catch {};
        }
    };
    try call.parallel(schedule.demand(), &Tasks{ .schedule = schedule, .context = context }, Tasks.run);
}
