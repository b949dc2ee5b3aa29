//! What a caller brings to be packed as narrow weights, as pysme.h describes it.
const matrix = @import("../../matrix.zig");

pub const Weights = extern struct {
    k: i64,
    n: i64,
    b: matrix.Matrix,
    storage: matrix.Storage,
    type: matrix.Type,
    group_size: i64 = 0,
    scales: matrix.Matrix = .dense(0, .f32, 0, 0),
    zero_points: matrix.Matrix = .dense(0, .f32, 0, 0),
};

pub const Quantisation = extern struct { has_offsets: bool = false, rounds_a: bool = false };
