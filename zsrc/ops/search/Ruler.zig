//! Measures distances in float64, from a block of queries to a block of points.
const Ruler = @This();
const lanes = @import("../../contract/search.zig").lanes;
const staging = @import("../../engine/staging.zig");
const table = @import("../../engine/table.zig");
const matrix = @import("../../matrix.zig");
const Arena = @import("../Arena.zig");
const Search = @import("Search.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// As many as the kernel measures at once.
pub const most_picked = 32;
/// So many fill the vectors of a transposing copy, and still fit in L1.
const few = 8;

search: *const Search,
/// The present block of queries, one in each row, and the room for it.
queries: Matrix,
query_room: Matrix,
/// The present points, one in each row. It is column-major, so that a vector holds several.
points: Matrix,
/// The same for up to `most_picked` points from anywhere, in less memory, and a few of those on their way there.
picked: Matrix,
few_picked: Matrix,
spare: usize,
lengths: []f64,

/// For blocks of up to so many queries and points.
pub fn make(arena: *Arena, search: *const Search, queries: i64, points: i64) Ruler {
    const width, const room = .{ search.points.width, matrix.roundUp(points, lanes) };
    return .{
        .search = search,
        .queries = undefined,
        .query_room = arena.byRows(.f64, queries, width),
        .points = arena.byColumns(.f64, room, width),
        .picked = arena.byColumns(.f64, lanes, width),
        .few_picked = arena.byRows(.f64, few, width),
        .spare = arena.bytes(search.points.spareBytes(@max(queries, points))),
        .lengths = arena.array(f64, room),
    };
}

pub fn takeQueries(ruler: *Ruler, range: Range) void {
    const all = &ruler.search.queries;
    if (all.rows(range)) |own| if (own.type == .f64) {
        ruler.queries = own;
        return;
    };
    ruler.queries = ruler.query_room;
    all.read(range, ruler.queries, ruler.spare);
}

pub fn takePoints(ruler: *const Ruler, range: Range) void {
    ruler.search.points.read(range, ruler.points, ruler.spare);
}

/// From one of the present queries to the points that up to `most_picked` candidates name.
pub fn measurePicked(ruler: *const Ruler, query: i64, candidates: anytype, to: Matrix) void {
    const all, const count: i64 = .{ &ruler.search.points, @intCast(candidates.len) };
    for (candidates[0..@min(few, candidates.len)]) |candidate| all.prefetch(candidate.index);
    var left: Range = .{ .end = count };
    while (left.take(few)) |some| {
        for (@intCast(some.start)..@intCast(some.end), 0..) |i, place| {
            if (i + few < candidates.len) all.prefetch(candidates[i + few].index);
            const one: Range = .{ .start = candidates[i].index, .end = candidates[i].index + 1 };
            all.read(one, ruler.few_picked.at(@intCast(place), 0), ruler.spare);
        }
        staging.copy(table.coreFor(.f64), some.len(), all.width, ruler.few_picked, ruler.picked.at(some.start, 0));
    }
    ruler.measureTo(ruler.picked, .{ .start = query, .end = query + 1 }, count, to);
}

/// From some of the present queries to the first `count` points, into contiguous rows.
pub fn measure(ruler: *const Ruler, queries: Range, count: i64, to: Matrix) void {
    ruler.measureTo(ruler.points, queries, count, to);
}

fn measureTo(ruler: *const Ruler, points: Matrix, queries: Range, count: i64, to: Matrix) void {
    table.coreFor(.f64).search.measure.?(&.{
        .m = queries.len(),
        .n = count,
        .k = ruler.search.points.width,
        .a = ruler.queries.at(queries.start, 0).data,
        .b = points.data,
        .to = to.data,
        .a_stride = ruler.queries.row_stride,
        .b_stride = points.column_stride,
        .to_stride = to.row_stride,
        .lengths = ruler.lengths.ptr,
        .metric = ruler.search.metric,
    });
}
