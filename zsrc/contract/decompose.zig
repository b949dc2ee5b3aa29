//! The contract for eigenvalues and singular values, as csrc/kernels/contract/decompose.h defines it.
const matrix = @import("../matrix.zig");
const Items = @import("factor.zig").Items;
const Type = matrix.Type;

pub const band_line = 64;
pub const band_group = 4;

pub const Chase = extern struct {
    band: usize,
    stride: i64,
    before: i64,
    start: i64,
    end: i64,
    carried: usize,
    work: usize,
    work_stride: i64,
    left: usize,
    right: usize,
    is_hermitian: bool,

    pub const work_columns = 4;

    pub fn workStride(element: Type, longest: i64) i64 {
        return matrix.roundUp(longest * element.bytes(), band_line) + 4 * band_line;
    }
};

pub const SecularStep = enum(u8) { solve, refit, measure, right, left };
pub const secular_multiple = 8;

pub const Secular = extern struct {
    count: i64,
    first: i64 = 0,
    end: i64 = 0,
    poles: [*]f64,
    squares: [*]f64,
    z: [*]f64,
    origins: [*]f64,
    offsets: [*]f64,
    scales: [2][*]f64,
    edges: [2][*]f64,
    new_edges: [2][*]f64,
    to: usize = 0,
    to_stride: i64 = 0,
    rows: [*]i32,
    step: SecularStep = .solve,
    is_squared: bool,
    is_single: bool,

    pub fn padded(count: i64) i64 {
        return matrix.roundUp(count, secular_multiple) + secular_multiple;
    }
};

pub const phase_share = 0.999;

pub const Spectra = extern struct {
    count: i64,
    rows: i64,
    columns: i64,
    sides: i64,
    a: Items,
    values: Items,
    left: Items,
    right: Items,
    failure: *i64,
    work: usize,
    is_hermitian: bool,
    conjugate: bool,
    left_leads: bool,

    pub fn workBytes(element: Type, rows: i64, columns: i64, sides: i64) i64 {
        const elements = (rows + 2 * columns + 3) * columns + rows * sides;
        return elements * (@as(i64, 64) << @intFromBool(element.isComplex()));
    }
};

pub const Decomposer = extern struct {
    chase: ?*const fn (*const Chase) callconv(.c) void = null,
    secular: ?*const fn (*const Secular) callconv(.c) void = null,
    small_spectra: ?*const fn (*const Spectra) callconv(.c) void = null,
};
