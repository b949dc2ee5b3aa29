//! The distance from every query to every point. Threads share the blocks of the result.
const std = @import("std");
const lanes = @import("../../contract/search.zig").lanes;
const staging = @import("../../engine/staging.zig");
const table = @import("../../engine/table.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const Arena = @import("../Arena.zig");
const Shares = @import("../sharing/Shares.zig");
const Ruler = @import("Ruler.zig");
const Search = @import("Search.zig");
const Range = matrix.Range;

/// With this many queries to a block, laying out its points takes no time to speak of.
const block_queries = 256;

const Blocks = struct {
    search: *const Search,
    to: matrix.Matrix,
    queries: i64,
    points: i64,
    /// Whether the queries and the points have changed places, so that each block must be transposed.
    is_swapped: bool,

    const Room = struct { ruler: Ruler, block: matrix.Matrix };

    fn room(arena: *Arena, blocks: *const Blocks) Room {
        return .{
            .ruler = .make(arena, blocks.search, blocks.queries, blocks.points),
            .block = arena.byRows(.f64, if (blocks.is_swapped) blocks.queries else 0, blocks.points),
        };
    }

    fn across(blocks: *const Blocks) i64 {
        return @divCeil(blocks.search.points.count, blocks.points);
    }

    fn run(blocks: *const Blocks, worker: Worker, share: Range, _: usize) Worker.Error!void {
        const search = blocks.search;
        var arena: Arena = .{ .address = worker.free };
        var own = room(&arena, blocks);
        var block = share.start;
        while (block < share.end) : (block += 1) {
            const down, const along = .{ @divFloor(block, blocks.across()), @mod(block, blocks.across()) };
            const queries = Range.nth(down, blocks.queries, search.queries.count);
            const points = Range.nth(along, blocks.points, search.points.count);
            try worker.pollBefore(search.measuringNs(queries.len(), points.len()));
            if (block == share.start or along == 0) own.ruler.takeQueries(queries);
            if (block == share.start or blocks.across() > 1) own.ruler.takePoints(points);
            const to = blocks.to.at(queries.start, points.start);
            own.ruler.measure(.{ .end = queries.len() }, points.len(), if (blocks.is_swapped) own.block else to);
            if (blocks.is_swapped) staging.copy(table.coreFor(.f64), queries.len(), points.len(), own.block, to);
        }
    }
};

/// `to` is float64, with contiguous rows.
pub fn run(worker: Worker, given: Search, to: matrix.Matrix) Worker.Error!void {
    // A vector's lanes run along the points, and a few of those would leave most lanes empty.
    const is_swapped = given.points.count < @min(lanes / 3, given.queries.count) and given.points.packed_form == null;
    var search = given;
    if (is_swapped) search.queries, search.points = .{ given.points, given.queries };
    const m, const n, const core = .{ search.queries.count, search.points.count, search.engine.core };
    if (m == 0 or n == 0) return;
    // Each few queries read all the points of a block, which must therefore stay in the cache.
    const most_points = matrix.roundDown(search.fitting(@divFloor(core.traits.cache_bytes, 4)), lanes);
    const blocks: Blocks = .{
        .search = &search,
        .to = if (is_swapped) to.transposed() else to,
        .is_swapped = is_swapped,
        .queries = matrix.evenBlock(m, @min(block_queries, search.fitting(std.math.maxInt(i64))), 4),
        .points = matrix.evenBlock(n, most_points, lanes),
    };
    const count = @divCeil(m, blocks.queries) * blocks.across();
    const shares: Shares = .make(worker, core, count, 1, search.measuringNs(m, n));
    const bytes_each = Arena.measure(Blocks.room, .{&blocks});
    try shares.run(try worker.reserve(shares.workers() * bytes_each), bytes_each, &blocks, Blocks.run);
}
