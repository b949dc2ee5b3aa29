//! One thread's search of some points, for a block of queries.
const Scan = @This();
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Shortlists = @import("../../product/Shortlists.zig");
const Worker = @import("../../runtime/Worker.zig");
const Arena = @import("../Arena.zig");
const Best = @import("Best.zig");
const Ruler = @import("Ruler.zig");
const Screen = @import("Screen.zig");
const Search = @import("Search.zig");
const Range = matrix.Range;

pub const Error = Worker.Error || error{BadValue};

pub const Sizes = struct {
    k: i64,
    /// The most in a block.
    queries: i64,
    points: i64,
    is_screened: bool,
};

/// With this many, sorted points spend only a few percent of a scan improving on each other.
const most_stretches = 128;
/// As many queries as the kernel measures at once.
const measured_queries = 4;

sizes: Sizes,
ruler: Ruler,
screen: Screen,
distances: matrix.Matrix,

pub fn make(arena: *Arena, search: *const Search, sizes: Sizes) Scan {
    const ruler: Ruler = .make(arena, search, sizes.queries, @max(sizes.points, sizes.queries));
    const capacity = 2 * (sizes.k + Shortlists.least_room) + @divFloor(sizes.points, pickingCost(search.points.width));
    return .{
        .sizes = sizes,
        .ruler = ruler,
        .screen = if (sizes.is_screened)
            .make(arena, &ruler, sizes.queries, sizes.points, sizes.k, capacity)
        else
            undefined,
        .distances = arena.byRows(.f64, measured_queries, sizes.points),
    };
}

/// Picking out one point to measure costs as much as measuring this many in a block. The fewer its elements, the
/// more the picking itself counts.
fn pickingCost(width: i64) i64 {
    return 5 + @divFloor(800, 16 + width);
}

/// Leaves a heap for each query in `found`.
pub fn run(scan: *Scan, worker: Worker, queries: Range, points: Range, found: Best) Error!void {
    const count, const search = .{ queries.len(), scan.ruler.search };
    found.clear();
    scan.ruler.takeQueries(queries);
    if (scan.sizes.is_screened) scan.screen.begin(&scan.ruler, count);
    // In their own order, sorted points would each be nearer than all before them. So the scan jumps between
    // stretches of them, each of which is long enough to be read as a stream.
    const stretch = matrix.roundUp(@divCeil(@max(points.len(), 1), most_stretches), scan.sizes.points);
    const stretches = @divCeil(@max(points.len(), 0), stretch);
    const step = scatteringStep(stretches);
    var index: i64 = 0;
    var left: Range = .{ .end = 0 };
    for (0..@intCast(@divCeil(@max(points.len(), 0), scan.sizes.points))) |_| {
        if (left.len() == 0) left, index = .{ Range.nth(index, stretch, points.len()), @mod(index + step, stretches) };
        const own = left.take(scan.sizes.points).?;
        const block: Range = .{ .start = points.start + own.start, .end = points.start + own.end };
        try worker.pollBefore(search.screeningNs(count, block.len()));
        if (scan.sizes.is_screened) try scan.screenBlock(worker, block, found);
        try scan.measureBlock(worker, count, block, found);
    }
    if (scan.sizes.is_screened) for (scan.lists(), 0..) |*list, query| {
        list.prune(.{ .end = 0 });
        try scan.measureList(worker, @intCast(query), found);
    };
}

/// Steps of the golden ratio spread most evenly. With no common factor, they come to every stretch.
fn scatteringStep(count: i64) i64 {
    var step: u64 = @intFromFloat(@ceil(matrix.real(count) / std.math.phi));
    while (count > 0 and std.math.gcd(step, @as(u64, @intCast(count))) != 1) step += 1;
    return @intCast(step);
}

fn lists(scan: *const Scan) []Shortlists.List {
    return scan.screen.shortlists.lists[0..@intCast(scan.screen.count)];
}

fn screenBlock(scan: *Scan, worker: Worker, block: Range, found: Best) Error!void {
    var is_wanted = false;
    for (scan.lists()) |*list| {
        list.blocks_unscreened -|= 1;
        is_wanted = is_wanted or list.blocks_unscreened == 0;
    }
    if (!is_wanted) return;
    try scan.screen.take(worker, &scan.ruler, block);
    const k: usize = @intCast(scan.sizes.k);
    for (scan.lists(), 0..) |*list, query| {
        if (list.count < 2 * k + Shortlists.least_room and list.blocks_unscreened == 0) continue;
        list.prune(if (list.blocks_unscreened > 0) block else .{ .end = 0 });
        // These are too close to tell apart, and would leave no room for the next block's.
        if (list.count > k + k / 2 + Shortlists.least_room / 2) try scan.measureList(worker, @intCast(query), found);
    }
}

/// For the queries that it was not screened for.
fn measureBlock(scan: *Scan, worker: Worker, count: i64, block: Range, found: Best) Error!void {
    var has_points, var left: Range = .{ false, .{ .end = count } };
    while (left.take(1)) |first| {
        if (scan.wasScreened(first.start)) continue;
        while (left.len() > 0 and left.start - first.start < measured_queries and !scan.wasScreened(left.start)) {
            left.start += 1;
        }
        const queries: Range = .{ .start = first.start, .end = left.start };
        try worker.pollBefore(scan.ruler.search.measuringNs(queries.len(), block.len()));
        if (!has_points) scan.ruler.takePoints(block);
        has_points = true;
        scan.ruler.measure(queries, block.len(), scan.distances);
        for (0..@intCast(queries.len())) |i| {
            const best = found.row(queries.start + @as(i64, @intCast(i)), scan.sizes.k);
            for (try scan.measured(i, block.len()), @intCast(block.start)..) |distance, index| {
                best.offer(distance, @intCast(index));
            }
        }
    }
}

fn wasScreened(scan: *const Scan, query: i64) bool {
    return scan.sizes.is_screened and scan.lists()[@intCast(query)].blocks_unscreened == 0;
}

/// Empties a query's list into its heap.
fn measureList(scan: *Scan, worker: Worker, query: i64, found: Best) Error!void {
    const list, const best = .{ &scan.lists()[@intCast(query)], found.row(query, scan.sizes.k) };
    var left: Range = .{ .end = @intCast(list.count) };
    while (left.take(@min(Ruler.most_picked, scan.sizes.points))) |some| {
        const candidates = list.candidates[@intCast(some.start)..@intCast(some.end)];
        try worker.pollBefore(scan.ruler.search.measuringNs(1, Ruler.most_picked));
        scan.ruler.measurePicked(query, candidates, scan.distances);
        for (try scan.measured(0, some.len()), candidates) |distance, candidate| best.offer(distance, candidate.index);
    }
    list.count = 0;
}

/// Whatever would make a distance NaN or infinite cannot be sketched either, and so never escapes this check.
fn measured(scan: *const Scan, row: usize, count: i64) error{BadValue}![]const f64 {
    const values = @as([*]const f64, @ptrFromInt(scan.distances.at(@intCast(row), 0).data))[0..@intCast(count)];
    var signs: u64 = 0;
    // Only the highest exponent carries into the sign.
    for (values) |value| signs |= @as(u64, @bitCast(@abs(value))) + (1 << 52);
    return if (signs >> 63 == 0) values else error.BadValue;
}
