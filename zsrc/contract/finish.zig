//! The contract for finishing, as csrc/kernels/contract/finish.h defines it.
const matrix = @import("../matrix.zig");
const Parts = @import("move.zig").Parts;
const View = @import("move.zig").View;
const Type = matrix.Type;

pub const Store = extern struct {
    rows: i64,
    columns: i64,
    sums: usize,
    sums_stride: i64,
    to: View,
    to_bytes: i64,
    alpha: matrix.Factor,
    beta: matrix.Factor,
    as_truth: bool = false,
};

pub const Layer = extern struct {
    rows: i64,
    columns: i64,
    sums: usize,
    sums_stride: i64,
    to: View,
    bias: View = .{ .data = 0, .row_stride = 0, .column_stride = 0 },
    residual: usize = 0,
    to_type: Type,
    bias_type: Type = .f32,
    activation: matrix.Activation = .identity,
};

pub const Finisher = extern struct {
    store: ?*const fn (*const Store) callconv(.c) void = null,
    layer: ?*const fn (*const Layer) callconv(.c) void = null,
    put_parts: ?*const fn (*const Parts, adds: bool) callconv(.c) void = null,
};
