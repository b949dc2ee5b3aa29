//! Queries, points and a metric, and what it costs to compare them.
const Search = @This();
const Engine = @import("../../engine/Engine.zig");
const table = @import("../../engine/table.zig");
const matrix = @import("../../matrix.zig");
const Points = @import("Points.zig");

queries: Points,
points: Points,
metric: matrix.Metric,
/// Of float32, for screening.
engine: *const Engine,

/// No block of queries or points takes more memory than this in float64, unless the least one does.
const most_block_bytes = 8 << 20;
/// A pair costs as much as this many more elements, for its root, its store or its comparison.
const pair_elements = 16;

/// How many vectors fit in so many bytes, as float64.
pub fn fitting(search: *const Search, bytes: i64) i64 {
    return @max(@divFloor(@min(bytes, most_block_bytes), 8 * @max(search.points.width, 1)), 1);
}

/// The time of measuring every pair, which takes about twice that of a product.
pub fn measuringNs(search: *const Search, queries: i64, points: i64) f64 {
    return search.ns(table.coreFor(.f64), 2 *| queries, points);
}

pub fn screeningNs(search: *const Search, queries: i64, points: i64) f64 {
    return search.ns(search.engine.core, queries, points);
}

fn ns(search: *const Search, e: *const Engine, queries: i64, points: i64) f64 {
    const elements = points *| (search.points.width + pair_elements);
    return e.arithmeticNs(queries *| elements) + e.movingNs(elements);
}
