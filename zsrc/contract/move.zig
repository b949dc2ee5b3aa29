//! The contract for moving, as csrc/kernels/contract/move.h defines it.
const matrix = @import("../matrix.zig");
const Operand = @import("multiply.zig").Operand;
const Matrix = matrix.Matrix;
const Type = matrix.Type;

pub const View = extern struct {
    data: usize,
    row_stride: i64,
    column_stride: i64,

    pub fn of(m: Matrix) View {
        return .{ .data = m.data, .row_stride = m.row_stride, .column_stride = m.column_stride };
    }
};

pub const Copy = extern struct { rows: i64, columns: i64, from: View, to: View, conjugate: bool };

pub const Parts = extern struct {
    rows: i64,
    columns: i64,
    complex: usize,
    real: usize,
    complex_stride: i64,
    real_stride: i64,
    factors: matrix.Factor,

    /// The two matrices are both row-major, or both column-major.
    pub fn of(rows: i64, columns: i64, complex: Matrix, real: Matrix, factors: matrix.Factor) Parts {
        const by_rows = columns == 1 or (complex.isRowMajor() and real.isRowMajor());
        return .{
            .rows = if (by_rows) rows else columns,
            .columns = if (by_rows) columns else rows,
            .complex = complex.data,
            .real = real.data,
            .complex_stride = if (by_rows) complex.row_stride else complex.column_stride,
            .real_stride = if (by_rows) real.row_stride else real.column_stride,
            .factors = factors,
        };
    }
};

pub const Narrow = extern struct {
    codes: usize,
    scales: usize = 0,
    shifts: usize = 0,
    panel_bytes: i64,
    factor_panel_bytes: i64 = 0,
    group_size: i64,
    first_lane: i64 = 0,
    first_depth: i64 = 0,
    storage: matrix.Storage,
    factor_type: Type = .f32,
    value_type: Type,
    code_offset: u8 = 0,
    has_offsets: bool = false,
    is_plain: bool = false,
    suits_unit: bool = true,

    pub const lanes = 16;
    pub const depth_multiple = 16;

    /// The bytes of a panel before a row, which begins a line of codes.
    pub fn rowOffset(storage: matrix.Storage, row: i64) i64 {
        return lanes * @divFloor(row * storage.bits(), 8);
    }

    pub fn at(w: Narrow, row: i64, column: i64) Narrow {
        var corner = w;
        corner.first_depth = row;
        corner.first_lane = column;
        return corner;
    }

    /// The byte that holds a code, and how many bits of it lie below that.
    pub fn code(w: *const Narrow, row: i64, column: i64) struct { *u8, u3 } {
        const within = row & if (w.storage == .i4) @as(i64, 7) else 3;
        const byte = matrix.offset(w.address(row - within, column), 4 * @mod(column, lanes) + (within & 3));
        return .{ @ptrFromInt(byte), @intCast(within & 4) };
    }

    pub fn address(w: *const Narrow, row: i64, column: i64) usize {
        return matrix.offset(w.codes, @divFloor(column, lanes) * w.panel_bytes + rowOffset(w.storage, row));
    }
};

pub const Mover = extern struct {
    copy: ?*const fn (*const Copy) callconv(.c) void = null,
    bulk_copy: ?*const fn (*const Copy) callconv(.c) void = null,
    unpack: ?*const fn (*const Operand, lanes: i64, depth: i64, first: i64, end: i64) callconv(.c) void = null,
    take_parts: ?*const fn (*const Parts) callconv(.c) void = null,
    convert: ?*const fn (*const Copy, from: Type) callconv(.c) void = null,
    expand: ?*const fn (*const Narrow, lanes: i64, depth: i64, to: usize, stride: i64) callconv(.c) void = null,
    pack_narrow: ?*const fn (*const Narrow, lanes: i64, depth: i64, panels: usize) callconv(.c) void = null,
};
