//! Dense copies of blocks that a kernel cannot take as they are: those that are contiguous neither way,
//! those of another type, and those of a symmetric or Hermitian matrix, of which one triangle is stored.
const std = @import("std");
const Narrow = @import("../contract/move.zig").Narrow;
const matrix = @import("../matrix.zig");
const Engine = @import("Engine.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Tuning = struct {
    /// A smaller copy is over on the core before a unit has switched modes.
    unit_copy_elements: i64 = 1024,
};
pub var tuning: Tuning = .{};

/// The diagonal is followed in squares of this size, inside which elements move one at a time.
const square = 16;

pub const Order = enum(u8) { by_rows, by_columns };

/// to = from, conjugated if `from` says so. An engine of units must have been entered.
pub fn copy(e: *const Engine, rows: i64, columns: i64, from: Matrix, to: Matrix) void {
    if (rows <= 0 or columns <= 0) return;
    if (from.type != to.type) return convert(e, rows, columns, from, to);
    const is_plain = from.isContiguous() and to.isContiguous() and !from.conjugate;
    const entry = (if (is_plain and rows * columns >= tuning.unit_copy_elements) e.move.bulk_copy else null) orelse
        e.move.copy.?;
    entry(&.{ .rows = rows, .columns = columns, .from = .of(from), .to = .of(to), .conjugate = from.conjugate });
}

/// In one go, where the rows or the columns of each item run on into the next.
pub fn copyItems(e: *const Engine, items: i64, rows: i64, columns: i64, from: Matrix, to: Matrix) void {
    if (from.runsOn(rows) and to.runsOn(rows)) return copy(e, items * rows, columns, from, to);
    if (from.transposed().runsOn(columns) and to.transposed().runsOn(columns))
        return copy(e, rows, items * columns, from, to);
    var item: i64 = 0;
    while (item < items) : (item += 1) copy(e, rows, columns, from.item(item), to.item(item));
}

fn convert(e: *const Engine, rows: i64, columns: i64, from: Matrix, to: Matrix) void {
    if (columns > 1 and !to.isRowMajor()) return convert(e, columns, rows, from.transposed(), to.transposed());
    switch (to.type) {
        .c64 => makeComplex(f32, rows, columns, from, to),
        .c128 => makeComplex(f64, rows, columns, from, to),
        else => e.move.convert.?(
            &.{ .rows = rows, .columns = columns, .from = .of(from), .to = .of(to), .conjugate = false },
            from.type,
        ),
    }
}

fn makeComplex(comptime Scalar: type, rows: i64, columns: i64, from: Matrix, to: Matrix) void {
    std.debug.assert(from.type == to.type.realPart());
    var i: i64 = 0;
    while (i < rows) : (i += 1) {
        var address = from.at(i, 0).data;
        for (@as([*][2]Scalar, @ptrFromInt(to.at(i, 0).data))[0..@intCast(columns)]) |*element| {
            element.* = .{ @as(*const Scalar, @ptrFromInt(address)).*, 0 };
            address = matrix.offset(address, from.column_stride);
        }
    }
}

/// Null if a kernel can take the matrix as it lies. A copy keeps the order of its source's memory.
pub fn orderIfNeeded(e: *const Engine, source: Matrix, rows: i64, columns: i64) ?Order {
    if (source.structure == .general and source.isContiguous() and e.receives(source.type) == source.type) return null;
    return if (isByRows(source, rows, columns)) .by_rows else .by_columns;
}

pub fn isByRows(source: Matrix, rows: i64, columns: i64) bool {
    if (source.structure != .general or rows == 1) return true;
    return columns > 1 and @abs(source.column_stride) <= @abs(source.row_stride);
}

pub fn bytes(element: matrix.Type, rows: i64, columns: i64) i64 {
    return @max(rows * Matrix.denseStride(element, columns), columns * Matrix.denseStride(element, rows));
}

pub fn block(element: matrix.Type, rows: i64, columns: i64, order: Order, address: usize) Matrix {
    if (order == .by_rows) return .dense(address, element, rows, columns);
    return Matrix.dense(address, element, columns, rows).transposed();
}

/// Copies a block of each item to `address`, and returns the copy.
pub fn stage(e: *const Engine, source: Matrix, items: i64, part: [2]Range, order: Order, address: usize) Matrix {
    const rows, const columns = part;
    var staged = block(e.receives(source.type), rows.len(), columns.len(), order, address);
    if (source.batch_stride == 0) staged.batch_stride = 0;
    if (source.structure == .general) {
        const count = if (source.batch_stride == 0) 1 else items;
        copyItems(e, count, rows.len(), columns.len(), source.at(rows.start, columns.start), staged);
    } else {
        std.debug.assert(items == 1);
        // Offset so that both matrices are indexed alike.
        const to = staged.at(-rows.start, -columns.start);
        copyTriangle(e, source, to, rows, columns);
        copyTriangle(e, mirrorImage(source), to, rows, columns);
        if (source.structure == .hermitian) clearImaginaryDiagonal(to, rows.within(columns));
    }
    return staged;
}

/// Narrow weights are expanded into rows with room for whole vectors.
pub fn expandedBlock(element: matrix.Type, rows: i64, columns: i64, address: usize) Matrix {
    return .dense(address, element, rows, matrix.roundUp(columns, Narrow.lanes));
}

pub fn expand(e: *const Engine, w: *const Narrow, rows: Range, columns: Range, address: usize) Matrix {
    var staged = expandedBlock(e.multiply.sum_type, rows.len(), columns.len(), address);
    staged.batch_stride = 0;
    e.move.expand.?(&w.at(rows.start, columns.start), columns.len(), rows.len(), staged.data, staged.row_stride);
    return staged;
}

/// Copies a block of the stored triangle to its place in the other.
pub fn mirror(e: *const Engine, m: Matrix, rows: Range, columns: Range) void {
    copyTriangle(e, mirrorImage(m), m, columns, rows);
}

/// The triangle that is not stored, as a view of the one that is.
fn mirrorImage(source: Matrix) Matrix {
    return source.transposed().conjugatedIf(source.structure == .hermitian);
}

/// Copies what lies in both the block and the stored triangle of `from`, diagonal included.
fn copyTriangle(e: *const Engine, from: Matrix, to: Matrix, rows: Range, columns: Range) void {
    if (from.upper) return copyTriangle(e, from.transposed(), to.transposed(), columns, rows);
    // Rows from columns.end on lie wholly in a lower triangle, and those before columns.start outside it.
    const first_whole = @max(rows.start, columns.end);
    const left = columns.start;
    copy(e, rows.end - first_whole, columns.len(), from.at(first_whole, left), to.at(first_whole, left));
    var crossing = rows.within(columns);
    while (crossing.take(square)) |strip| {
        copy(e, strip.len(), strip.start - left, from.at(strip.start, left), to.at(strip.start, left));
        switch (from.type) {
            .f32 => copyCorner(f32, 1, from, to, strip),
            .f64 => copyCorner(f64, 1, from, to, strip),
            .c64 => copyCorner(f32, 2, from, to, strip),
            .c128 => copyCorner(f64, 2, from, to, strip),
            else => unreachable,
        }
    }
}

fn copyCorner(comptime Scalar: type, comptime parts: usize, from: Matrix, to: Matrix, strip: Range) void {
    var i = strip.start;
    while (i < strip.end) : (i += 1) {
        var j = strip.start;
        while (j <= i) : (j += 1) {
            var value = @as(*const [parts]Scalar, @ptrFromInt(from.at(i, j).data)).*;
            if (parts == 2 and from.conjugate) value[1] = -value[1];
            @as(*[parts]Scalar, @ptrFromInt(to.at(i, j).data)).* = value;
        }
    }
}

pub fn clearImaginaryDiagonal(m: Matrix, range: Range) void {
    var i = range.start;
    while (i < range.end) : (i += 1) switch (m.type) {
        .c64 => @as(*[2]f32, @ptrFromInt(m.at(i, i).data))[1] = 0,
        .c128 => @as(*[2]f64, @ptrFromInt(m.at(i, i).data))[1] = 0,
        else => return,
    };
}
