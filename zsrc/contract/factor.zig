//! The contract for triangles and factorisations, as csrc/kernels/contract/factor.h defines it.
const matrix = @import("../matrix.zig");
const Operand = @import("multiply.zig").Operand;
const View = @import("move.zig").View;
const Type = matrix.Type;

pub const Triangle = extern struct {
    order: i64,
    n: i64,
    a: Operand,
    diagonal: usize,
    scales: usize,
    b: usize,
    b_stride: i64,
    work: usize,
    upper: bool,
    solve: bool,
    has_ones: bool,
};

pub const Method = enum(u8) { lu, cholesky, qr, triangle };

/// Of the columns that a panel or a substitution works on. An odd number of cache lines spreads a
/// row over all cache sets.
pub fn workStride(element: Type, rows: i64) i64 {
    const column_multiple = 128;
    return matrix.roundUp(rows * element.bytes(), column_multiple) + 64;
}

pub const Panel = extern struct {
    rows: i64,
    columns: i64,
    from: View,
    to: View,
    records: usize,
    record_count: i64,
    work: usize,
    work_stride: i64,
    method: Method,
    clears: bool,
};

pub const Substitution = extern struct {
    order: i64,
    sides: i64,
    a: View,
    b: View,
    work: usize,
    work_stride: i64,
    upper: bool,
    has_ones: bool,
    conjugate: bool,
};

pub const Swaps = extern struct { count: i64, columns: i64, a: View, pivots: [*]const i32, backwards: bool };

pub const Items = extern struct {
    items: ?[*]const usize = null,
    row_stride: i64 = 0,
    column_stride: i64 = 0,

    /// Matrices like `m`, or none if that is absent.
    pub fn of(addresses: [*]const usize, m: matrix.Matrix) Items {
        if (m.data == 0) return .{};
        return .{ .items = addresses, .row_stride = m.row_stride, .column_stride = m.column_stride };
    }
};

pub const Systems = extern struct {
    count: i64,
    order: i64,
    sides: i64,
    a: Items,
    factors: Items,
    b: Items,
    x: Items,
    pivots: ?[*]const usize,
    failure: *[3]i64,
    work: usize,
    least_pivot: f64,
    method: Method,
    is_wary: bool,
    is_factored: bool,
    conjugate: bool,
    transposed: bool,
    clears: bool,
    upper: bool,
    has_ones: bool,

    pub fn workBytes(element: Type, order: i64, sides: i64) i64 {
        return order * (order + sides + 1) * (@as(i64, 64) << @intFromBool(element.isComplex()));
    }
};

pub const Factorer = extern struct {
    triangle: ?*const fn (*const Triangle) callconv(.c) void = null,
    factor_panel: ?*const fn (*const Panel) callconv(.c) i64 = null,
    substitute: ?*const fn (*const Substitution) callconv(.c) void = null,
    swap_rows: ?*const fn (*const Swaps) callconv(.c) void = null,
    solve_systems: ?*const fn (*const Systems) callconv(.c) void = null,
};
