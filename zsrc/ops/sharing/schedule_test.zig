//! The scheduler alone, on simulated workers that claim tasks as real ones do.
const std = @import("std");
const real = @import("../../matrix.zig").real;
const pool = @import("../../runtime/pool.zig");
const Pile = @import("Pile.zig");
const Schedule = @import("Schedule.zig");
const Space = @import("Space.zig");

const Outcome = struct {
    workers: usize,
    /// The share of the workers' time, up to the end of the last task, in which they have a task.
    busy: f64,
    /// Elements packed more than once, for each multiply-add.
    repacked: f64,
};

/// The time of a float32 multiply-add on an M4's core, and on its unit.
const core_mac_ns = 0.061 / 4.0;
const unit_mac_ns = 0.285 / 256.0;

fn cores(threads: i64) Schedule.Crew {
    const usual: @import("../../engine/cores.zig").Tuning = .of(.{});
    return .{ .threads = threads, .worker_ns = real(usual.worker_ns), .round_percent = usual.round_percent };
}

fn units(threads: i64) Schedule.Crew {
    const usual: @import("../../engine/units.zig").Tuning = .{};
    return .{ .threads = threads, .worker_ns = real(usual.unit_worker_ns), .round_percent = usual.unit_round_percent };
}

/// m, n, k, and the number of items or pieces of k.
fn simulate(shape: [4]i64, mr: i64, crew: Schedule.Crew) !Outcome {
    const m, const n, const k, const items = shape;
    const schedule: Schedule = .make(.{
        .size = .init(.{ .items = items, .rows = m, .columns = n }),
        .grain = .init(.{ .items = 1, .rows = mr, .columns = 64 }),
        .repack_cost = 24,
        .ns = real(m * n * k * items) * core_mac_ns,
    }, crew);
    var free_at: [64]f64 = @splat(0);
    const clocks = free_at[0..schedule.workers];
    var covered: f64 = 0;
    var edges: f64 = 0;
    for (0..schedule.tasks()) |task| {
        const box = schedule.box(task);
        if (schedule.space.area(box) == 0) continue;
        clocks[std.mem.findMin(f64, clocks)] += schedule.space.area(box);
        covered += schedule.space.area(box);
        edges += real(box.get(.items).len() * (box.get(.rows).len() + box.get(.columns).len()));
    }
    try std.testing.expectEqual(real(m * n * items), covered);
    var total: f64 = 0;
    for (clocks) |clock| total += clock;
    return .{
        .workers = clocks.len,
        .busy = total / (std.mem.max(f64, clocks) * real(clocks.len)),
        .repacked = (edges - real(items * (m + n))) / covered,
    };
}

const large = [_][4]i64{
    .{ 2048, 2048, 2048, 1 },
    .{ 4097, 4095, 4096, 1 },
    .{ 4096, 24576, 1536, 1 },
    .{ 11008, 256, 4096, 1 },
};
/// Each has 2^22 multiply-adds for each of 64 workers, or a little more.
const thin = [_][4]i64{
    .{ 16, 4096, 4096, 1 },   .{ 4096, 16, 4096, 1 }, .{ 4096, 4096, 16, 1 }, .{ 1, 65536, 4096, 1 },
    .{ 30_000_000, 3, 3, 1 }, .{ 110, 110, 800, 32 }, .{ 32, 32, 32, 10000 },
};

fn expectBusy(shapes: []const [4]i64, mr: i64, crew: Schedule.Crew, least_workers: usize, most_repacked: f64) !void {
    var all_good = true;
    for (shapes) |shape| {
        const outcome = try simulate(shape, mr, crew);
        if (outcome.workers >= least_workers and outcome.busy >= 0.9 and outcome.repacked <= most_repacked) continue;
        std.debug.print("{any} on {d} threads: {any}\n", .{ shape, crew.threads, outcome });
        all_good = false;
    }
    try std.testing.expect(all_good);
}

test "8 and 64 cores stay busy, and repack little" {
    for ([_]i64{ 8, 64 }) |threads| {
        const crew = cores(threads);
        try expectBusy(&large, 6, crew, @intCast(threads), 0.012);
        try expectBusy(&thin, 6, crew, @intCast(threads), 0.05);
    }
    // With just 2^22 multiply-adds for each of 8.
    const least = [_][4]i64{
        .{ 16, 2048, 1024, 1 },
        .{ 2048, 16, 1024, 1 },
        .{ 1448, 1448, 16, 1 },
        .{ 323, 323, 323, 1 },
    };
    try expectBusy(&least, 6, cores(8), 8, 0.025);
}

/// The time that units of these speeds take over a stack, as a share of the first one's alone.
fn timeOnUnits(items: i64, speeds: []const f64) f64 {
    const schedule: Schedule = .make(.line(items, 1, real(items << 21) * unit_mac_ns), units(@intCast(speeds.len)));
    var free_at: [4]f64 = @splat(0);
    var last: [4]?usize = @splat(null);
    var end: f64 = 0;
    var task: usize = 0;
    while (task < schedule.tasks()) {
        const worker = std.mem.findMin(f64, free_at[0..speeds.len]);
        const is_slow = last[worker] != null and
            pool.wouldHoldUpTheEnd(last[worker].?, task, schedule.tasks(), speeds.len);
        if (worker != 0 and is_slow) {
            free_at[worker] = std.math.inf(f64);
            continue;
        }
        free_at[worker] += schedule.space.area(schedule.box(task)) / speeds[worker];
        end = @max(end, free_at[worker]);
        last[worker] = task;
        task += 1;
    }
    return end / real(items);
}

test "the unequal units of an M5 Max, and the equal ones of an M4 Pro, stay busy" {
    for ([_]i64{ 64, 1000 }) |items| {
        try std.testing.expect(timeOnUnits(items, &.{ 1, 1 }) * 2 <= 1.0 / 0.9);
        try std.testing.expect(timeOnUnits(items, &.{ 1, 0.33, 0.33 }) * 1.66 <= 1.0 / 0.9);
    }
}

test "a worker that lands on an efficiency cluster's unit does not hold up the end" {
    for ([_]i64{ 16, 64, 1000 }) |items| try std.testing.expect(timeOnUnits(items, &.{ 1, 0.18 }) <= 1);
}

test "a second unit joins at 2^22 multiply-adds" {
    try std.testing.expectEqual(1, units(2).workersFor(128 * 128 * 248 * unit_mac_ns));
    try std.testing.expectEqual(2, units(2).workersFor(128 * 128 * 256 * unit_mac_ns));
}

/// The time of claiming a square's boxes, over the ideal time. The first two workers are on units.
fn pileTime(region: @FieldType(Space, "region"), believed: []const f64, actual: []const f64) !f64 {
    const side = 3000;
    const space: Space = .{
        .size = .init(.{ .items = 1, .rows = side, .columns = side }),
        .grain = .init(.{ .items = 1, .rows = 16, .columns = 64 }),
        .region = region,
        .repack_cost = 24,
        .ns = 5e6,
    };
    var pile: Pile = .of(&space);
    var clocks: [10]f64 = @splat(0);
    var believed_total: f64, var actual_total: f64, var covered: f64, var end: f64 = .{ 0, 0, 0, 0 };
    for (believed, actual) |x, y| believed_total, actual_total = .{ believed_total + x, actual_total + y };
    while (std.mem.min(f64, &clocks) < std.math.inf(f64)) {
        const worker = std.mem.findMin(f64, &clocks);
        const share, const is_core = .{ believed[worker] / believed_total, worker >= 2 };
        const box = pile.claim(.{ .share = share, .round_percent = if (is_core) 30 else 60, .may_refuse = is_core });
        const area = if (box) |found| space.area(found) else 0;
        covered += area;
        end = @max(end, clocks[worker]);
        clocks[worker] += if (box == null) std.math.inf(f64) else area / actual[worker];
    }
    try std.testing.expectEqual(space.area(space.whole()), covered);
    return end * actual_total / covered;
}

test "units and cores end together, even if some are slower than they were taken to be" {
    const speeds = [_]f64{ 17, 17, 1, 1, 1, 1, 1, 1, 1, 1 };
    for (std.enums.values(@FieldType(Space, "region"))) |region| {
        try std.testing.expect(try pileTime(region, &speeds, &speeds) < 1.03);
        try std.testing.expect(try pileTime(region, &speeds, &.{ 17, 17, 1, 1, 1, 1, 0.4, 0.4, 0.4, 0.4 }) < 1.08);
        try std.testing.expect(try pileTime(region, &speeds, &.{ 8, 8, 1, 1, 1, 1, 1, 1, 1, 1 }) < 1.1);
    }
}
