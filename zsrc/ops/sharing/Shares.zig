//! A range of independent rows, columns or items, shared between workers.
const Shares = @This();
const Engine = @import("../../engine/Engine.zig");
const Range = @import("../../matrix.zig").Range;
const Worker = @import("../../runtime/Worker.zig");
const Turn = @import("../../runtime/pool.zig").Turn;
const Schedule = @import("Schedule.zig");

count: i64,
/// Null if one worker takes it all.
schedule: ?Schedule = null,

/// Cuts fall on multiples of `grain`. `ns` is the time that one worker would take on this engine.
pub inline fn make(worker: Worker, e: *const Engine, count: i64, grain: i64, ns: f64) Shares {
    if (count <= grain) return .{ .count = count };
    const crew: Schedule.Crew = .of(worker, e, ns);
    return .{ .count = count, .schedule = if (crew.threads > 1) .make(.line(count, grain, ns), crew) else null };
}

pub fn workers(shares: *const Shares) i64 {
    return if (shares.schedule) |*schedule| @intCast(schedule.workers) else 1;
}

/// Calls `function(context, worker, range, index)` for each share. Each worker has an index below `workers`,
/// and its own `bytes_each` of what has been reserved. If there is only one, it is the given worker itself,
/// and so may share its work out further.
pub inline fn run(
    shares: *const Shares,
    worker: Worker,
    bytes_each: i64,
    context: anytype,
    comptime function: anytype,
) Worker.Error!void {
    if (shares.workers() == 1) return function(context, worker, Range{ .end = shares.count }, 0);
    const Tasks = struct {
        schedule: *const Schedule,
        worker: Worker,
        bytes_each: i64,
        context: @TypeOf(context),

        fn run(tasks: *const @This(), turn: Turn) void {
            const range = tasks.schedule.box(turn.task).get(.items);
            var own = tasks.worker.forTask(turn.worker, tasks.bytes_each);
            if (turn.task != null) own.crowd = @intCast(tasks.schedule.workers);
            if (range.len() > 0) function(tasks.context, own, range, turn.worker) catch {};
        }
    };
    const schedule = &shares.schedule.?;
    const tasks: Tasks = .{ .schedule = schedule, .worker = worker, .bytes_each = bytes_each, .context = context };
    try worker.parallel(schedule.demand(), &tasks, Tasks.run);
}
