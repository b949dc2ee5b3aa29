//! What a caller asks of linear algebra, as pysme_private.h describes it.
const matrix = @import("../../matrix.zig");
const axes = @import("../../runtime/axes.zig");

pub const Goal = enum(u8) { factor, solve, solve_transposed, invert, determinant, qr, slab_qr };

pub const Scrutiny = enum(u8) { none, for_noise, wary };

pub const absent: matrix.Matrix = .dense(0, .f32, 0, 0);

pub const System = extern struct {
    rows: i64,
    columns: i64,
    sides: i64 = 0,
    record_count: i64,
    b_rows: i64 = 0,
    a: matrix.Matrix,
    factors: matrix.Matrix = absent,
    records: matrix.Matrix = absent,
    b: matrix.Matrix = absent,
    x: matrix.Matrix = absent,
    reals: matrix.Matrix = absent,
    goal: Goal,
    is_factored: bool = false,
    clears: bool = false,
    scrutiny: Scrutiny = .none,
    stops_if_suspect: bool = false,

    pub const matrices = .{ "a", "factors", "records", "b", "x", "reals" };
};

pub const SystemAxis = axes.Axis(System.matrices.len);
pub const Failure = extern struct { item: i64 = 0, column: i64 = 0, suspect_item: i64 = 0 };
