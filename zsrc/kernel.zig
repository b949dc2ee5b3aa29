//! The kernel contract. csrc/include/kernel.h defines it, and layout_check.zig holds this file to it.
const Tuning = @import("Tuning.zig");
const matrix = @import("matrix.zig");
const Matrix = matrix.Matrix;
const Type = matrix.Type;

pub const Side = enum(u8) { a, b };
pub const State = enum(u8) { in_place, to_pack, @"packed" };
pub const Region = enum(u8) { full, lower, upper };
pub const Start = enum(u8) { from_zero, from_c };

pub const Operand = extern struct {
    data: usize,
    lane_stride: i64,
    depth_stride: i64,
    batch_stride: i64,
    panels: usize,
    state: State,
    type: Type,
    conjugate: bool,

    pub fn of(side: Side, m: Matrix, state: State, panels: usize) Operand {
        return .{
            .data = m.data,
            .lane_stride = if (side == .a) m.row_stride else m.column_stride,
            .depth_stride = if (side == .a) m.column_stride else m.row_stride,
            .batch_stride = m.batch_stride,
            .panels = panels,
            .state = state,
            .type = m.type,
            .conjugate = m.conjugate,
        };
    }
};

pub const Ahead = extern struct {
    data: usize = 0,
    stride: i64 = 0,
    lines: i64 = 0,
    bytes: i64 = 0,

    pub fn of(m: Matrix, rows: i64, columns: i64) Ahead {
        if (m.isRowMajor()) return .{ .data = m.data, .stride = m.row_stride, .lines = rows, .bytes = columns * m.column_stride };
        if (m.isColumnMajor()) return .{ .data = m.data, .stride = m.column_stride, .lines = columns, .bytes = rows * m.row_stride };
        return .{};
    }
};

pub const Block = extern struct {
    m: i64,
    n: i64,
    k: i64,
    batch: i64 = 1,
    a: Operand,
    b: Operand,
    c: usize,
    c_stride: i64,
    c_batch_stride: i64 = 0,
    alpha: f64 = 1,
    beta: f64 = 0,
    diagonal: i64 = 0,
    region: Region = .full,
    start: Start = .from_zero,
    any_order: bool = false,
    tuning: *const Tuning.Kernel,
    ahead: [2]Ahead = .{ .{}, .{} },
};

pub const View = extern struct {
    data: usize,
    row_stride: i64,
    column_stride: i64,

    pub fn of(m: Matrix) View {
        return .{ .data = m.data, .row_stride = m.row_stride, .column_stride = m.column_stride };
    }
};

pub const Copy = extern struct { rows: i64, columns: i64, from: View, to: View, conjugate: bool };

pub const Store = extern struct {
    rows: i64,
    columns: i64,
    sums: usize,
    sums_stride: i64,
    to: View,
    to_bytes: i64,
    alpha: matrix.Factor,
    beta: matrix.Factor,
};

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
    unit: bool,
};

pub const BlockFunction = *const fn (*const Block) callconv(.c) void;

pub const Descriptor = extern struct {
    mr: i64,
    nr: i64,
    kr: i64,
    a_type: Type,
    b_type: Type,
    packed_a_type: Type,
    packed_b_type: Type,
    sum_type: Type,
    on_matrix_unit: bool,
    is_chain: bool,
    a_in_place: bool,
    b_in_place: bool,
    gemv_takes_any_strides: bool,
    packed_bytes: *const fn (Side, lanes: i64, depth: i64) callconv(.c) i64,
    pack: *const fn (Side, *const Operand, lanes: i64, depth: i64) callconv(.c) void,
    unpack: *const fn (*const Operand, lanes: i64, depth: i64) callconv(.c) void,
    block: BlockFunction,
    gemv_by_rows: ?BlockFunction,
    gemv_by_dots: ?BlockFunction,
    triangle: ?*const fn (*const Triangle) callconv(.c) void,
    copy: ?*const fn (*const Copy) callconv(.c) void,
    store: ?*const fn (*const Store) callconv(.c) void,
    peak: ?*const fn (rounds: i64) callconv(.c) i64,

    /// Of one element, once packed. A complex B is packed twice over.
    pub fn packedElementBytes(d: *const Descriptor, side: Side) i64 {
        if (side == .a) return d.packed_a_type.bytes();
        return d.packed_b_type.bytes() << @intFromBool(d.packed_b_type.isComplex());
    }
};

pub const Kernel = struct {
    backend: [:0]const u8,
    name: [:0]const u8,
    descriptor: Descriptor,
    /// The kernel itself, unless it runs on a matrix unit. Then it is the one on the core's own
    /// vectors, which takes the work that is too small or too irregular for the unit.
    core: *const Kernel,

    pub fn takes(k: *const Kernel, a: Type, b: Type) bool {
        return k.descriptor.a_type == a.withSign() and k.descriptor.b_type == b.withSign();
    }

    pub fn onUnit(k: *const Kernel) bool {
        return k.descriptor.on_matrix_unit;
    }
};
