//! The k nearest points to each query. Threads take blocks of queries, and if those are few, parts of the points.
const std = @import("std");
const lanes = @import("../../contract/search.zig").lanes;
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const Arena = @import("../Arena.zig");
const Job = @import("../matmul/Job.zig");
const Crew = @import("../sharing/Schedule.zig").Crew;
const Shares = @import("../sharing/Shares.zig");
const Best = @import("Best.zig");
const Scan = @import("Scan.zig");
const Screen = @import("Screen.zig");
const Search = @import("Search.zig");
const Range = matrix.Range;

/// With blocks this large, sketching the points and packing the queries take a few percent of the product's time.
const ample_block = 1024;
/// Rather than give a thread fewer queries than this, it is given a part of the points.
const least_queries = 128;
/// The lists of a block of queries hold about this many neighbours at most.
const most_neighbours = 1 << 18;
/// Screening costs each query as much as measuring this many points, and each neighbour as much as this many more.
const screening_cost = .{ .query = 128, .neighbour = 4 };
/// Beyond this, the bound on a float32 sum's error no longer holds.
const most_screened_width = 1 << 20;

const Tasks = struct {
    search: *const Search,
    sizes: Scan.Sizes,
    parts: i64,
    results: Best,
    /// The heaps of every part but the first.
    others: Best = undefined,
    has_bad_value: std.atomic.Value(bool) = .init(false),

    fn found(tasks: *const Tasks, part: i64, queries: Range) Best {
        const k, const m = .{ tasks.sizes.k, tasks.search.queries.count };
        const all = if (part == 0) tasks.results else tasks.others.row(part - 1, m * k);
        const start: usize, const end: usize = .{ @intCast(queries.start * k), @intCast(queries.end * k) };
        return .{ .distances = all.distances[start..end], .indices = all.indices[start..end] };
    }

    fn run(tasks: *Tasks, given: Worker, share: Range, _: usize) Worker.Error!void {
        const search = tasks.search;
        // A scan's lists serve one thread, so its products must not be shared out.
        var worker = given.forTask(0, given.free_bytes);
        var arena: Arena = .{ .address = worker.free };
        var scan: Scan = .make(&arena, search, tasks.sizes);
        _ = worker.take(arena.layout.bytes);
        var task = share.start;
        while (task < share.end and !tasks.has_bad_value.load(.monotonic)) : (task += 1) {
            const part, const n = .{ @mod(task, tasks.parts), search.points.count };
            const queries = Range.nth(@divFloor(task, tasks.parts), tasks.sizes.queries, search.queries.count);
            const points = Range.nth(part, matrix.roundUp(@divCeil(n, tasks.parts), lanes), n);
            scan.run(worker, queries, points, tasks.found(part, queries)) catch |err| switch (err) {
                error.BadValue => return tasks.has_bad_value.store(true, .monotonic),
                else => |other| return other,
            };
            if (tasks.parts == 1) try tasks.finish(worker, queries);
        }
    }

    fn finish(tasks: *const Tasks, worker: Worker, queries: Range) Worker.Error!void {
        var left = queries;
        while (left.take(1)) |query| {
            try worker.pollBefore(tasks.search.measuringNs(1, tasks.sizes.k));
            const best = tasks.found(0, query);
            for (1..@intCast(tasks.parts)) |part| {
                const other = tasks.found(@intCast(part), query);
                for (other.distances, other.indices) |distance, index| best.offer(distance, index);
            }
            best.sort();
            if (tasks.search.metric == .dot) for (best.distances) |*product| {
                product.* = 0 - product.*;
            };
        }
    }
};

fn othersAt(arena: *Arena, count: i64) Best {
    return .{ .distances = arena.array(f64, count), .indices = arena.array(i64, count) };
}

/// `results` has k elements for each query, and k is from 1 to the number of points.
pub fn run(given: Worker, search: *const Search, k: i64, results: Best) Scan.Error!void {
    const m, const n, const width = .{ search.queries.count, search.points.count, search.points.width };
    if (m == 0) return;
    const core, const least_screened = .{ search.engine.core, screening_cost.query + screening_cost.neighbour * k };
    const is_screened = n > least_screened and width > 0 and width <= most_screened_width;
    const ns = if (is_screened) search.screeningNs(m, n + ample_block) else search.measuringNs(m, n);
    const threads: i64 = @intCast(Crew.of(given, core, ns).workersFor(ns));

    const most = @min(ample_block, search.fitting(std.math.maxInt(i64)));
    const most_queries = std.math.clamp(@divFloor(most_neighbours, k), 1, most);
    const most_parts = std.math.clamp(@divFloor(n, @max(least_screened, 4 * ample_block)), 1, threads);
    const sharing_queries = if (m >= least_queries * threads) threads else @divCeil(threads, most_parts);
    const queries = @divCeil(m, matrix.roundUp(@divCeil(m, most_queries), sharing_queries));
    const blocks = @divCeil(m, queries);
    // Few queries do little with a block of points, which should then never leave the cache.
    // A lone one copies nothing, and reads best in long streams.
    const is_streamed = queries == 1 and Screen.readsInPlace(search);
    const cached = search.fitting(if (is_streamed) std.math.maxInt(i64) else core.traits.cache_bytes);
    const most_points: i64 = if (is_streamed) 8 * ample_block else 2 * ample_block;
    const points = matrix.roundDown(std.math.clamp(cached, @min(2 * queries, most), most_points), lanes);

    var tasks: Tasks = .{
        .search = search,
        .sizes = .{ .k = k, .queries = queries, .points = @min(points, n), .is_screened = is_screened },
        .parts = std.math.clamp(@divFloor(threads, blocks), 1, most_parts),
        .results = results,
    };
    const shares: Shares = .make(given, core, blocks * tasks.parts, 1, ns);
    const longest = @max(queries, tasks.sizes.points, width);
    const product_bytes = if (is_screened and queries > 1) Job.mostScratchBytes(search.engine, longest, longest) else 0;
    const bytes_each = Arena.measure(Scan.make, .{ search, tasks.sizes }) + product_bytes;
    const others = (tasks.parts - 1) * m * k;
    var worker = try given.reserve(Arena.measure(othersAt, .{others}) + shares.workers() * bytes_each);
    var arena: Arena = .{ .address = worker.free };
    tasks.others = othersAt(&arena, others);
    _ = worker.take(arena.layout.bytes);

    try shares.run(worker, bytes_each, &tasks, Tasks.run);
    if (tasks.has_bad_value.load(.monotonic)) return error.BadValue;
    if (tasks.parts > 1) try tasks.finish(worker, .{ .end = m });
}
