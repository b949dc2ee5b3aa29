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

pub const Narrow = extern struct {
    codes: usize,
    scales: usize = 0,
    zero_points: usize = 0,
    panel_bytes: i64,
    factor_panel_bytes: i64 = 0,
    group_size: i64,
    first_lane: i64 = 0,
    first_depth: i64 = 0,
    storage: matrix.Storage,
    factor_type: Type = .f32,
    value_type: Type,
    code_offset: u8 = 0,
    is_plain: bool = false,
    suits_unit: bool = true,

    pub const lanes = 16;
    pub const depth_multiple = 8;

    /// Where a row of a panel begins.
    pub fn rowOffset(storage: matrix.Storage, row: i64) i64 {
        return lanes * @divFloor(row * storage.bits(), 8);
    }

    pub fn at(w: Narrow, row: i64, column: i64) Narrow {
        var corner = w;
        corner.first_depth = row;
        corner.first_lane = column;
        return corner;
    }

    pub fn address(w: *const Narrow, row: i64, column: i64) usize {
        return matrix.offset(w.codes, @divFloor(column, lanes) * w.panel_bytes + rowOffset(w.storage, row));
    }
};

pub const Ahead = extern struct {
    data: usize = 0,
    stride: i64 = 0,
    lines: i64 = 0,
    bytes: i64 = 0,

    pub fn of(m: Matrix, rows: i64, columns: i64) Ahead {
        if (!m.hasUnitStride()) return .{};
        const lines, const bytes, const stride = if (m.isRowMajor()) .{ rows, columns * m.column_stride, m.row_stride } else .{ columns, rows * m.row_stride, m.column_stride };
        if (stride == bytes) return .{ .data = m.data, .lines = 1, .bytes = lines * bytes };
        return .{ .data = m.data, .stride = stride, .lines = lines, .bytes = bytes };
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
    is_last_use_of_a: bool = false,
    bias: usize = 0,
    tuning: *const Tuning.Kernel,
    ahead: [2]Ahead = .{ .{}, .{} },
    b_lead: i64 = 0,
    a_band: i64 = 0,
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
    as_truth: bool = false,
};

pub const Term = extern struct { data: usize = 0, factor: matrix.Factor, is_unwritten: bool = false };

pub const Terms = extern struct {
    rows: i64,
    columns: i64,
    count: i64,
    middle: usize,
    middle_stride: i64,
    term_stride: i64,
    lead: i64 = 0,
    terms: [most]Term,

    pub const most = 4;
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
    steps: usize,
    step_count: i64,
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
    unit: bool,
    conjugate: bool,
};

pub const Swaps = extern struct { count: i64, columns: i64, a: View, pivots: [*]const i32, backwards: bool };

pub const Items = extern struct { items: ?[*]const usize = null, row_stride: i64 = 0, column_stride: i64 = 0 };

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
    unit: bool,

    pub fn workBytes(element: Type, order: i64, sides: i64) i64 {
        return order * (order + sides + 1) * (@as(i64, 64) << @intFromBool(element.isComplex()));
    }
};

pub const BlockFunction = *const fn (*const Block) callconv(.c) void;

pub const Descriptor = extern struct {
    mr: i64,
    nr: i64,
    kr: i64,
    lanes: i64,
    dot_rows: i64,
    window_depth: i64,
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
    adds_bias: bool,
    packed_bytes: *const fn (Side, lanes: i64, depth: i64) callconv(.c) i64,
    pack: *const fn (Side, *const Operand, lanes: i64, depth: i64) callconv(.c) void,
    unpack: *const fn (*const Operand, lanes: i64, depth: i64) callconv(.c) void,
    block: BlockFunction,
    gemv_by_rows: ?BlockFunction,
    gemv_by_dots: ?BlockFunction,
    tiny: ?BlockFunction,
    triangle: ?*const fn (*const Triangle) callconv(.c) void,
    factor_panel: ?*const fn (*const Panel) callconv(.c) i64,
    substitute: ?*const fn (*const Substitution) callconv(.c) void,
    swap_rows: ?*const fn (*const Swaps) callconv(.c) void,
    solve_systems: ?*const fn (*const Systems) callconv(.c) void,
    add_terms: ?*const fn (*const Terms) callconv(.c) void,
    add_to_terms: ?*const fn (*const Terms) callconv(.c) void,
    copy: ?*const fn (*const Copy) callconv(.c) void,
    store: ?*const fn (*const Store) callconv(.c) void,
    layer: ?*const fn (*const Layer) callconv(.c) void,
    convert: ?*const fn (*const Copy, from: Type) callconv(.c) void,
    expand: ?*const fn (*const Narrow, lanes: i64, depth: i64, to: usize, stride: i64) callconv(.c) void,
    pack_narrow: ?*const fn (*const Narrow, lanes: i64, depth: i64, panels: usize) callconv(.c) void,
    narrow_block: ?*const fn (*const Block, *const Narrow) callconv(.c) void,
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

    /// The type in which an operand of this one reaches the kernel.
    pub fn receives(k: *const Kernel, operand: Type) Type {
        return if (operand.withSign() == k.descriptor.a_type) operand else k.descriptor.a_type;
    }

    pub fn onUnit(k: *const Kernel) bool {
        return k.descriptor.on_matrix_unit;
    }
};
