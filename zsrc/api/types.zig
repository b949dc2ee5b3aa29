//! The types of pysme.h and pysme_private.h, for the library and for its Zig clients.
pub const matrix = @import("../matrix.zig");
const linalg = @import("../ops/linalg/types.zig");
const spectral = @import("../ops/spectral/types.zig");

pub const Status = enum(c_int) {
    ok,
    null_pointer,
    bad_size,
    bad_type,
    misaligned,
    no_memory,
    cancelled,
    vector_length,
    bad_value,
    _,
};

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

pub const Weights = @import("../ops/packed/types.zig").Weights;
pub const Quantisation = @import("../ops/packed/types.zig").Quantisation;
pub const Layout = @import("../ops/packed/layout.zig").Layout;

pub const Search = extern struct {
    m: i64,
    n: i64,
    width: i64,
    queries: matrix.Matrix,
    points: matrix.Matrix,
    packed_points: ?*const anyopaque = null,
    metric: matrix.Metric,
};

pub const Goal = linalg.Goal;
pub const Scrutiny = linalg.Scrutiny;
pub const System = linalg.System;
pub const SystemAxis = linalg.SystemAxis;
pub const Failure = linalg.Failure;
pub const Decomposition = spectral.Decomposition;
pub const Wanted = spectral.Wanted;
pub const Findings = spectral.Findings;

pub const Verdict = enum(u8) { sure, doubtful, undone };
pub const Reports = ?*const fn () callconv(.c) bool;

/// `as_set` follows the process's setting.
pub const Mode = enum(u8) { default, reproducible, strassen, as_set };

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

pub const Explanation = extern struct {
    plan: Plan,
    entry: [*:0]const u8,
    sources: [2][*:0]const u8,
    accesses: [2][*:0]const u8,
    sink: [*:0]const u8,
    is_staged: [2]bool,
    uses_both_engines: bool,
    estimated_ns: f64,
};

/// Which function of pysme.h a product is for.
pub const Routine = enum(u8) { gemm, rank2k, trmm, trsm };

pub const Depth = enum(u8) { given, by_side, rows, shorter, factored, decomposed, vectors };

pub const Arguments = extern struct { words: [*]const usize, reals: [2]f64, is_cblas: bool, is_wide: bool };

pub const FortranRoutine = extern struct {
    name: [*:0]const u8,
    family: [*:0]const u8,
    function: *const fn (*Arguments) callconv(.c) Verdict,
    type: matrix.Type,
    result_type: matrix.Type,
    returns: bool,
    depth: Depth,
    sizes: [2][3]u8,
    length: u8,
};
