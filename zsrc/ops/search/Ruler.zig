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

search: *const Search,
/// The present block of queries, one in each row, and the room for it.
queries: Matrix,
query_room: Matrix,
/// The present points, one in each row. It is column-major, so that a vector holds several.
points: Matrix,
/// For `lanes` points that are picked from anywhere.
picked: Matrix,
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
        .picked = arena.byRows(.f64, @min(points, lanes), width),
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

/// Takes the points that up to `lanes` candidates name.
pub fn pickPoints(ruler: *const Ruler, candidates: anytype) void {
    const all = &ruler.search.points;
    for (candidates) |candidate| all.prefetch(candidate.index);
    for (candidates, 0..) |candidate, place| {
        const one: Range = .{ .start = candidate.index, .end = candidate.index + 1 };
        all.read(one, ruler.picked.at(@intCast(place), 0), ruler.spare);
    }
    staging.copy(table.coreFor(.f64), @intCast(candidates.len), all.width, ruler.picked, ruler.points);
}

/// From some of the present queries to the first `count` points, into contiguous rows.
pub fn measure(ruler: *const Ruler, queries: Range, count: i64, to: Matrix) void {
    table.coreFor(.f64).search.measure.?(&.{
        .m = queries.len(),
        .n = count,
        .k = ruler.search.points.width,
        .a = ruler.queries.at(queries.start, 0).data,
        .b = ruler.points.data,
        .to = to.data,
        .a_stride = ruler.queries.row_stride,
        .b_stride = ruler.points.column_stride,
        .to_stride = to.row_stride,
        .lengths = ruler.lengths.ptr,
        .metric = ruler.search.metric,
    });
}
