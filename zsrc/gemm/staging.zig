//! Dense copies of blocks that a kernel cannot take as they are: those with no unit stride, those of
//! a narrower type, and those of a symmetric or Hermitian matrix, of which one triangle is stored.
const Tuning = @import("../Tuning.zig");
const Kernel = @import("../kernel.zig").Kernel;
const Narrow = @import("../kernel.zig").Narrow;
const matrix = @import("../matrix.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// The diagonal is followed in squares of this size, inside which elements move one at a time.
const square = 16;

pub const Order = enum { by_rows, by_columns };

/// Copies for one problem: on its matrix unit, if it has one and that suits, and else on the core.
pub const Copier = struct {
    kernel: *const Kernel,
    tuning: *const Tuning,

    pub fn of(problem: anytype) Copier {
        return .{ .kernel = problem.kernel, .tuning = problem.tuning };
    }

    /// to = from, conjugated if `from` says so.
    pub fn copy(copier: Copier, rows: i64, columns: i64, from: Matrix, to: Matrix) void {
        if (rows <= 0 or columns <= 0) return;
        if (from.type != to.type) return copier.convert(rows, columns, from, to);
        const suits_unit = rows * columns >= copier.tuning.unit_copy_elements and from.hasUnitStride() and to.hasUnitStride() and !from.conjugate;
        const entry = (if (suits_unit) copier.kernel.descriptor.copy else null) orelse copier.kernel.core.descriptor.copy.?;
        entry(&.{ .rows = rows, .columns = columns, .from = .of(from), .to = .of(to), .conjugate = from.conjugate });
    }

    /// In one go, where the rows or the columns of each item run on into the next.
    pub fn copyItems(copier: Copier, items: i64, rows: i64, columns: i64, from: Matrix, to: Matrix) void {
        if (from.runsOn(rows) and to.runsOn(rows)) return copier.copy(items * rows, columns, from, to);
        if (from.transposed().runsOn(columns) and to.transposed().runsOn(columns)) return copier.copy(rows, items * columns, from, to);
        var item: i64 = 0;
        while (item < items) : (item += 1) copier.copy(rows, columns, from.item(item), to.item(item));
    }

    fn convert(copier: Copier, rows: i64, columns: i64, from: Matrix, to: Matrix) void {
        if (columns > 1 and !to.isRowMajor()) return copier.convert(columns, rows, from.transposed(), to.transposed());
        copier.kernel.core.descriptor.convert.?(&.{ .rows = rows, .columns = columns, .from = .of(from), .to = .of(to), .conjugate = false }, from.type);
    }
};

/// Null if a kernel can take the matrix as it lies. A copy keeps the order of its source's memory.
pub fn orderIfNeeded(kernel: *const Kernel, source: Matrix, rows: i64, columns: i64) ?Order {
    if (source.structure == .general and source.hasUnitStride() and kernel.receives(source.type) == source.type) return null;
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
    return if (order == .by_rows) .dense(address, element, rows, columns) else Matrix.dense(address, element, columns, rows).transposed();
}

pub fn stage(copier: Copier, source: Matrix, items: i64, rows: Range, columns: Range, order: Order, address: usize) Matrix {
    var copy = block(copier.kernel.receives(source.type), rows.len(), columns.len(), order, address);
    if (source.batch_stride == 0) copy.batch_stride = 0;
    if (source.structure == .general) {
        copier.copyItems(if (source.batch_stride == 0) 1 else items, rows.len(), columns.len(), source.at(rows.start, columns.start), copy);
    } else {
        // Offset so that both matrices are indexed alike.
        const to = copy.at(-rows.start, -columns.start);
        copyTriangle(copier, source, to, rows, columns);
        copyTriangle(copier, mirrorImage(source), to, rows, columns);
        if (source.structure == .hermitian) clearImaginaryDiagonal(to, rows.within(columns));
    }
    return copy;
}

/// Room for whole vectors in each row.
pub fn narrowBlock(element: matrix.Type, rows: i64, columns: i64, address: usize) Matrix {
    return .dense(address, element, rows, matrix.roundUp(columns, Narrow.lanes));
}

pub fn stageNarrow(kernel: *const Kernel, w: *const Narrow, rows: Range, columns: Range, address: usize) Matrix {
    const d = &kernel.core.descriptor;
    const copy = narrowBlock(d.sum_type, rows.len(), columns.len(), address);
    d.expand.?(&w.at(rows.start, columns.start), columns.len(), rows.len(), copy.data, copy.row_stride);
    return copy;
}

/// Copies a block of the stored triangle to its place in the other.
pub fn mirror(copier: Copier, m: Matrix, rows: Range, columns: Range) void {
    copyTriangle(copier, mirrorImage(m), m, columns, rows);
}

/// The triangle that is not stored, as a view of the one that is.
fn mirrorImage(source: Matrix) Matrix {
    return source.transposed().conjugatedIf(source.structure == .hermitian);
}

/// Copies what lies in both the block and the stored triangle of `from`, diagonal included.
fn copyTriangle(copier: Copier, from: Matrix, to: Matrix, rows: Range, columns: Range) void {
    if (from.upper) return copyTriangle(copier, from.transposed(), to.transposed(), columns, rows);
    // Rows from columns.end on lie wholly in a lower triangle, and those before columns.start outside it.
    const first_whole = @max(rows.start, columns.end);
    copier.copy(rows.end - first_whole, columns.len(), from.at(first_whole, columns.start), to.at(first_whole, columns.start));
    var crossing = rows.within(columns);
    while (crossing.take(square)) |strip| {
        copier.copy(strip.len(), strip.start - columns.start, from.at(strip.start, columns.start), to.at(strip.start, columns.start));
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
