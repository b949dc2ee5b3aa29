//! Shortlists points for a block of queries, by a float32 product of their sketches.
const Screen = @This();
const contract = @import("../../contract/search.zig");
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const table = @import("../../engine/table.zig");
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Shortlists = @import("../../product/Shortlists.zig");
const Panels = @import("../../product/sources/Panels.zig");
const Worker = @import("../../runtime/Worker.zig");
const Arena = @import("../Arena.zig");
const Job = @import("../matmul/Job.zig");
const Ruler = @import("Ruler.zig");
const Search = @import("Search.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

shortlists: Shortlists,
candidates: []Shortlists.Candidate,
bounds: []f32,
/// In both types, with the same values.
centre: []f64,
short_centre: []f32,
/// The sketches of the queries, one in each row.
queries: Matrix = undefined,
query_room: usize,
point_room: usize,
panels: usize,
/// Those of a lone query.
products: []f32,
count: i64 = 0,

/// For blocks of up to so many queries and points. Each list has room for `capacity`.
pub fn make(arena: *Arena, ruler: *const Ruler, queries: i64, points: i64, k: i64, capacity: i64) Screen {
    const width, const room = .{ ruler.search.points.width, matrix.roundUp(@max(queries, points), contract.lanes) };
    const d = &ruler.search.engine.multiply;
    return .{
        .shortlists = .{
            .lists = arena.array(Shortlists.List, queries),
            .sift = ruler.search.engine.search.sift.?,
            .terms = arena.array(f32, room),
            .slacks = arena.array(f32, room),
            .places = arena.array(i32, room),
        },
        .candidates = arena.array(Shortlists.Candidate, queries * capacity),
        .bounds = arena.array(f32, queries * (k + 1)),
        .centre = arena.array(f64, width),
        .short_centre = arena.array(f32, width),
        .query_room = arena.bytes(staging.bytes(.f32, matrix.roundUp(queries, contract.lanes), width)),
        .point_room = arena.bytes(staging.bytes(.f32, room, width)),
        .panels = arena.bytes(if (packsAhead(ruler.search, queries)) d.packed_bytes(.b, points, width) else 0),
        .products = arena.array(f32, room),
    };
}

/// Starts on the ruler's present queries. There may be no more of them than of its points.
pub fn begin(screen: *Screen, ruler: *const Ruler, count: i64) void {
    const search, const lists = .{ ruler.search, screen.shortlists.lists };
    screen.count, screen.shortlists.seen = .{ count, 0 };
    screen.findCentre(ruler);
    var from = ruler.queries;
    if (search.points.width < contract.least_row_width) {
        from = ruler.points;
        staging.copy(table.coreFor(.f64), count, search.points.width, ruler.queries, from);
    }
    // The length of a query does not change the order of its products.
    const metric = if (search.metric == .dot) .cosine else search.metric;
    screen.queries = screen.sketch(ruler, from, count, metric, screen.query_room, 0);
    if (count == 1 and !screen.queries.isRowMajor()) {
        const row: Matrix = .dense(screen.point_room, .f32, 1, search.points.width);
        staging.copy(search.engine.core, 1, search.points.width, screen.queries, row);
        screen.queries = .dense(screen.query_room, .f32, 1, search.points.width);
        staging.copy(search.engine.core, 1, search.points.width, row, screen.queries);
    }
    const capacity, const bounds = .{ screen.candidates.len / lists.len, screen.bounds.len / lists.len };
    for (lists[0..@intCast(count)], screen.shortlists.slacks[0..@intCast(count)], 0..) |*list, slack, i| {
        list.candidates = screen.candidates[i * capacity ..][0..capacity];
        list.bounds = screen.bounds[i * bounds ..][0..bounds];
        // For a query of length 1, the points' slacks cover the whole error.
        list.clear(if (metric == .cosine and slack < 1) 0 else 2 * slack);
    }
}

/// The error of a score grows with the distance of its vectors from the centre, so that lies among the queries.
fn findCentre(screen: *const Screen, ruler: *const Ruler) void {
    @memset(screen.centre, 0);
    const is_movable = ruler.search.metric == .euclidean or ruler.search.metric == .sqeuclidean;
    // A sample is enough.
    const step = @divCeil(screen.count, contract.lanes);
    const samples = @divCeil(screen.count, step);
    if (is_movable) for (0..@intCast(samples)) |i| {
        const query: [*]const f64 = @ptrFromInt(ruler.queries.at(@as(i64, @intCast(i)) * step, 0).data);
        for (screen.centre, query) |*total, value| total.* += value;
    };
    for (screen.centre, screen.short_centre) |*long, *short| {
        long.* *= 1 / matrix.real(samples);
        short.* = @floatCast(long.*);
        if (ruler.search.points.view.type != .f64) long.* = short.*;
    }
}

/// Returns the sketches, which lie at `address`. With a query, there are only their products with it.
fn sketch(
    screen: *const Screen,
    ruler: *const Ruler,
    from: Matrix,
    count: i64,
    metric: matrix.Metric,
    address: usize,
    query: usize,
) Matrix {
    const width = ruler.search.points.width;
    const order: staging.Order = if (from.isRowMajor()) .by_rows else .by_columns;
    const to = staging.block(.f32, matrix.roundUp(count, contract.lanes), width, order, address);
    ruler.search.engine.search.sketch.?(&.{
        .count = count,
        .width = width,
        .from = from.data,
        .to = to.data,
        .from_stride = if (order == .by_rows) from.row_stride else from.column_stride,
        .to_stride = if (order == .by_rows) to.row_stride else to.column_stride,
        .centre = if (from.type == .f64) @intFromPtr(screen.centre.ptr) else @intFromPtr(screen.short_centre.ptr),
        .query = query,
        .products = screen.products.ptr,
        .terms = screen.shortlists.terms.ptr,
        .slacks = screen.shortlists.slacks.ptr,
        .type = from.type,
        .metric = metric,
        .is_by_columns = order == .by_columns,
    });
    return to;
}

pub fn readsInPlace(search: *const Search) bool {
    return search.points.width >= contract.least_row_width and search.points.rows(.{ .end = 0 }) != null;
}

/// The sums of a shallow product go to the sink a few rows at a time, and each few would pack B again.
fn packsAhead(search: *const Search, queries: i64) bool {
    const few = Shape.tuning.few_rows;
    return search.engine.kind == .cores and search.points.width < few and queries > few;
}

/// Puts a block of points through the lists. It may overwrite the ruler's points.
pub fn take(screen: *Screen, worker: Worker, ruler: *const Ruler, points: Range) Worker.Error!void {
    const search, const all = .{ ruler.search, &ruler.search.points };
    const from = if (readsInPlace(search)) all.rows(points).? else copied: {
        const room = matrix.roundUp(points.len(), contract.lanes);
        const short = staging.block(.f32, room, all.width, .by_columns, screen.point_room);
        const to = if (all.view.type == .f64) ruler.points else short;
        all.read(points, to, ruler.spare);
        break :copied to;
    };
    screen.shortlists.first = points.start;
    defer screen.shortlists.seen += points.len();
    // A lone query's products are taken as the points are read, since that is all that they cost.
    const lone = if (screen.count == 1) screen.queries.data else 0;
    const sketches = screen.sketch(ruler, from, points.len(), search.metric, screen.point_room, lone);
    if (lone != 0) return screen.shortlists.take(0, screen.products.ptr, .{ .end = points.len() }, false);

    var p: Problem = .{ .engine = search.engine, .shape = .{
        .m = screen.count,
        .n = points.len(),
        .k = all.width,
        .a = screen.queries,
        .b = sketches.transposed(),
        .c = .dense(0, .f32, 0, 0),
    } };
    if (packsAhead(search, screen.count)) {
        search.engine.multiply.pack.?(.b, &.of(.b, p.shape.b, .to_pack, screen.panels), points.len(), all.width);
        const panels: Panels = .{ .engine = search.engine, .data = screen.panels, .kc = all.width, .chunk_bytes = 0 };
        p.setSources(p.sources[0], .{ .panels = panels });
    }
    p.setSink(.{ .sift = .{ .shortlists = &screen.shortlists } });
    try Job.multiply(worker, &p);
}
