//! The last stage of a reduction: sweeps narrow a band to its diagonal and one more, as decompose.h describes.
//!
//! A sweep is named by the first index of its first reflection. It may take a step once the sweep before is
//! `lead_steps` further on. So threads follow each other down the band, each with a few sweeps that share its cache.
const Band = @This();
const std = @import("std");
const contract = @import("../../contract/decompose.zig");
const staging = @import("../../engine/staging.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const Turn = @import("../../runtime/pool.zig").Turn;
const scratch = @import("../../runtime/scratch.zig");
const Tools = @import("../linalg/Tools.zig");
const Crew = @import("../sharing/Schedule.zig").Crew;
const Arena = @import("../Arena.zig");
const Method = @import("Method.zig");
const Matrix = matrix.Matrix;

/// The next step needs only one, but the lines around its blocks reach into those of another.
const lead_steps = 2;
/// The sweeps of one task.
const least_sweeps = 2;
const most_sweeps = 8;

method: Method,
/// Columns overlap where they hold nothing.
m: Matrix,
bytes: i64,
/// For each task, how many rounds of steps it has done.
progress: []Progress,

const Progress = struct { rounds: std.atomic.Value(i64) align(scratch.alignment) };

pub fn make(arena: *Arena, method: Method) Band {
    const bytes = method.element.bytes();
    const line = @divExact(contract.band_line, bytes);
    const side = matrix.roundUp(method.order, line);
    // A bulge is as wide again as the band.
    const diagonals = method.width * @as(i64, if (method.is_hermitian) 2 else 3) + 2 * (line + contract.band_group);
    const stride = matrix.roundUp(@min(diagonals, side) * bytes, contract.band_line) | contract.band_line;
    const total = side * (stride + bytes);
    return .{
        .method = method,
        .m = .{ .data = arena.bytes(total), .row_stride = bytes, .column_stride = stride, .type = method.element },
        .bytes = total,
        .progress = arena.array(Progress, if (method.hasBand()) @divCeil(method.order, least_sweeps) else 0),
    };
}

/// For each thread.
pub fn workerBytes(method: Method) i64 {
    const stride = contract.Chase.workStride(method.element, method.width);
    return scratch.aligned((most_sweeps + contract.Chase.work_columns) * stride);
}

/// The columns of `a` are contiguous.
pub fn take(band: *const Band, t: *const Tools, a: Matrix) void {
    const order, const width = .{ band.method.order, band.method.width };
    Tools.bzero(band.m.data, @intCast(band.bytes));
    if (!band.method.hasBand()) return staging.copy(t.engine.core, order, order, a, band.m);
    var j: i64 = 0;
    while (j < order) : (j += 1) {
        const top = if (band.method.is_hermitian) j else j - width;
        const first, const last = .{ @max(top, 0), @min(top + width, order - 1) };
        staging.copy(t.engine.core, last + 1 - first, 1, a.at(first, j), band.m.at(first, j));
    }
}

/// Those that are left after `narrow`. The last element beside the diagonal is 0.
pub fn readDiagonals(band: *const Band, diagonal: []f64, beside: []f64) void {
    const m = if (band.method.is_hermitian) band.m.transposed() else band.m;
    for (0..@intCast(band.method.order)) |index| {
        const i: i64 = @intCast(index);
        diagonal[index] = m.get(i, i)[0];
        beside[index] = if (i + 1 < band.method.order) m.get(i, i + 1)[0] else 0;
    }
}

/// A Hermitian band needs no sweep to clear what lies below its first element.
pub fn firstSweep(method: Method) i64 {
    return @intFromBool(method.is_hermitian);
}

/// For each of `Method.sides`, a matrix gets the reflections of each sweep in its column, from the diagonal down.
pub fn narrow(band: *const Band, t: *const Tools, kept: [2]Matrix) Tools.Error!void {
    const method, const core = .{ band.method, t.engine.core };
    const steps = @divCeil(method.order, method.width);
    var chase: Chase = .{ .band = band, .tools = t, .kept = kept };
    chase.step_ns = method.stepNs(core);
    const ns = chase.step_ns * matrix.real(method.order * steps) / 2;
    // The sweeps become shorter, and each thread needs room for its own behind those of the last.
    const room = @divFloor(steps, 2 * lead_steps);
    const crew: Crew = .of(t.worker, core, ns);
    const workers = @min(crew.workersFor(ns), core.traits.fast_count, @divFloor(room, least_sweeps));
    if (workers <= 1) return chase.runAll();
    chase.sweeps = @min(@divFloor(room, workers), most_sweeps);
    const tasks: usize = @intCast(@divCeil(method.order - firstSweep(method), chase.sweeps));
    for (band.progress[0..tasks]) |*progress| progress.rounds = .init(0);
    try t.worker.parallel(.{ .workers = @intCast(workers), .tasks = tasks }, &chase, Chase.runTask);
}

const Chase = struct {
    band: *const Band,
    tools: *const Tools,
    kept: [2]Matrix,
    step_ns: f64 = 0,
    sweeps: i64 = most_sweeps,

    fn runAll(chase: *const Chase) Tools.Error!void {
        var first = firstSweep(chase.band.method);
        while (first < chase.band.method.order) : (first += chase.sweeps) {
            try chase.run(chase.tools.worker, first, null);
        }
    }

    /// Tasks are claimed in order, so the one that a task waits for is running.
    fn runTask(chase: *const Chase, turn: Turn) void {
        const task = turn.task orelse return chase.runAll() catch {};
        const worker = chase.tools.worker.forTask(turn.worker, workerBytes(chase.band.method));
        const first = firstSweep(chase.band.method) + @as(i64, @intCast(task)) * chase.sweeps;
        chase.run(worker, first, task) catch {};
        // After a cancellation the results mean nothing, so the next task may as well go on to notice it.
        chase.band.progress[task].rounds.store(std.math.maxInt(i64), .release);
    }

    /// In each round every sweep takes one step.
    fn run(chase: *const Chase, given: Worker, first: i64, task: ?usize) Tools.Error!void {
        const method, const progress = .{ chase.band.method, chase.band.progress };
        var worker = given;
        const room = worker.take(workerBytes(method));
        const sweeps = @min(chase.sweeps, method.order - first);
        const rounds = @divCeil(method.order - first, method.width) + lead_steps * (sweeps - 1);
        var round: i64 = 0;
        while (round < rounds) : (round += 1) {
            try worker.pollBefore(chase.step_ns * matrix.real(sweeps));
            if ((task orelse 0) > 0) waitFor(&progress[task.? - 1], round + lead_steps * chase.sweeps + 1);
            var own: i64 = 0;
            while (own < sweeps and lead_steps * own <= round) : (own += 1) {
                chase.step(first + own, round - lead_steps * own, room, own);
            }
            if (task) |number| progress[number].rounds.store(round + 1, .release);
        }
    }

    fn step(chase: *const Chase, sweep: i64, number: i64, room: usize, own: i64) void {
        const method = chase.band.method;
        const start = sweep + number * method.width;
        if (start >= method.order) return;
        const stride = contract.Chase.workStride(method.element, method.width);
        var kept: [2]usize = @splat(0);
        for (0..method.sides()) |side| kept[side] = chase.kept[side].at(start, sweep).data;
        chase.tools.engine.decompose.chase.?(&.{
            .band = chase.band.m.data,
            .stride = chase.band.m.column_stride,
            .before = if (number == 0) @max(start - 1, 0) else start - method.width,
            .start = start,
            .end = @min(start + method.width, method.order),
            .carried = matrix.offset(room, (contract.Chase.work_columns + own) * stride),
            .work = room,
            .work_stride = stride,
            .left = kept[@intFromBool(!method.is_hermitian)],
            .right = kept[0],
            .is_hermitian = method.is_hermitian,
        });
    }
};

fn waitFor(progress: *const Progress, rounds: i64) void {
    // About as long as a round. After that the other thread may be waiting for this very CPU.
    const spins = 200;
    while (true) {
        for (0..spins) |_| if (progress.rounds.load(.acquire) >= rounds) return else std.atomic.spinLoopHint();
        std.Thread.yield() catch {};
    }
}
