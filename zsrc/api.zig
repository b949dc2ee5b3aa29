//! The types of pysme.h, for the library and for its Zig clients.
pub const matrix = @import("matrix.zig");

pub const Status = enum(c_int) { ok, null_pointer, bad_size, bad_type, misaligned, no_memory, cancelled, vector_length, bad_value, _ };

pub const Product = extern struct {
    m: i64,
    n: i64,
    k: i64,
    batch: i64 = 1,
    a: matrix.Matrix,
    b: matrix.Matrix,
    c: matrix.Matrix,
    alpha: matrix.Factor = matrix.one,
    beta: matrix.Factor = matrix.zero,
    packed_b: ?*const anyopaque = null,
    allow_f16_sums: bool = false,
};

pub const Layer = extern struct {
    bias: usize = 0,
    residual: usize = 0,
    bias_type: matrix.Type = .f32,
    activation: matrix.Activation = .identity,
};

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

pub const Goal = enum(u8) { factor, solve, solve_transposed, invert, determinant, qr };

pub const Scrutiny = enum(u8) { none, for_noise, wary };

pub const System = extern struct {
    rows: i64,
    columns: i64,
    sides: i64 = 0,
    step_count: i64,
    b_rows: i64 = 0,
    a: matrix.Matrix,
    factors: matrix.Matrix = absent,
    steps: matrix.Matrix = absent,
    b: matrix.Matrix = absent,
    x: matrix.Matrix = absent,
    logarithm: matrix.Matrix = absent,
    goal: Goal,
    is_factored: bool = false,
    clears: bool = false,
    scrutiny: Scrutiny = .none,
    stops_if_suspect: bool = false,

    pub const matrices = .{ "a", "factors", "steps", "b", "x", "logarithm" };
    const absent: matrix.Matrix = .dense(0, .f32, 0, 0);
};

pub const SystemAxis = extern struct { size: i64, strides: [System.matrices.len]i64 };
pub const Failure = extern struct { item: i64 = 0, column: i64 = 0, suspect_item: i64 = 0 };

pub const Verdict = enum(u8) { sure, doubtful, undone };
pub const Reports = ?*const fn () callconv(.c) bool;

/// `usual` follows the process's setting.
pub const Mode = enum(u8) { default, reproducible, strassen, usual };

pub const Options = extern struct {
    threads: i64 = 0,
    cancel: ?*const fn (?*anyopaque) callconv(.c) bool = null,
    context: ?*anyopaque = null,
};

pub const Plan = extern struct {
    backend: [*:0]const u8,
    kernel: [*:0]const u8,
    route: [*:0]const u8,
    threads: i64,
    mc: i64,
    nc: i64,
    kc: i64,
    mr: i64,
    nr: i64,
    scratch_bytes: i64,
    sum_type: matrix.Type,
};
