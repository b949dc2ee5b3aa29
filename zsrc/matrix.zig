//! Element types and strided views, laid out as in pysme.h.

pub const Type = enum(u8) {
    f32,
    f64,
    c64,
    c128,
    f16,
    bf16,
    i8,
    u8,
    i16,
    i32,
    i64,
    bool,

    // These are tables in the order of the types, because the compiler would make branches of a switch.
    pub inline fn bytes(t: Type) i64 {
        return ([_]u8{ 4, 8, 8, 16, 2, 2, 1, 1, 2, 4, 8, 1 })[@backingInt(t)];
    }

    pub inline fn scalarBytes(t: Type) i64 {
        return ([_]u8{ 4, 8, 4, 8, 2, 2, 1, 1, 2, 4, 8, 1 })[@backingInt(t)];
    }

    pub fn isComplex(t: Type) bool {
        return t == .c64 or t == .c128;
    }

    pub fn isBlas(t: Type) bool {
        return t == .f32 or t == .f64 or t.isComplex();
    }

    pub fn isFloat(t: Type) bool {
        return t.isBlas() or t == .f16 or t == .bf16;
    }

    pub fn isHalf(t: Type) bool {
        return t == .f16 or t == .bf16;
    }

    pub fn isRealFloat(t: Type) bool {
        return t.isFloat() and !t.isComplex();
    }

    /// In which a real float is multiplied and summed.
    pub fn widened(t: Type) Type {
        return if (t.isHalf()) .f32 else t;
    }

    pub fn realPart(t: Type) Type {
        return if (t == .c64) .f32 else if (t == .c128) .f64 else t;
    }

    pub fn isByte(t: Type) bool {
        return t == .i8 or t == .u8;
    }

    pub fn withSign(t: Type) Type {
        return if (t == .u8) .i8 else t;
    }
};

pub const Structure = enum(u8) { general, symmetric, hermitian, triangular, unit_triangular };

pub const Storage = enum(u8) {
    f16,
    bf16,
    i8,
    i4,

    pub fn bits(s: Storage) i64 {
        return ([_]u8{ 16, 16, 8, 4 })[@backingInt(s)];
    }

    /// Null if it is quantised.
    pub fn float(s: Storage) ?Type {
        return if (s == .f16) .f16 else if (s == .bf16) .bf16 else null;
    }

    /// Signed codes lie from minus this to one less than it.
    pub fn half(s: Storage) u8 {
        return if (s == .i4) 8 else 128;
    }
};

pub const Activation = enum(u8) { identity, relu, gelu, gelu_tanh, silu };

pub const Metric = enum(u8) { euclidean, sqeuclidean, cosine, dot };

pub const Factor = [2]f64;
pub const zero: Factor = .{ 0, 0 };
pub const one: Factor = .{ 1, 0 };

pub fn equals(factor: Factor, value: f64) bool {
    return factor[0] == value and factor[1] == 0;
}

/// Addresses are integers: a view may start at null when it is empty, and strides are signed.
pub fn offset(address: usize, bytes: i64) usize {
    return address +% @as(usize, @bitCast(bytes));
}

pub const Matrix = extern struct {
    data: usize,
    row_stride: i64,
    column_stride: i64,
    batch_stride: i64 = 0,
    type: Type,
    structure: Structure = .general,
    upper: bool = false,
    conjugate: bool = false,

    /// A row-major block of scratch memory.
    pub fn dense(data: usize, element: Type, rows: i64, columns: i64) Matrix {
        const stride = denseStride(element, columns);
        return .{
            .data = data,
            .row_stride = stride,
            .column_stride = element.bytes(),
            .batch_stride = rows * stride,
            .type = element,
        };
    }

    /// Long rows take an odd number of cache lines, which spreads a column over all cache sets.
    pub fn denseStride(element: Type, columns: i64) i64 {
        const bytes = columns * element.bytes();
        const line = 64;
        return if (bytes <= 4 * line) bytes else roundUp(bytes, line) | line;
    }

    /// The general matrix whose corner is (row, column) of this one.
    pub fn at(m: Matrix, row: i64, column: i64) Matrix {
        var result = m;
        result.data = offset(m.data, row * m.row_stride + column * m.column_stride);
        result.structure = .general;
        return result;
    }

    pub fn item(m: Matrix, index: i64) Matrix {
        var result = m;
        result.data = offset(m.data, index * m.batch_stride);
        return result;
    }

    pub fn transposed(m: Matrix) Matrix {
        var result = m;
        result.row_stride = m.column_stride;
        result.column_stride = m.row_stride;
        result.upper = !m.upper;
        return result;
    }

    /// With its `rows` rows in the opposite order.
    pub fn upsideDown(m: Matrix, rows: i64) Matrix {
        var result = m.at(rows - 1, 0);
        result.row_stride = -%m.row_stride;
        return result;
    }

    pub fn conjugatedIf(m: Matrix, wanted: bool) Matrix {
        var result = m;
        result.conjugate = m.type.isComplex() and m.conjugate != wanted;
        return result;
    }

    /// One element of a BLAS type, as it is stored.
    pub inline fn get(m: Matrix, row: i64, column: i64) Factor {
        const address = m.at(row, column).data;
        var value = zero;
        inline for (&value, 0..) |*part, i| if (i == 0 or m.type.isComplex()) {
            part.* = if (m.type.scalarBytes() == 4)
                @as([*]align(1) f32, @ptrFromInt(address))[i]
            else
                @as([*]align(1) f64, @ptrFromInt(address))[i];
        };
        return value;
    }

    pub inline fn put(m: Matrix, row: i64, column: i64, value: Factor) void {
        const address = m.at(row, column).data;
        inline for (value, 0..) |part, i| if (i == 0 or m.type.isComplex()) {
            if (m.type.scalarBytes() == 4)
                @as([*]align(1) f32, @ptrFromInt(address))[i] = @floatCast(part)
            else
                @as([*]align(1) f64, @ptrFromInt(address))[i] = part;
        };
    }

    pub fn isRowMajor(m: Matrix) bool {
        return m.column_stride == m.type.bytes();
    }

    pub fn isColumnMajor(m: Matrix) bool {
        return m.row_stride == m.type.bytes();
    }

    /// Whether the next item begins where one more row would.
    pub fn runsOn(m: Matrix, rows: i64) bool {
        return m.batch_stride == rows *% m.row_stride;
    }

    /// Along its rows, or along its columns.
    pub fn isContiguous(m: Matrix) bool {
        return m.isRowMajor() or m.isColumnMajor();
    }
};

pub const Range = struct {
    start: i64 = 0,
    end: i64,

    /// One of the blocks of `size` that cover `total`.
    pub fn nth(index: i64, size: i64, total: i64) Range {
        return .{ .start = index * size, .end = @min((index + 1) * size, total) };
    }

    pub fn len(range: Range) i64 {
        return range.end - range.start;
    }

    /// Up to `count` from the front.
    pub fn peek(range: Range, count: i64) ?Range {
        return if (range.start < range.end)
            .{ .start = range.start, .end = @min(range.start + count, range.end) }
        else
            null;
    }

    pub fn within(range: Range, other: Range) Range {
        return .{ .start = @max(range.start, other.start), .end = @min(range.end, other.end) };
    }

    pub fn take(range: *Range, count: i64) ?Range {
        const first = range.peek(count) orelse return null;
        range.start = first.end;
        return first;
    }
};

pub fn real(x: anytype) f64 {
    return @floatFromInt(x);
}

pub fn roundUp(x: i64, multiple: i64) i64 {
    return @divCeil(x, multiple) * multiple;
}

/// The largest multiple that is at most `x`, but at least one.
pub fn roundDown(x: i64, multiple: i64) i64 {
    return @max(@divFloor(x, multiple), 1) * multiple;
}

/// The size of the fewest equal blocks, of at most about `limit`, that cover `total`.
pub fn evenBlock(total: i64, limit: i64, multiple: i64) i64 {
    if (total <= limit) return total;
    return roundUp(@divCeil(total, @divCeil(total, limit)), multiple);
}
