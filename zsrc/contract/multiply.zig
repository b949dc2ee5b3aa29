//! The contract for multiplying, as multiply.h and pace.h in csrc/kernels/contract define it.
const matrix = @import("../matrix.zig");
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
        if (!m.isContiguous()) return .{};
        if (!m.isRowMajor()) return of(m.transposed(), columns, rows);
        const bytes = columns * m.column_stride;
        if (m.row_stride == bytes) return .{ .data = m.data, .lines = 1, .bytes = rows * bytes };
        return .{ .data = m.data, .stride = m.row_stride, .lines = rows, .bytes = bytes };
    }
};

pub const Pace = extern struct {
    a_band: i64 = 0,
    b_band: i64 = 0,
    walk_band: i64 = 0,
    lead: i64 = 0,
    b_lead: i64 = 0,
    far_item_bytes: i64 = 0,
    items_in_a_row: i64 = 0,
    walks_across: bool = false,
    a_is_far: bool = false,
    c_is_far: bool = false,
    is_shallow: bool = false,
    shares_vectors: bool = false,
    b_is_crowded: bool = false,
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
    pace: *const Pace = &.{},
    ahead: [2]Ahead = .{ .{}, .{} },
};

/// The functions that take a block.
pub const Entry = enum(u8) { block, gemv_by_rows, gemv_by_dots, tiny, narrow_block };
pub const Function = *const fn (*const Block) callconv(.c) void;

/// Dot products that are summed in order put each item in a lane, if no side of C is longer than this.
pub const most_lane_side = 4;

pub const Multiplier = extern struct {
    mr: i64,
    nr: i64,
    kr: i64,
    lanes: i64,
    dot_rows: i64,
    window_depth: i64,
    a_type: Type,
    b_type: Type,
    sum_type: Type,
    packed_a_type: Type,
    packed_b_type: Type,
    is_chain: bool,
    a_in_place: bool,
    b_in_place: bool,
    gemv_takes_any_strides: bool,
    adds_bias: bool,
    extra_percent: u16,
    packed_bytes: *const fn (Side, lanes: i64, depth: i64) callconv(.c) i64,
    pack: ?*const fn (Side, *const Operand, lanes: i64, depth: i64) callconv(.c) void,
    /// Null if the kernel cannot run here at all.
    block: ?Function,
    gemv_by_rows: ?Function,
    gemv_by_dots: ?Function,
    tiny: ?Function,
    narrow_block: ?Function,
    peak: ?*const fn (rounds: i64) callconv(.c) i64,

    pub fn function(d: *const Multiplier, entry: Entry) ?Function {
        return switch (entry) {
            inline else => |known| @field(d, @tagName(known)),
        };
    }

    /// Of one element, once packed. A complex B is packed twice over.
    pub fn packedElementBytes(d: *const Multiplier, side: Side) i64 {
        if (side == .a) return d.packed_a_type.bytes();
        return d.packed_b_type.bytes() << @intFromBool(d.packed_b_type.isComplex());
    }

    /// The time that the tile loop takes over this depth, in steps of bare multiply-adds.
    pub fn steps(d: *const Multiplier, depth: i64) f64 {
        const reals = matrix.real(depth << @intFromBool(d.a_type.isComplex()));
        return reals * matrix.real(100 + d.extra_percent) / matrix.real(100 * d.kr);
    }
};
