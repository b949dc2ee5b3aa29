//! The contract for searching, as csrc/kernels/contract/search.h defines it.
const matrix = @import("../matrix.zig");

pub const lanes = 64;
/// A narrower vector is sketched by columns.
pub const least_row_width = 16;

pub const Sketch = extern struct {
    count: i64,
    width: i64,
    from: usize,
    to: usize,
    from_stride: i64,
    to_stride: i64,
    centre: usize,
    query: usize = 0,
    products: ?[*]f32 = null,
    terms: [*]f32,
    slacks: [*]f32,
    type: matrix.Type,
    metric: matrix.Metric,
    is_by_columns: bool,
};

pub const Measure = extern struct {
    m: i64,
    n: i64,
    k: i64,
    a: usize,
    b: usize,
    to: usize,
    a_stride: i64,
    b_stride: i64,
    to_stride: i64,
    lengths: [*]f64,
    metric: matrix.Metric,
};

pub const Sift = fn (sums: [*]const f32, terms: ?[*]const f32, count: i64, threshold: f32, [*]i32) callconv(.c) i64;

pub const Searcher = extern struct {
    sketch: ?*const fn (*const Sketch) callconv(.c) void = null,
    sift: ?*const Sift = null,
    measure: ?*const fn (*const Measure) callconv(.c) void = null,
};
